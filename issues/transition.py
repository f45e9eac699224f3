"""The one function that changes an issue, whether a pass or a person asks.

It works on an issue in memory; `issues.ledger` locks and saves the rows.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import datetime

from issues.events import Event, Finding, Folded, LostSight, Restore, Triage, Unwatched
from issues.models import TRUANT, Action, HistoryEntry, Issue, Status, Undo
from issues.occurrences import goes_on, has_further_occurrence, with_occurrences
from issues.owners import Person
from truant.catalog.models import Severity
from truant.db.text import is_storable
from truant.judge.endings import BY_A_RUN, Ending, Reason
from truant.judge.hindsight import PastEpisode
from truant.judge.kinds import Kind
from truant.judge.times import as_datetime
from truant.judge.verdicts import State, Verdict, already_over, combine

MAX_NOTE = 10_000
_UNWATCHED = (Reason.RETIRED, Reason.DISABLED)
_STATUS_AFTER = {
    Action.RESOLVED: Status.RESOLVED,
    Action.IGNORED: Status.IGNORED,
    Action.SNOOZED: Status.SNOOZED,
    Action.REOPENED: Status.OPEN,
}


class Refused(Exception):
    """A person's action cannot be carried out. The message says why."""


def transition(issue: Issue, event: Event, now: datetime) -> list[HistoryEntry]:
    """Apply the event, and return the history entries that a change of status must come with.

    An issue with no status is one that has never been opened.
    """
    if isinstance(event, Finding) and event.past_episodes:
        return _with_past_episodes(issue, event, now)
    entries = [_apply(issue, event, now)]
    if isinstance(event, Finding) and (ending := already_over(event.verdicts)):
        entries.append(_clear(issue, ending, now))
    return [entry for entry in entries if entry]


def _apply(issue: Issue, event: Event, now: datetime) -> HistoryEntry | None:
    if isinstance(event, Triage):
        return _triage(issue, event, now)
    if isinstance(event, Restore):
        return _restore(issue, event, now)
    if isinstance(event, Unwatched):
        return _unwatched(issue, event.ending, now)
    if isinstance(event, Folded):
        return _folded(issue, event, now)
    if isinstance(event, LostSight):
        if issue.holds and issue.seen_until is None:
            issue.seen_until = max(event.since, issue.since)
        return None
    verdict = combine(event.verdicts, seen_by=issue.anchors if issue.holds else ())
    if verdict.state is State.HOLDS:
        return _holds(issue, event, verdict, now)
    if verdict.state is State.CLEAR and issue.status:
        ending = verdict.ending or event.ending
        if issue.holds and ending.reason in BY_A_RUN:
            is_known = event.ended_at and issue.since < as_datetime(event.ended_at) <= now
            issue.seen_until = as_datetime(event.ended_at or 0) if is_known else None
        return _clear(issue, ending, now)
    return None


def _folded(issue: Issue, event: Folded, now: datetime) -> HistoryEntry | None:
    if not issue.holds or issue.episode != event.episode:
        return None
    is_repeat = bool(issue.folded_under_id) == bool(event.under)
    issue.folding, issue.folded_under_id = event.fold._asdict(), event.under
    return None if is_repeat else _entry(issue, Action.COMMENTED, TRUANT, event.note, now, False)


def _with_past_episodes(issue: Issue, finding: Finding, now: datetime) -> list[HistoryEntry]:
    """They go after the episode that was under way, or else before the one that now begins."""
    # An evaluation may have counted a failure that was noted just after it had read the notes.
    counted = {issue.details.get("run_id"), combine(finding.verdicts).details.get("run_id")}
    past = [episode for episode in finding.past_episodes if counted.isdisjoint(episode.new_runs)]
    present = replace(finding, past_episodes=())
    if not issue.holds:
        return _record_past(issue, past, finding, now) + transition(issue, present, now)
    entries = transition(issue, present, now)
    return entries + (_note_past if issue.holds else _record_past)(issue, past, finding, now)


def _note_past(
    issue: Issue, episodes: Sequence[PastEpisode], finding: Finding, now: datetime
) -> list[HistoryEntry]:
    """While the task is failing, they are notes on the episode that is under way.

    The last is announced, of those in lanes that are not failing now: only they have recovered.
    """
    entries, news = [], None
    for episode in episodes:
        note = f"Meanwhile: {episode.in_words(now.timestamp())}"
        entries.append(_entry(issue, Action.COMMENTED, TRUANT, note, now, announce=False))
        is_failing_again = episode.lane in finding.verdicts[episode.source].occurrences
        if episode.is_news(now.timestamp()) and not is_failing_again:
            news = entries[-1]
    if news and issue.status not in (Status.IGNORED, Status.SNOOZED):
        news.announce = news.in_hindsight = True
    return entries


def _record_past(
    issue: Issue, episodes: Sequence[PastEpisode], finding: Finding, now: datetime
) -> list[HistoryEntry]:
    """However many there are, only the last is announced."""
    entries = []
    for earlier, episode in enumerate(episodes):
        action = Action.REOPENED if issue.status else Action.OPENED
        issue.returned = issue.returned or issue.status == Status.RESOLVED
        issue.episode = issue.episode + 1 if issue.status else 1
        _set_acknowledger(issue, None)
        issue.anchors = {episode.source: episode.verdict.anchor}
        issue.since = as_datetime(episode.verdict.since or now)
        _describe(issue, finding, episode.verdict)
        is_last = episode is episodes[-1]
        note = episode.in_words(now.timestamp(), earlier if is_last else 0)
        issue.cleared_at = as_datetime(episode.recovered_at)
        issue.ending = Ending(Reason.RECOVERED, note)
        if issue.status in (Status.IGNORED, Status.SNOOZED):
            continue
        _set_status(issue, Status.RESOLVED, TRUANT, now)
        announce = is_last and episode.is_news(now.timestamp())
        began = _entry(issue, action, TRUANT, issue.explain(now).seen, now, announce=False)
        ended = _entry(issue, Action.RESOLVED, TRUANT, note, now, announce)
        ended.reason = Reason.RECOVERED.value
        began.in_hindsight = ended.in_hindsight = True
        entries += [began, ended]
    return entries


def _describe(issue: Issue, finding: Finding, verdict: Verdict) -> None:
    if issue.ending is not None and issue.ending.reason is Reason.RETIRED:
        issue.returned = False  # The task has started afresh since.
    issue.details, issue.runbook = dict(verdict.details), finding.runbook
    issue.seen_until = None
    critical = issue.returned or Kind(issue.kind).evidence.critical
    issue.severity = finding.severity or (Severity.CRITICAL if critical else Severity.WARNING)


def _holds(issue: Issue, finding: Finding, verdict: Verdict, now: datetime) -> HistoryEntry | None:
    anchors = {name: v.anchor for name, v in finding.verdicts.items() if v.state is State.HOLDS}
    first, former_severity = not issue.status, issue.severity
    counted = issue.occurrences if issue.holds else {}
    # The anchor moves when one of several lanes recovers, which begins no episode for the others.
    moved = {s: at for s, at in anchors.items() if not goes_on(counted, s, finding.verdicts[s])}
    later = not first and (issue.resolved_by == TRUANT or _is_later_episode(issue, moved))
    unbroken = issue.evidence.unbroken_occurrences if counted else ()
    further = has_further_occurrence(counted, finding.verdicts, unbroken)
    returns = issue.status == Status.RESOLVED and (
        later or further or _failed_since_resolve(issue, verdict)
    )
    issue.occurrences = with_occurrences(counted, finding.verdicts)
    if first or later:
        issue.episode = 1 if first else issue.episode + 1
        issue.anchors = anchors
        issue.folding = issue.folded_under_id = None
        issue.since = as_datetime(verdict.since) if verdict.since else now
    else:
        issue.anchors = anchors | issue.anchors
    former_owner = issue.acknowledged_by if later or returns else ""
    if former_owner:
        # Whoever took it on believes that it is over, so it needs someone's attention again.
        _set_acknowledger(issue, None)
    issue.returned = issue.returned or returns
    _describe(issue, finding, verdict)
    issue.holds, issue.cleared_at, issue.ending = True, None, None
    issue.judged_under = finding.judged_under

    if first or returns:
        action = Action.OPENED if first else Action.REOPENED
    elif _snooze_ran_out(issue, now):
        action = Action.WOKE
    elif further and issue.status == Status.OPEN:
        return _entry(issue, Action.WORSENED, TRUANT, issue.explain(now).seen, now, announce=True)
    elif former_owner:
        # Nothing else records this episode, and routing needs an entry to resume its reminders.
        entry = _entry(issue, Action.UNACKNOWLEDGED, TRUANT, "A new episode began", now, False)
        entry.owner = former_owner
        return entry
    elif issue.status == Status.OPEN and issue.severity != former_severity:
        # The entry also makes routing look for channels that cover the issue only now.
        note = f"Its severity changed from {former_severity} to {issue.severity}"
        return _entry(issue, Action.COMMENTED, TRUANT, note, now, announce=False)
    else:
        return None
    _set_status(issue, Status.OPEN, TRUANT, now)
    return _entry(issue, action, TRUANT, issue.explain(now).seen, now, announce=True)


def _is_later_episode(issue: Issue, anchors: Mapping[str, float | None]) -> bool:
    # Two sources give slightly different times for the same run, so a source's anchor is
    # compared only with its own earlier one.
    for source, anchor in anchors.items():
        before = issue.anchors.get(source)
        if not issue.holds if anchor is None or before is None else anchor > before:
            return True
    return False


def _failed_since_resolve(issue: Issue, verdict: Verdict) -> bool:
    return verdict.latest is not None and verdict.latest > issue.changed_at.timestamp()


def _snooze_ran_out(issue: Issue, now: datetime) -> bool:
    return issue.snoozed_until is not None and issue.snoozed_until <= now


def _clear(issue: Issue, ending: Ending, now: datetime) -> HistoryEntry | None:
    if ending.reason in _UNWATCHED:
        return _unwatched(issue, ending, now)
    _stop_holding(issue, ending, now)
    if issue.status != Status.OPEN and not _snooze_ran_out(issue, now):
        return None
    # A snoozed issue is resolved later than it ended, and says how it ended then.
    return _resolve(issue, issue.ending or ending, now, announce=True)


def _unwatched(issue: Issue, ending: Ending, now: datetime) -> HistoryEntry | None:
    _stop_holding(issue, ending, now)
    still_ignored = issue.status == Status.IGNORED and ending.reason is Reason.DISABLED
    if issue.status == Status.RESOLVED or still_ignored:
        return None
    return _resolve(issue, ending, now, announce=False)


def _stop_holding(issue: Issue, ending: Ending, now: datetime) -> None:
    if issue.holds:
        issue.holds, issue.cleared_at, issue.ending = False, now, ending
        issue.folding = issue.folded_under_id = None


def _resolve(issue: Issue, ending: Ending, now: datetime, announce: bool) -> HistoryEntry:
    # `resolved_by` is Truant even if a person caused the ending: it reopens if the problem holds.
    _set_status(issue, Status.RESOLVED, TRUANT, now)
    issue.ending = ending
    entry = _entry(issue, Action.RESOLVED, ending.by or TRUANT, ending.note, now, announce)
    entry.reason, entry.severity = ending.reason.value, Severity.INFO
    return entry


def _triage(issue: Issue, triage: Triage, now: datetime) -> HistoryEntry | None:
    _check(issue, triage, now)
    by = _as_person(triage.by)
    # It is read first, because taking an acknowledgement back clears the name.
    owner = issue.acknowledged_by if triage.action == Action.UNACKNOWLEDGED else ""
    if triage.action in _STATUS_AFTER:
        changed = _change_status(issue, triage, by, now)
    else:
        changed = _change_owner(issue, triage.action, triage.owner)
    if not changed:
        # As when two people resolve at once. Their note is still kept.
        return _entry(issue, Action.COMMENTED, by, triage.note, now, False) if triage.note else None
    entry = _entry(issue, triage.action, by, triage.note, now, announce=False)
    entry.owner = triage.owner.name if triage.owner else owner
    return entry


def _restore(issue: Issue, restore: Restore, now: datetime) -> HistoryEntry:
    owner = issue.acknowledged_by if restore.action == Action.UNACKNOWLEDGED else restore.owner
    for name, value in restore.columns.items():
        setattr(issue, name, value)
    entry = _entry(issue, restore.action, _as_person(restore.by), "Undo", now, announce=False)
    entry.owner, entry.undo = owner, Undo.TAKES_BACK.value
    return entry


def _as_person(name: str) -> str:
    return f"{name} (a person)" if name == TRUANT else name


def _change_status(issue: Issue, triage: Triage, by: str, now: datetime) -> bool:
    status = _STATUS_AFTER[triage.action]
    until = triage.until if status == Status.SNOOZED else None
    if (status, until) == (issue.status, issue.snoozed_until):
        return False
    if status == Status.RESOLVED:
        issue.dismissed_at = now
    elif issue.dismissed_at == issue.changed_at:
        # Resolving an issue makes the scanner ignore the runs that were hanging then. This
        # action undoes that resolve, so those runs must be judged again.
        issue.dismissed_at = None
    _set_status(issue, status, by, now, until)
    return True


def _change_owner(issue: Issue, action: Action, owner: Person | None) -> bool:
    before = (issue.acknowledged_by, issue.assignee_id)
    # The first to acknowledge keeps the issue, so that two who are paged agree on who has it.
    if action == Action.ACKNOWLEDGED and issue.awaits_acknowledgement:
        _set_acknowledger(issue, owner)
    elif action == Action.UNACKNOWLEDGED:
        _set_acknowledger(issue, None)
    elif action in (Action.ASSIGNED, Action.UNASSIGNED):
        issue.assignee_id = owner.user_id if owner else None
    return (issue.acknowledged_by, issue.assignee_id) != before


def _set_acknowledger(issue: Issue, person: Person | None) -> None:
    issue.acknowledged_by = person.name if person else ""
    issue.acknowledger_id = person.user_id if person else None


def _check(issue: Issue, triage: Triage, now: datetime) -> None:
    if triage.episode not in (None, issue.episode):
        raise Refused(
            f"Issue {issue.pk} has happened again since you looked (it is now in episode "
            f"{issue.episode}). Look at it again before you decide."
        )
    if triage.action == Action.SNOOZED and (triage.until is None or triage.until <= now):
        raise Refused("A snooze must end in the future.")
    if triage.action == Action.ASSIGNED and triage.owner is None:
        raise Refused("Choose whom to assign it to.")
    if triage.action == Action.COMMENTED and not triage.note.strip():
        raise Refused("A comment needs some text.")
    if len(triage.note) > MAX_NOTE:
        raise Refused(f"A note has at most {MAX_NOTE:,} characters.")
    if not is_storable(triage.note):
        raise Refused("The note holds a character that is not text.")


def _set_status(
    issue: Issue, status: Status, by: str, now: datetime, until: datetime | None = None
) -> None:
    issue.status, issue.changed_at, issue.snoozed_until = status, now, until
    issue.resolved_by = by if status == Status.RESOLVED else ""


def _entry(
    issue: Issue, action: Action, by: str, note: str, now: datetime, announce: bool
) -> HistoryEntry:
    return HistoryEntry(
        issue=issue,
        at=now,
        action=action,
        by=by,
        note=note,
        until=issue.snoozed_until if action == Action.SNOOZED else None,
        episode=issue.episode,
        severity=issue.severity,
        announce=announce,
        details=issue.details if announce else None,
    )
