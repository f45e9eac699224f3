"""Decides what one channel is told of one issue: now, later or never. It writes nothing.

For each channel and issue we keep what the channel was last told, and only the latest unsent
change. Each decision compares that with the issue and the rules as they are now. So the channel
hears the net result when a deferral ends, and hears of an open problem once it comes to cover it.
"""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace

from issues.models import TRUANT, Action, HistoryEntry, Issue, Status
from notifications.models import Channel, Flap, Rule
from notifications.routing.deferrals import Deferrals, ProblemDeferrals
from notifications.routing.folds import NO_CAUSES, Causes
from notifications.routing.news import IN_HINDSIGHT, PAGER_ONLY, REASONS, Announcement, News
from notifications.routing.policy import RANK, Deferral, RoutingPolicy, admits
from notifications.routing.replay import Change
from truant.judge.endings import RECOVERED, Ending, Reason

_OF_KNOWN_PROBLEM = (News.WOKE, News.WORSENED, News.REMINDED)


@dataclass(slots=True)
class ChannelState:
    """A `ChannelIssueState` row in memory, cheaper than a model. The model explains each field."""

    told_at: float | None = None
    problem: bool = False
    current: bool = False
    pending: str = ""
    deferred_by: str = ""
    due_at: float | None = None
    severity: str = ""
    acknowledged_by: str = ""
    window_end: float | None = None
    left_untold: bool = False

    def has_heard_of_episode(self, issue: Issue) -> bool:
        """Whether its last news, be it of the problem or of its end, was of the latest episode."""
        return self.current or (self.told_at or 0) >= issue.since.timestamp()


STATE_FIELDS = [field.name for field in fields(ChannelState)]
_UNTOLD = ChannelState()


class AnnouncementDecider:
    """Decides on one change of an issue, and updates `state` as if its announcements were sent."""

    def __init__(
        self,
        policy: RoutingPolicy,
        channel: Channel,
        change: Change,
        flap: Flap | None,
        state: ChannelState,
        causes: Causes = NO_CAUSES,
    ) -> None:
        self._causes = causes
        self.deferral: Deferral | None = None
        """After `decide`, what the pending news waits for."""
        self._policy, self._channel, self._change, self._state = policy, channel, change, state
        self._issue = issue = change.issue
        self._flap = flap if flap and policy.now < flap.until else None
        self._covering_rules = policy.rules(channel, issue)
        self._admitting_rules = [r for r in self._covering_rules if admits(r, issue.severity)]
        self._stands = issue.stands and not change.is_past

    def decide(self) -> list[Announcement]:
        if not self._channel.reaches_services_of(self._issue.service.team_id):
            return self._leave()
        for entry in self._change.entries:
            self._apply_history(entry)
        self._state.due_at = None
        announcements = []
        for find in (
            self._pending_news,
            self._end_during_snooze,
            self._catch_up,
            self._acknowledgement,
            self._reminder,
        ):
            if announcement := find():
                self._record_as_told(announcement)
                announcements.append(announcement)
                if announcement.news is News.REMINDED:
                    self._reminder()  # Sets `due_at` to the time of the next one.
        return announcements

    def _leave(self) -> list[Announcement]:
        """The channel hears no more of another team's service, except to close an incident."""
        has_incident = self._channel.pages and self._state.problem
        for name in STATE_FIELDS:
            if name != "told_at":
                setattr(self._state, name, getattr(_UNTOLD, name))
        return [Announcement(self._issue, News.MOVED)] if has_incident else []

    def _apply_history(self, entry: HistoryEntry) -> None:
        state = self._state
        if entry.announce or entry.by == TRUANT:
            state.left_untold = False
        if entry.in_hindsight:
            if entry.announce and not (self._channel.pages or state.pending):
                is_over = entry.action == Action.RESOLVED
                state.pending = (News.CAME_AND_WENT if is_over else News.MEANWHILE).value
        elif entry.action == Action.WORSENED:
            # To a channel that has not heard of the problem yet, all of it is news.
            state.pending = entry.action if state.problem else state.pending or News.OPENED.value
            state.current = False
        elif entry.announce:
            state.pending = entry.reason or entry.action
            state.current = state.current and entry.action != Action.WOKE
        elif entry.action in (Action.RESOLVED, Action.IGNORED):
            state.current = state.left_untold = False
            if self._channel.pages and state.problem:
                state.pending = entry.action
            elif state.pending and not News.from_stored(state.pending).ends:
                state.pending = ""
        elif entry.action in (Action.REOPENED, Action.SNOOZED):
            # A person undid their triage. A channel that never heard of the triage is up to date
            # again, unless that had cancelled deferred news. Any other is caught up.
            state.pending = "" if state.pending in PAGER_ONLY else state.pending
            if entry.action == Action.REOPENED:
                state.current = state.current or (self._knows_problem() and not state.deferred_by)

    def _record_as_told(self, announcement: Announcement) -> None:
        state, news = self._state, announcement.news
        if news is News.ACKNOWLEDGED:
            state.acknowledged_by = self._issue.acknowledged_by
            return
        state.told_at, state.pending, state.deferred_by = self._policy.now, "", ""
        if news is News.MEANWHILE:
            return
        state.problem = state.current = not news.ends
        state.severity = announcement.severity
        if not (news in _OF_KNOWN_PROBLEM and self._issue.acknowledged_by):
            state.acknowledged_by = ""

    def _pending_news(self) -> Announcement | None:
        if not self._state.pending:
            return None
        news = News.from_stored(self._state.pending)
        if news in IN_HINDSIGHT:
            announcement = self._came_and_went(news)
        else:
            announcement = self._ending(news) if news.ends else self._problem(news)
        if announcement and news.ends:
            return replace(announcement, ending=self._how_it_ended())
        return announcement

    def _end_during_snooze(self) -> Announcement | None:
        """Other channels hear of it when the snooze ends, but an open incident goes on paging."""
        issue, has_incident = self._issue, self._channel.pages and self._state.problem
        if has_incident and issue.status == Status.SNOOZED and not issue.holds:
            return Announcement(issue, News.ENDED, ending=issue.ending or RECOVERED)
        return None

    def _catch_up(self) -> Announcement | None:
        """An open problem that the channel should know of and does not, whatever the reason."""
        state = self._state
        if not self._stands or state.pending or state.left_untold:
            return None
        if state.current and not self._incident_is_too_mild():
            return None
        if not state.problem and (until := self._channel.awaits_rule(self._policy.now)):
            self._defer(Deferral("the time that a new pager has to be given a rule", until))
            return None
        news = News.WORSENED if state.current else News.OPENED
        state.pending, state.current = news.value, False
        return self._problem(news)

    def _incident_is_too_mild(self) -> bool:
        """A pager may choose whom to wake by severity, so it must learn that this has risen."""
        told = self._state.severity
        has_risen = bool(told) and RANK[self._issue.severity] < RANK[told]
        return has_risen and self._channel.pages and bool(self._admitting_rules)

    def _problem(self, news: News) -> Announcement | None:
        state, flap, rules = self._state, self._flap, self._admitting_rules
        if not rules:
            state.pending = state.deferred_by = ""
            return None
        # Announce flapping even to a channel that knows of the problem: it explains why further
        # changes are held back.
        already_told = state.current and not (flap and (state.told_at or 0) < flap.since)
        if already_told or is_triaged(self._issue):
            state.pending = ""
            return None
        if self._issue.acknowledged_by or not self._stands:
            rules = [rule for rule in rules if not rule.after]
            if not rules:
                return None  # It stays pending, in case the acknowledgement is taken back.
        if fold := self._fold(rules):
            self._defer(fold)
            return None
        deferrals = ProblemDeferrals.find(self._policy, self._issue, rules, state.window_end)
        state.window_end = deferrals.window_end
        announcement = self._unless_deferred(News.FLAPPING if flap else news, rules, deferrals)
        if announcement is None or self._knows_problem():
            return announcement
        waited = min(rule.after for rule in announcement.fired_rules)
        return replace(announcement, unanswered_for=waited) if waited else announcement

    def _fold(self, rules: Sequence[Rule]) -> Deferral | None:
        if not (self._stands and self._issue.folded_under_id):
            return None
        waiting = self._state.deferred_by
        return self._causes.deferral(self._policy, self._channel, self._issue, rules, waiting)

    def _ending(self, news: News) -> Announcement | None:
        state, issue, pages = self._state, self._issue, self._channel.pages
        if news in PAGER_ONLY:
            return Announcement(issue, news)
        returned_unannounced = issue.holds and is_triaged(self._issue)
        if not state.problem or (returned_unannounced and not pages):
            state.pending = ""
            return None
        if self._flap:
            self._defer(Deferral("flapping", self._flap.until))
            return None
        if pages:
            # An open incident keeps waking people, so no window or rule may delay closing it.
            return Announcement(issue, news)
        with_recoveries = [rule for rule in self._covering_rules if rule.recoveries]
        if self._covering_rules and not with_recoveries:
            state.pending, state.current = "", False
            return None
        return self._unless_deferred(news, with_recoveries, Deferrals(self._policy, issue))

    def _came_and_went(self, news: News) -> Announcement | None:
        rules = [rule for rule in self._admitting_rules if not rule.after]
        # A problem that comes and goes inside a maintenance window is never announced.
        if not rules or self._policy.window(self._issue):
            self._state.pending = ""
            return None
        return self._unless_deferred(news, rules, Deferrals(self._policy, self._issue))

    def _how_it_ended(self) -> Ending | None:
        """None if a person ended it. Deferred news may have outlived the issue's own record."""
        ending, pending = self._issue.ending, self._state.pending
        if pending in REASONS:
            return ending if ending and ending.reason == pending else Ending(Reason(pending))
        return ending if self._issue.resolved_by == TRUANT else None

    def _acknowledgement(self) -> Announcement | None:
        """Who has the problem, if that is not what the channel last heard."""
        state, issue = self._state, self._issue
        if state.acknowledged_by == issue.acknowledged_by:
            return None
        if not (issue.holds and self._knows_problem()):
            return None
        if issue.acknowledged_by:
            # Nothing defers this: it stops a pager from ringing, and others from doing the work.
            return Announcement(issue, News.ACKNOWLEDGED)
        if state.pending or not self._stands:
            return None
        window = self._policy.window(issue)
        if until := (self._flap.until if self._flap else window and window.until):
            self._look_again_at(until)
            return None
        return Announcement(issue, News.UNACKNOWLEDGED)

    def _reminder(self) -> Announcement | None:
        state, issue = self._state, self._issue
        if not (self._stands and state.problem) or state.pending or issue.acknowledged_by:
            return None
        deferrals = ProblemDeferrals(self._policy, issue, state.window_end)
        for rule in self._admitting_rules:
            if not rule.remind_every:
                continue
            due = (state.told_at or 0) + rule.remind_every
            if due <= self._policy.now:
                if fold := self._fold([rule]):
                    self._defer(fold)
                    return None
                if not isinstance(deferral := deferrals.release([rule]), Deferral):
                    return Announcement(issue, News.REMINDED)
                due = deferral.until
            self._look_again_at(due)
        return None

    def _unless_deferred(
        self, news: News, rules: list[Rule], deferrals: Deferrals
    ) -> Announcement | None:
        released = deferrals.release(rules)
        if isinstance(released, Deferral):
            self._defer(released)
            return None
        return Announcement(self._issue, news, released, self._change.seen)

    def _defer(self, deferral: Deferral) -> None:
        self.deferral, self._state.deferred_by = deferral, deferral.why
        self._look_again_at(deferral.until)

    def _look_again_at(self, moment: float) -> None:
        self._state.due_at = min(moment, self._state.due_at or moment)

    def _knows_problem(self) -> bool:
        """A pager's open incident counts, even if it was opened for an earlier episode."""
        state = self._state
        return state.problem and (self._channel.pages or state.has_heard_of_episode(self._issue))


def is_triaged(issue: Issue) -> bool:
    """Whether a person has resolved, snoozed or ignored it."""
    return issue.status != Status.OPEN and issue.resolved_by != TRUANT
