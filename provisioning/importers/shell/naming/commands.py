"""Names one program by its script, its subcommand or what it works on."""

import re
from itertools import pairwise
from pathlib import PurePosixPath

from provisioning.importers.shell.naming.addresses import FETCHERS, address_words, endpoint_of
from provisioning.importers.shell.naming.arguments import operands_of
from provisioning.importers.shell.naming.lexicon import ACTIONS, VAGUE
from provisioning.importers.shell.naming.sql import statement_name
from provisioning.importers.shell.naming.words import (
    EXTENSIONS,
    Clues,
    file_word,
    first_new,
    folder_words,
    is_path,
    is_subcommand,
    is_vague,
    is_wordy,
    joined,
    looks_random,
    needs_context,
    parent_of,
    parts_of,
    path_word,
    slug_of,
    stem_of,
)
from provisioning.importers.shell.programs import INTERPRETER, Program
from provisioning.importers.shell.vocabulary import (
    PREAMBLE,
    SUBCOMMAND_TOOLS,
    TASK_RUNNERS,
    TESTS,
    suggests_secret,
)

# Tools that are named with the first of the paths that they work on, or the last.
FIRST_PATH = {"find", "rm", "rsync", "scp", "cp", "mv", "touch", "truncate", "cat", "tar", "zip"}
LAST_PATH = {"chown", "chmod", "ansible-playbook", "tmpreaper", "tmpwatch"}
# Tools that are named with the file that they write.
FILTERS = {"head", "tail", "grep", "awk", "sed", "sort", "ls", "ps", "df", "du"}
SQL_CLIENTS = {"psql", "mysql", "mariadb", "sqlite3"}
# Subcommands that only introduce the task's own name.
RUN_VERBS = {"run", "run-script", "runner", "runscript", "runjob"}
# Runners whose -s means "silent", and so takes no value.
SILENT_WITH_S = {"npm", "pnpm", "yarn", "make"}


def subcommand_of(program: Program) -> tuple[str, str]:
    """What is called, and the word in the place where it would take a subcommand."""
    if program.name in FETCHERS:
        return endpoint_of(program.arguments)
    first, second, *_ = *program.arguments, "", ""
    if first in RUN_VERBS and second[:1].isalpha():
        return f"{program.path} {first}", second
    return program.path, first


def command_name(program: Program, clues: Clues) -> str:
    tool, operands = stem_of(program.name), operands_of(program.arguments)
    if program.name in PREAMBLE | TESTS or "$" in program.name or "=" in program.name:
        return ""
    if tool in TASK_RUNNERS:
        return _task_name(tool, program)
    if tool in SUBCOMMAND_TOOLS:
        words = operands[: SUBCOMMAND_TOOLS[tool] + (operands[:1] == ["compose"])]
        return joined(tool, *(EXTENSIONS.sub("", word) for word in words if is_wordy(word)))
    if name := _system_tool_name(tool, program, clues):
        return name
    first = subcommand_of(program)[1]
    if is_subcommand(first, clues):
        only_dispatches = set(parts_of(tool)) <= VAGUE | TASK_RUNNERS
        if only_dispatches and not needs_context(first):
            return slug_of(first)
        return joined(tool, *first_new(tool, [first]))
    flag = first.partition("=")[0]
    is_action = flag.startswith("--") and ACTIONS.intersection(parts_of(flag)[:1]) - VAGUE
    if is_action and is_wordy(flag[2:]) and not suggests_secret(flag):
        return joined(tool, *first_new(tool, [flag]))
    return tool


def _task_name(runner: str, program: Program) -> str:
    arguments = [word for word in program.arguments if word != "-s" or runner not in SILENT_WITH_S]
    task = [word for word in operands_of(arguments) if word not in RUN_VERBS][:1]
    named = (re.split(r"[^\w:./-]", each)[0] for each in task)
    words = [word for word in named if word and not looks_random(word)]
    makefiles = [parent_of(word) for word in program.arguments if word.endswith("/Makefile")]
    if words and not (needs_context if makefiles else is_vague)(words[0]):
        return slug_of(words[0])
    project = [word for path in (*makefiles, *program.places) for word in folder_words(path)]
    return joined(*project[:1], runner, *words)


def _system_tool_name(tool: str, program: Program, clues: Clues) -> str:
    """A name for a tool that says little without what it works on, or nothing for any other."""
    if tool == "cat" and program.arguments[:1] == ("/dev/null",):
        return joined("truncate", *map(path_word, program.files[:1]))
    # These tools take no passwords, so a relative path is safe to use too.
    paths = [word for word in program.arguments if is_path(word) or re.match(r"[\w.-]+[/.]", word)]
    if tool == "run-parts" and paths:
        return joined(*PurePosixPath(paths[0]).parts[-2:]).removeprefix("etc-")
    if tool in FETCHERS:
        words = list(address_words(program.arguments, clues))
        is_bare = words and needs_context(words[0])
        return joined(tool, *words[: 2 if is_bare else 1][::-1])
    if tool in SQL_CLIENTS:
        return joined(tool, statement_name(program.arguments))
    if tool in FIRST_PATH | LAST_PATH:
        return _file_tool_name(tool, program, paths if tool in FIRST_PATH else paths[::-1])
    if program.name in FILTERS:
        return joined(tool, *[*filter(None, map(file_word, program.files))][:1])
    if tool == "shutdown" and {"-r", "--reboot"} & set(program.arguments):
        return "reboot"
    if tool in ("pkill", "killall"):
        return joined(tool, *map(stem_of, filter(is_wordy, program.arguments[-1:])))
    if INTERPRETER.fullmatch(tool):  # given code, of which only the names of functions are safe
        called = re.findall(r"\bfrom [\w.]+ import (\w+)", " ".join(program.arguments))
        return slug_of(called[-1]) if called else tool
    return ""


def _file_tool_name(tool: str, program: Program, paths: list[str]) -> str:
    """Named for the path that it is given, the pattern that it seeks, or the folder it runs in."""
    deletes = any(re.fullmatch(r"-delete|(?:.*bin/)?rm", word) for word in program.arguments)
    patterns = [word for test, word in pairwise(program.arguments) if test in ("-name", "-iname")]
    if tool in ("find", "rm"):  # Their first operand is a path, even without a slash.
        paths = [word for word in program.arguments if not word.startswith("-")][:1]
    targets = [*filter(None, map(path_word, paths))][:1]
    targets += [file_word(pattern.lstrip("*")) for pattern in patterns]
    if not any(path.startswith(("/", "~", "$")) for path in paths[:1]):
        targets += map(path_word, program.places)
    target = min(filter(None, targets), key=is_vague, default="")
    kinds = re.findall(r"[./](log|tmp)s?/?(?: |$)", " ".join(program.arguments))
    name = joined(tool, "delete" if tool == "find" and deletes else "", target)
    return joined(name, *first_new(name, kinds[:1]))
