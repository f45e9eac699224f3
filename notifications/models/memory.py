"""What routing remembers between rounds, such as what each channel last heard."""

from django.db import models

from issues.models import Issue
from notifications.models.channels import Channel
from truant.judge.endings import MAX_REASON

CHANNEL_TOPIC = "channel:"
"""How the topic of a notice about a failing channel begins."""


class ChannelIssueState(models.Model):
    """What a channel was last told of an issue, and any deferred news. Times are Unix seconds."""

    id = models.CharField(primary_key=True, max_length=40, help_text="channel:issue")
    channel = models.ForeignKey(Channel, models.CASCADE, related_name="+")
    issue = models.ForeignKey(Issue, models.CASCADE, related_name="+")
    told_at = models.FloatField(null=True)
    problem = models.BooleanField(help_text="It last heard that the problem held")
    current = models.BooleanField(help_text="Nothing has since ended that problem unannounced")
    pending = models.CharField(
        max_length=MAX_REASON, blank=True, help_text="The news that is deferred"
    )
    deferred_by = models.CharField(max_length=300, blank=True)
    due_at = models.FloatField(null=True, db_index=True, help_text="When to look at it again")
    severity = models.CharField(
        max_length=8, blank=True, db_default="", help_text="Of its last news, if that is known"
    )
    acknowledged_by = models.CharField(
        max_length=200, blank=True, db_default="", help_text="Who it last heard has the problem"
    )
    window_end = models.FloatField(
        null=True, help_text="The end of the maintenance window that held the problem's news"
    )
    left_untold = models.BooleanField(
        db_default=False,
        help_text="An earlier version never told it of this open problem, nor will the upgrade",
    )

    def __str__(self) -> str:
        return self.id


class AnnouncedFault(models.Model):
    """A channel was told that Truant is impaired, and not yet that this is over."""

    channel = models.ForeignKey(Channel, models.CASCADE, related_name="+")
    topic = models.CharField(max_length=200)

    class Meta:
        constraints = [models.UniqueConstraint("channel", "topic", name="one_heard_fault")]

    def __str__(self) -> str:
        return self.topic


class PostedAlert(models.Model):
    """An alert that an Alertmanager should hold, or whose end it is yet to be told again."""

    channel = models.ForeignKey(Channel, models.CASCADE, related_name="+")
    incident = models.CharField(max_length=255, db_index=True)
    message = models.JSONField()

    def __str__(self) -> str:
        return self.incident


class Flap(models.Model):
    """The latest period in which an issue kept returning and recovering, in Unix seconds."""

    issue = models.OneToOneField(Issue, models.CASCADE, primary_key=True, related_name="+")
    since = models.FloatField()
    until = models.FloatField()

    def __str__(self) -> str:
        return f"Issue {self.issue_id} flaps"
