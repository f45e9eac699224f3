"""Ways to break Truant's rules, each of which the simulation must notice.

`python -m benchmarks.mutations` tries them all. If one no longer fits the source, write it anew so
that it breaks the same rule.
"""

from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parents[2]


class BrokenRule(NamedTuple):
    name: str
    path: str
    right: str
    wrong: str

    def applied_to(self, source):
        assert source.count(self.right) == 1, f"{self.path} must contain {self.right!r} once"
        return source.replace(self.right, self.wrong)


BROKEN_RULES = [
    BrokenRule(
        "clocks: sent_at is ignored",
        "truant/runs/ingest/clocks/requests.py",
        "if sent_at is not None:",
        "if False:",
    ),
    BrokenRule(
        "clocks: an event may be dated after its receipt",
        "truant/runs/protocols/native.py",
        "return fit_before_receipt(_each(body, parse))",
        "return [e._replace(clock=type(e.clock)()) if not e.clock.is_exact else e"
        " for e in _each(body, parse)]",
    ),
    BrokenRule(
        "clocks: a run from a fast clock does not fill its due time",
        "truant/judge/schedules/expectation.py",
        "if host.start_offset and (",
        "if host.start_offset < 0 and (",
    ),
    BrokenRule(
        "clocks: a run that a slow clock will start is not waited for",
        "truant/judge/schedules/expectation.py",
        "if host.start_offset and (",
        "if host.start_offset > 0 and (",
    ),
    BrokenRule(
        "clocks: a step forward of Truant's clock passes for an outage",
        "truant/runs/ingest/beats.py",
        "clock_step=step if step > STALL else 0",
        "clock_step=0",
    ),
    BrokenRule(
        "clocks: a run may be only 30 seconds early",
        "truant/judge/schedules/schedule.py",
        "MOST_LEAD = 300.0",
        "MOST_LEAD = 30.0",
    ),
    BrokenRule(
        "clocks: runs stay in the future when Truant's clock is set back",
        "scanner/clock_setback.py",
        "    move_runs(move, now)\n",
        "",
    ),
    BrokenRule(
        "clocks: the cleanup trusts a clock that has jumped ahead",
        "truant/runs/retention/cleanup.py",
        "record.surely_ago(period, now.timestamp())",
        "now.timestamp() - period",
    ),
    BrokenRule(
        "outcomes: a failure that a success has already cleared is not told",
        "scanner/evaluation/changes.py",
        "past = [episode for episode in change.past_episodes if episode.kind is kind]",
        "past = ()",
    ),
    BrokenRule(
        "outcomes: of undated endings, the first of each kind counts",
        "truant/runs/ingest/merge.py",
        "if step not in ENDINGS:",
        "if True:",
    ),
    BrokenRule(
        "lanes: no host or partition is ever expected",
        "scanner/sources/reports/lanes/following.py",
        "            self._learn_hosts_and_partitions(runs)\n",
        "",
    ),
    BrokenRule(
        "lanes: workers that take turns are expected",
        "truant/judge/lanes.py",
        "        if under_way:\n",
        "        found.setdefault(stretch.name, stretch)\n        if under_way:\n",
    ),
    BrokenRule(
        "lanes: only the latest schedule stands",
        "scanner/sources/reports/lanes/following.py",
        "            self._learn_schedules()\n",
        "",
    ),
    BrokenRule(
        "lanes: a success clears a failure that ended after it began",
        "truant/runs/evidence/streaks.py",
        "if 0 < success_began < last_success:",
        "if False:",
    ),
    BrokenRule(
        "lanes: a summary does not name its lanes",
        "truant/judge/lanes.py",
        "for place in places[:_NAMED_IN_A_SUMMARY]]",
        "for place in places[:0]]",
    ),
    BrokenRule(
        "lanes, hangs: a further lane or hang is not announced",
        "issues/occurrences.py",
        "        if source in counted\n",
        "        if False\n",
    ),
    BrokenRule(
        "lanes: a forgotten lane is still expected",
        "truant/runs/models/lanes.py",
        "return self.expected_since > self.forgotten_at",
        "return self.expected_since > 0",
    ),
    BrokenRule(
        "heartbeats: one that stops excuses the tasks of a host that still ticks",
        "truant/judge/kinds/scheduler_stopped.py",
        "not (host_ticks or has_run_since(",
        "not (has_run_since(",
    ),
    BrokenRule(
        "heartbeats: one that stops excuses a task that has run since",
        "truant/judge/kinds/scheduler_stopped.py",
        "return last_start > tick + allowance / 2",
        "return False",
    ),
    BrokenRule(
        "heartbeats: one that stops excuses nothing",
        "truant/judge/kinds/scheduler_stopped.py",
        "return last_start > tick + allowance / 2",
        "return True",
    ),
    BrokenRule(
        "hangs: a killed run is never lost",
        "truant/runs/evidence/open_attempts.py",
        "return self.last_good_start > max(overdue, self.last_heard)",
        "return False",
    ),
    BrokenRule(
        "hangs: a run that shows progress is lost",
        "truant/runs/evidence/open_attempts.py",
        "return self.last_good_start > max(overdue, self.last_heard)",
        "return self.last_good_start > overdue",
    ),
    BrokenRule(
        "hangs: an old start swallows a new run's finish",
        "truant/runs/ingest/pairing.py",
        "joins = not stale.cannot_end_with(latest, event)",
        "pass",
    ),
    BrokenRule(
        "endings: every ending is called a recovery",
        "scanner/evaluation/changes.py",
        "ending=self._endings.of(issue, key)",
        "ending=Ending(Reason.RECOVERED)",
    ),
    BrokenRule(
        "endings: the person is not named",
        "truant/catalog/authors.py",
        "author = (str(by),",
        'author = ("",',
    ),
    BrokenRule(
        "retirement: a task comes back with its old problems",
        "scanner/sources/catalog.py",
        "judged_from=start if start and start <= self.now else 0,",
        "judged_from=0,",
    ),
    BrokenRule(
        "retirement: a report does not bring a task back",
        "truant/runs/ingest/comeback.py",
        "    if not news:\n",
        "    if True:\n",
    ),
    BrokenRule(
        "retirement: a person cannot un-retire a task",
        "truant/catalog/operations.py",
        "retired = list(tasks.exclude(retired_at=None))",
        "retired = list(tasks.none())",
    ),
    BrokenRule(
        "blindness: a threshold that cannot be judged passes for OK",
        "scanner/sources/reports/source.py",
        "self._supplied.lacks(task) if task.known.policy.needs else ()",
        "()",
    ),
    BrokenRule(
        "history: failed runs are removed",
        "truant/runs/retention/cleanup.py",
        "_KEPT = [State.FAILED.value, State.RUNNING.value]",
        "_KEPT = [State.RUNNING.value]",
    ),
    BrokenRule(
        "history: old failures keep their output",
        "truant/runs/retention/failed_output.py",
        "KEPT_WHOLE = 1000",
        "KEPT_WHOLE = 1_000_000",
    ),
]
