"""One cheap statement that says whether there could be anything to route or send.

The worker asks after every evaluation and every few seconds. The SQL is written out because the
ORM would take several times longer to build it than the database takes to answer.
"""

from typing import NamedTuple

from django.db import connection

from issues.models import HistoryEntry, Issue, Notice
from notifications.models import (
    CHANNEL_TOPIC,
    AnnouncedFault,
    ChannelIssueState,
    Delivery,
    RoutingState,
)
from truant.catalog.tags import TagChange

# `MIN` makes each subquery read an index, where `EXISTS` may tempt PostgreSQL to scan the table.
_SQL = f"""SELECT
           (SELECT MIN(id) FROM {HistoryEntry._meta.db_table} WHERE NOT routed) IS NOT NULL,
           (SELECT MIN(id) FROM {Notice._meta.db_table} WHERE NOT routed) IS NOT NULL,
           EXISTS (SELECT 1 FROM {AnnouncedFault._meta.db_table}
                   WHERE topic LIKE '{CHANNEL_TOPIC}%'),
           EXISTS (SELECT 1 FROM {RoutingState._meta.db_table} WHERE policy_version = '')
               OR (SELECT MIN(id) FROM {TagChange._meta.db_table}) IS NOT NULL,
           EXISTS (SELECT 1 FROM {Issue._meta.db_table} WHERE status = 'snoozed' AND NOT holds),
           (SELECT MIN(due_at) FROM {ChannelIssueState._meta.db_table} WHERE due_at IS NOT NULL),
           (SELECT MIN(state) FROM {Delivery._meta.db_table} WHERE state = 'pending') IS NOT NULL
"""


class Backlog(NamedTuple):
    has_history: bool
    has_notices: bool
    has_failing_channels: bool
    has_new_rules: bool
    """A channel or a rule has changed, or a task's tags have."""
    has_ended_in_snooze: bool
    """A snoozed issue's problem is over. History does not record that until the snooze ends."""
    next_due_at: float | None
    """When the next deferral ends, or escalation or reminder is due, in Unix seconds."""
    has_deliveries: bool


def read_backlog() -> Backlog:
    with connection.cursor() as cursor:
        cursor.execute(_SQL)
        return Backlog(*cursor.fetchone())
