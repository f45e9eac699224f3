"""The `[[channels]]` section."""

from collections.abc import Sequence
from typing import Any

from notifications.models import Channel, Rule
from notifications.operations import (
    delete_channels,
    save_channels,
)
from notifications.routing.coverage import assigned_task_counts
from provisioning.config import claims
from provisioning.config.caller import Caller
from provisioning.config.entries import Change, Conflict
from provisioning.config.keys import model_keys
from provisioning.config.sections.owned import Owned
from truant.accounts.models import Role
from truant.wording import counted


class Channels(Owned):
    def prune(self, rows: Sequence[Any], caller: Caller) -> list[Change]:
        for channel in rows:
            channel.rule_ids = list(channel.rules.values_list("pk", flat=True))
        changes = [Change("remove", self.name, channel.name) for channel in rows]
        assigned = assigned_task_counts()
        for change, channel in zip(changes, rows, strict=True):
            if count := assigned[channel.pk]:
                tasks = counted(count, "task")
                change.details.append(f"assigned to {tasks}, which it no longer alerts for")
        unsent = delete_channels(rows, caller.now, caller.by)
        for change, count in zip(changes, unsent, strict=True):
            if count:
                change.details.append(f"{count:,} unsent, which a notice names to the others")
        return changes

    def finish_pruning(self, rows: Sequence[Any], caller: Caller) -> None:
        """By now the file has claimed its own rules. Any other would lose the channel unnoticed."""
        for channel in rows:
            for rule in Rule.objects.filter(pk__in=channel.rule_ids).order_by("pk"):
                if not claims.owns(caller, rule):
                    raise Conflict(
                        f'{self.heading}: "{channel}" cannot be pruned while '
                        f"{_rule_in_words(rule, caller)} sends to it. Change that rule first."
                    )


def _rule_in_words(rule: Rule, caller: Caller) -> str:
    if not caller.access.may(Role.VIEWER, rule):
        return "a rule of the instance"
    owner = f"the file {rule.owning_file} owns" if rule.claim else "no file owns"
    return f'the rule "{rule}", which {owner},'


CHANNELS = Channels(
    "channels", Channel, model_keys(Channel), save=save_channels, delete=delete_channels
)
