"""Gives each job of a crontab a name: its command's, with the context that the name needs."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import count, pairwise

from provisioning.importers.shell.naming.addresses import FETCHERS
from provisioning.importers.shell.naming.arguments import operands_of, safe_arguments
from provisioning.importers.shell.naming.commands import SQL_CLIENTS, command_name, subcommand_of
from provisioning.importers.shell.naming.comments import (
    describing_words,
    message_words,
    own_comment,
)
from provisioning.importers.shell.naming.lexicon import JOB_WORDS, VAGUE
from provisioning.importers.shell.naming.schedules import schedule_words
from provisioning.importers.shell.naming.words import (
    MAX_PART,
    QUANTITY,
    Clues,
    file_word,
    first_new,
    folder_words,
    is_job_word,
    is_path,
    is_subcommand,
    is_vague,
    joined,
    needs_context,
    parent_of,
    parts_of,
    path_word,
    slug_of,
    stem_of,
)
from provisioning.importers.shell.programs import INTERPRETER, Program, main_program
from provisioning.importers.shell.vocabulary import (
    LOG,
    PREAMBLE,
    SUBCOMMAND_TOOLS,
    TASK_RUNNERS,
    TESTS,
    suggests_secret,
)

# Tools that do whatever they are told, so that their own names say little.
CLIENTS = SQL_CLIENTS | {"redis-cli", "mongo", "mongosh", "nginx"}
# Tools that are named for what they print or where it goes, or else like this.
PRINTERS = {"date": "log"} | dict.fromkeys(("echo", "printf", "logger", "wall"), "message")


@dataclass(frozen=True)
class Unnamed:
    programs: list[Program]
    schedule: str
    user: str = ""
    comments: Sequence[str] = ()


@dataclass(frozen=True)
class _Candidate:
    name: str
    details: list[list[str]]
    """What may tell it from a job of the same name, by kind, with the most telling kind first."""


@dataclass(frozen=True)
class _Surroundings:
    """The words around a job's command that say what it belongs to, the most telling first."""

    folders: list[str]
    logs: list[str]
    log_folders: list[str]
    comment: list[str]

    def context_for(self, name: str) -> str:
        """The best word of the line itself that adds something to `name`."""
        known = VAGUE.union(parts_of(name), parts_of(f"{name}s"))
        words = (*self.folders, *self.logs, *self.log_folders)
        telling = [word for word in words if len(word) > 1 and not set(parts_of(word)) <= known]
        return min(telling, key=needs_context, default="")


def name_jobs(jobs: Sequence[Unnamed], taken: Collection[str] = ()) -> list[str]:
    """A different name for each job, and none that is taken, whatever its case."""
    mains = [main_program(job.programs) for job in jobs]
    # A program that is seen to take a word such as `restart` first takes no password there.
    dispatchers = {
        called for called, word in map(subcommand_of, mains) if is_subcommand(word, Clues())
    }
    repeats = Counter(tuple(job.programs) for job in jobs)
    candidates = [
        _candidate(
            job,
            main,
            takes_subcommand=subcommand_of(main)[0] in dispatchers,
            is_repeated=repeats[tuple(job.programs)] > 1,
        )
        for job, main in zip(jobs, mains, strict=True)
    ]
    used = {name.lower() for name in taken}
    return _numbered(_told_apart(candidates, used), used)


def _told_apart(candidates: Sequence[_Candidate], taken: Collection[str]) -> list[str]:
    names = [candidate.name for candidate in candidates]
    for kind in range(len(candidates[0].details) if candidates else 0):
        namesakes = defaultdict(list)
        for index, name in enumerate(names):
            namesakes[name.lower()].append(index)
        for name, group in namesakes.items():
            if (len(group) == 1 and name not in taken) or len(name) > 2 * MAX_PART:
                continue
            details = [candidates[index].details[kind] for index in group]
            shared = set() if name in taken else set(details[0]).intersection(*details)
            for index, own in zip(group, details, strict=True):
                telling = [word for word in own if word not in shared]
                names[index] = "-".join([names[index], *first_new(names[index], telling)])
    return names


def _numbered(names: list[str], taken: Collection[str]) -> list[str]:
    numbers: dict[str, Iterator[int]] = defaultdict(lambda: count(2))
    wanted, used = {name.lower() for name in names}, set(taken)
    for index, name in enumerate(names):
        while names[index].lower() in used or (names[index] != name and names[index] in wanted):
            names[index] = f"{name}-{next(numbers[name.lower()])}"
        used.add(names[index].lower())
    return names


def _candidate(
    job: Unnamed, program: Program, *, takes_subcommand: bool, is_repeated: bool
) -> _Candidate:
    around = _surroundings(job, program)
    public = parts_of(" ".join([*around.folders, *around.logs, *around.comment]))
    clues = Clues(frozenset(public), takes_subcommand)
    arguments = list(safe_arguments(program, clues))
    name = _in_context(command_name(program, clues), job, program, around, arguments)
    others = [
        command_name(each, Clues())
        for each in job.programs
        if each is not program and each.name not in PREAMBLE | TESTS
    ]
    # A log such as `collect.log` says more than `--step 1`, which waits for the second turn.
    worded = [word for word in arguments if program.name in FETCHERS or not _only_counts(word)]
    # Lines that run the very same command differ by when they run, whatever their comments say.
    unsaid = [word for word in around.comment if first_new(name, [word]) and not is_repeated]
    details = [worded, around.folders, around.logs, arguments, others, [joined(*unsaid[:2])]]
    return _Candidate(name or "job", [*details, [slug_of(job.user)], *schedule_words(job.schedule)])


def _only_counts(word: str) -> bool:
    """Whether it ends in a number that measures nothing, unlike `days-90` and `mesh-v2`."""
    numbered = re.fullmatch(r"(?:(.*)[-.])?\d+", word)
    return bool(numbered and not QUANTITY.fullmatch(numbered[1] or ""))


def _surroundings(job: Unnamed, program: Program) -> _Surroundings:
    written = [path for each in job.programs for path in each.files]
    written += [path for each in job.programs if each.name == "tee" for path in each.arguments[-1:]]
    written += [
        tag
        for each in job.programs
        for option, tag in pairwise(each.arguments)
        if (each.name, option) == ("logger", "-t")
    ]
    folders = (parent_of(program.path), *program.places)
    return _Surroundings(
        folders=[word for path in folders for word in folder_words(path)],
        logs=[word for path in written if (word := file_word(path))],
        log_folders=[word for path in program.files for word in folder_words(parent_of(path))],
        comment=describing_words(job.comments),
    )


def _in_context(
    name: str, job: Unnamed, program: Program, around: _Surroundings, arguments: list[str]
) -> str:
    """The command's name, with more words if it says too little alone."""
    tool, in_line = stem_of(program.name), around.context_for(name)
    context = min(
        filter(None, [in_line, _described(name, tool, job)]), key=needs_context, default=""
    )
    often = schedule_words(job.schedule)[0][0]
    if name in CLIENTS:
        return joined(name, *(arguments or [context or often])[:1])
    if name in PRINTERS and name == program.name:
        about = _message(job, program) or around.logs[:1] or _printed_words(program)[:2]
        about = about or describing_words(own_comment(job.comments))[:3]
        return joined(name, *(about or [PRINTERS[name]]))
    if tool in FETCHERS | SQL_CLIENTS:
        work = slug_of(name.removeprefix(tool))
        if tool in SQL_CLIENTS:
            context = "".join(first_new(name, arguments)) or context
        if is_vague(work) or (len(parts_of(work)) == 1 and needs_context(work)):
            return joined(tool, _with_context(context, work) or often)
    elif is_vague(name) or INTERPRETER.fullmatch(name):
        doing = [word for word in arguments if not is_vague(word)]
        doing.sort(key=lambda word: not is_job_word(word))
        if doing and not needs_context(doing[0]):  # A comment would only make it longer.
            context = in_line
        if context or doing:
            return joined(context, *(first_new(context, doing) or first_new(context, [name])))
        if name:  # Whose it is and how often it runs are all that the line tells.
            return joined(_owner(program, job.user), name, often)
    elif needs_context(name) or name.removesuffix("s") in JOB_WORDS or len(name) <= 2:
        # A framework's own tasks, such as `schedule:run`, are known by the framework.
        runner = tool if tool in TASK_RUNNERS - VAGUE and "-" in name else ""
        paths = [path_word(word) for word in operands_of(program.arguments) if is_path(word)]
        target = first_new(name, [word for word in paths if word in arguments and len(name) > 2])
        return _with_context(context or runner or "".join(target) or _owner(program), name)
    return name


def _described(name: str, tool: str, job: Unnamed) -> str:
    """Words of a comment, which often strays from its job, so only for a name that needs them."""
    is_stock_tool = tool in FETCHERS | CLIENTS or tool in SUBCOMMAND_TOOLS
    if is_vague(name) or INTERPRETER.fullmatch(name):
        words = describing_words(job.comments)
    elif is_stock_tool or len(set(parts_of(name)) - VAGUE) == 1:
        words = describing_words(own_comment(job.comments))
    else:
        return ""
    described = joined(*words[:3])
    return "" if is_vague(described) else described


def _with_context(context: str, name: str) -> str:
    """The context alone, if it already holds all that the name says."""
    if not context or set(parts_of(context)) <= set(parts_of(name)):
        return name
    says_it_all = set(parts_of(name)) - VAGUE <= set(parts_of(context)) and not is_vague(name)
    return context if says_it_all else joined(context, *first_new(context, [name]))


def _owner(program: Program, user: str = "") -> str:
    """The account that runs it or holds it, which is often named after the project."""
    homes = re.findall(r"/home/([\w.-]+)", " ".join([parent_of(program.path), *program.places]))
    return next((word for word in (user, *homes) if not is_vague(word)), "")


def _message(job: Unnamed, program: Program) -> list[str]:
    """What it says, if that goes only to a log or to cron. Anywhere else it may be a passphrase."""
    is_alone = all(each is program or each.name in PREAMBLE for each in job.programs)
    is_logged = all(map(LOG.search, program.files))
    return message_words(program.arguments) if is_alone and is_logged else []


def _printed_words(program: Program) -> list[str]:
    """The everyday words of a message. Any other may be a secret."""
    message = " ".join(program.arguments).lower()
    words = [] if suggests_secret(message) else [word.strip(",.!") for word in message.split()]
    return [word for word in words if word in JOB_WORDS and word not in VAGUE]
