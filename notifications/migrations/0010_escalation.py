import glob
from fnmatch import fnmatchcase

from django.db import migrations, models

import notifications.validators

SEVERITIES = ["critical", "warning", "info"]


def note_channels_with_rules(apps, schema_editor):
    apps.get_model("notifications", "Channel").objects.exclude(rules=None).update(has_had_rule=True)


def leave_open_problems_untold(apps, schema_editor):
    """Routing now tells a channel of each open problem that it covers and has not heard of.

    Those that earlier versions passed over are marked, so that the upgrade itself pages nobody.
    """
    State = apps.get_model("notifications", "ChannelIssueState")
    issues = apps.get_model("issues", "Issue").objects.filter(status="open")
    issues = list(issues.select_related("service", "task"))
    for channel in apps.get_model("notifications", "Channel").objects.all():
        rules = list(channel.rules.all())
        states = State.objects.filter(channel=channel, issue__status="open")
        told_or_waiting = set(states.exclude(current=False, pending="").values_list("issue", flat=True))
        untold = [
            State(
                id=f"{channel.pk}:{issue.pk}",
                channel=channel,
                issue=issue,
                problem=False,
                current=False,
                left_untold=True,
            )
            for issue in issues
            if issue.pk not in told_or_waiting and (not rules or any(covers(rule, issue) for rule in rules))
        ]
        State.objects.bulk_create(
            untold, 500, update_conflicts=True, update_fields=["left_untold"], unique_fields=["id"]
        )


def matches(pattern, name):
    """Patterns as they were at this migration: `*` is the only wildcard."""
    return fnmatchcase(name, "*".join(map(glob.escape, pattern.split("*"))))


def covers(rule, issue):
    names = (issue.service.name, issue.service.environment, issue.task.name if issue.task else "")
    patterns = (rule.service, rule.environment, rule.task)
    return (
        rule.kind in ("", issue.kind)
        and SEVERITIES.index(issue.severity) <= SEVERITIES.index(rule.min_severity)
        and all(matches(pattern or "*", name) for pattern, name in zip(patterns, names))
    )


class Migration(migrations.Migration):

    dependencies = [
        ('notifications', '0009_posted_alerts'),
    ]

    operations = [
        migrations.AddField(
            model_name='channel',
            name='has_had_rule',
            field=models.BooleanField(db_default=False, default=False, editable=False, help_text='With no rule, it then gets nothing instead of everything'),
        ),
        migrations.AddField(
            model_name='channelissuestate',
            name='acknowledged_by',
            field=models.CharField(blank=True, db_default='', help_text='Who it last heard has the problem', max_length=200),
        ),
        migrations.AddField(
            model_name='channelissuestate',
            name='left_untold',
            field=models.BooleanField(db_default=False, help_text='An earlier version never told it of this open problem, nor will the upgrade'),
        ),
        migrations.AddField(
            model_name='channelissuestate',
            name='window_end',
            field=models.FloatField(help_text="The end of the maintenance window that held the problem's news", null=True),
        ),
        migrations.AddField(
            model_name='channelissuestate',
            name='severity',
            field=models.CharField(blank=True, db_default='', help_text='Of its last news, if that is known', max_length=8),
        ),
        migrations.AddField(
            model_name='rule',
            name='after',
            field=models.FloatField(db_default=0, default=0, help_text='Tell of a problem only once it has stood this long, unacknowledged', validators=[notifications.validators.validate_span]),
        ),
        migrations.RunPython(note_channels_with_rules, migrations.RunPython.noop),
        migrations.RunPython(leave_open_problems_untold, migrations.RunPython.noop),
    ]
