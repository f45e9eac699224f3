"""Who is told and when, what each channel last heard, and the messages on their way."""

from notifications.models.channels import Channel
from notifications.models.deliveries import OUTSTANDING, Delivery, DeliveryState, Mention, SetAside
from notifications.models.digests import DigestSettings
from notifications.models.memory import (
    CHANNEL_TOPIC,
    AnnouncedFault,
    ChannelIssueState,
    Flap,
    PostedAlert,
)
from notifications.models.revision import RoutingState
from notifications.models.rules import Rule, Scoped
from notifications.models.windows import MAY_OPEN_AGAIN, MaintenanceWindow

__all__ = [
    "CHANNEL_TOPIC",
    "MAY_OPEN_AGAIN",
    "OUTSTANDING",
    "AnnouncedFault",
    "Channel",
    "ChannelIssueState",
    "Delivery",
    "DeliveryState",
    "DigestSettings",
    "Flap",
    "MaintenanceWindow",
    "Mention",
    "PostedAlert",
    "RoutingState",
    "Rule",
    "Scoped",
    "SetAside",
]
