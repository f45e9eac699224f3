"""For an issue's page: which channels were told of it, and why the others were not.

It asks the code that routes what it would do now, so the page cannot disagree with it.
"""

from dataclasses import dataclass
from datetime import datetime

from django.db.models import Q
from django.utils import timezone

from issues.models import Issue
from notifications.models import Channel, ChannelIssueState, Mention
from notifications.routing import replay
from notifications.routing.decider import (
    STATE_FIELDS,
    AnnouncementDecider,
    ChannelState,
    is_triaged,
)
from notifications.routing.flapping import flaps_after
from notifications.routing.folds import FOLDED, NO_CAUSES, Causes
from notifications.routing.policy import RoutingPolicy, admits
from truant.accounts.access import Access
from truant.judge.endings import Reason
from truant.judge.times import as_datetime

_MOST_TOLD = 50
_NEWS = {
    **{reason.value: f"that it is over ({reason.replace('_', ' ')})" for reason in Reason},
    "opened": "the problem",
    "reopened": "its return",
    "flapping": "that it is flapping",
    "woke": "the end of its snooze",
    "worsened": "a further occurrence",
    "reminded": "a reminder",
    "acknowledged": "who acknowledged it",
    "unacknowledged": "that it is no longer acknowledged",
    "recovered": "its recovery",
    "came_and_went": "that it had failed and recovered",
    "meanwhile": "that another lane had failed and recovered",
    "resolved": "that it is over",
    "ignored": "that it is ignored",
    "moved": "that the service left its team",
}


@dataclass(frozen=True, slots=True)
class ToldChannel:
    channel: str
    news: str
    """Such as "the problem" or "a reminder"."""
    state: str
    """One of "sent", "pending", "failed" and "cancelled"."""
    at: datetime
    """When it was sent; until then, when it was queued."""
    error: str = ""


@dataclass(frozen=True, slots=True)
class UntoldChannel:
    channel: str
    """Blank if the reason applies to every channel."""
    why: str
    """A sentence."""
    until: datetime | None = None
    """When a deferral ends."""
    is_escalation: bool = False
    """It is told at `until` only if nobody has acknowledged the problem."""


@dataclass(frozen=True, slots=True)
class Audience:
    told: tuple[ToldChannel, ...]
    """The newest first."""
    not_told: tuple[UntoldChannel, ...]

    @property
    def next_step(self) -> list[UntoldChannel]:
        """The channels that the escalation reaches next, all at the same time."""
        waiting = [(one.until, one) for one in self.not_told if one.is_escalation and one.until]
        first = min((until for until, _ in waiting), default=None)
        return [one for until, one in waiting if until == first]


def who_was_told(issue: Issue, now: datetime | None = None, *, access: Access) -> Audience:
    policy = RoutingPolicy(now or timezone.now())
    told, with_deliveries = _told(issue, access)
    channels = [one for one in policy.channels if _is_listed(policy, one, issue, access)]
    if not (channels or told):
        whose = " for this service" if access.has_teams else ""
        return Audience((), (UntoldChannel("", f"No channel is set up{whose}."),))
    rows = ChannelIssueState.objects.filter(issue=issue).values_list("channel", *STATE_FIELDS)
    stored = {channel_id: values for channel_id, *values in rows}
    unrouted = list(issue.history.filter(routed=False))
    changes, flap = replay.changes(issue, unrouted), flaps_after([issue.pk], unrouted).get(issue.pk)
    causes, not_told = Causes.of([issue]) if issue.folded_under_id else NO_CAUSES, []
    for channel in channels:
        state = ChannelState(*stored.get(channel.pk, ()))
        if state.told_at and channel.name not in with_deliveries:
            # Its deliveries are old enough to have been pruned.
            news = _NEWS["opened" if state.problem else "resolved"]
            told.append(ToldChannel(channel.name, news, "sent", as_datetime(state.told_at)))
        has_heard = state.has_heard_of_episode(issue)
        deciders = [
            AnnouncementDecider(policy, channel, one, flap, state, causes) for one in changes
        ]
        due = [announcement for decider in deciders for announcement in decider.decide()]
        if (deferral := deciders[-1].deferral) and deferral.why == FOLDED:
            why = "It has heard of the upstream problem, and hears of this if it outlasts that."
            not_told += [] if has_heard else [UntoldChannel(channel.name, why)]
        elif deferral:
            why, until = f"Deferred by {deferral.why}.", as_datetime(deferral.until)
            not_told.append(UntoldChannel(channel.name, why, until, deferral.is_escalation))
        elif not has_heard:
            why = "It is about to be told." if due else _why_not(policy, channel, issue, state)
            not_told.append(UntoldChannel(channel.name, why))
    return Audience(tuple(told), tuple(not_told))


def _is_listed(policy: RoutingPolicy, channel: Channel, issue: Issue, access: Access) -> bool:
    """To a member, an instance's channel that does not cover the issue is another team's affair."""
    if channel.team_id:
        return channel.team_id == issue.service.team_id
    return access.sees_everything or bool(policy.rules(channel, issue))


def _told(issue: Issue, access: Access) -> tuple[list[ToldChannel], set[str]]:
    """The latest deliveries that mention the issue, and the names of their channels."""
    columns = (
        "channel__name",
        "recipient",
        "state",
        "finished_at",
        "queued_at",
        "error",
        "channel__team",
    )
    rows = Mention.objects.filter(issue=issue).order_by("-delivery_id")
    if (teams := access.visible_teams) is not None:
        # The service may have been another team's when it was sent.
        rows = rows.filter(Q(delivery__channel__team=None) | Q(delivery__channel__team__in=teams))
    latest = rows.values_list("news", *(f"delivery__{column}" for column in columns))[:_MOST_TOLD]
    told = []
    for news, name, to, state, finished, queued, error, team in latest:
        # An error may quote the message, and an instance's message may tell of several teams.
        cause = error if team or access.sees_everything else ""
        label = f"{name} ({to})" if to else name
        told.append(ToldChannel(label, _NEWS[news], state, finished or queued, cause))
    return told, {name for _, name, *_ in latest}


def _why_not(policy: RoutingPolicy, channel: Channel, issue: Issue, state: ChannelState) -> str:
    """For a channel that routing has nothing to tell, now or after a deferral."""
    if not (rules := policy.rules(channel, issue)):
        if policy.is_left_out(channel, issue):
            return "The task is assigned to other channels."
        if not policy.all_rules[channel]:
            return "It has no rule left, so it gets nothing about problems."
        return "None of its rules covers this issue."
    if not any(admits(rule, issue.severity) for rule in rules):
        return f"Its rules ask for a severity above {issue.severity}."
    if issue.stands:
        if state.left_untold:
            return "An earlier version of Truant passed it over, and an upgrade announces nothing."
        return f"{issue.acknowledged_by} acknowledged the problem, which stopped the escalation."
    if issue.history.filter(episode=issue.episode, in_hindsight=True).exists():
        return (
            "It was over before Truant knew. That is not announced to a pager, by a rule with "
            "“after”, during maintenance, or after a day."
        )
    what = f"The issue was {issue.status if is_triaged(issue) else 'over'}"
    if state.deferred_by:
        return f"{what} before the end of {state.deferred_by}."
    return f"{what} before this channel could be told."
