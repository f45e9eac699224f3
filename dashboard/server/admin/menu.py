"""The admin's menu: its pages, grouped by what people come to do."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any


@dataclass(frozen=True, slots=True)
class MenuPage:
    model: str
    """Its label, such as "catalog.Task"."""
    title: str
    purpose: str
    url: str = ""
    add_url: str = ""
    """Blank for a user who may not add a row."""


@dataclass(frozen=True, slots=True)
class MenuGroup:
    title: str
    pages: tuple[MenuPage, ...]

    @property
    def url(self) -> str:
        return self.pages[0].url


def _group(title: str, *pages: tuple[str, str, str]) -> MenuGroup:
    return MenuGroup(title, tuple(MenuPage(*page) for page in pages))


MENU = (
    _group(
        "Watch jobs",
        ("catalog.Task", "Tasks", "Every setting of each job that Truant watches."),
        ("catalog.Service", "Services", "The applications that tasks belong to."),
        ("catalog.Override", "Overrides", "Give some tasks their own thresholds or runbook."),
        ("catalog.Defaults", "Default thresholds", "Say how late or slow any task may be."),
        ("scanner.Connection", "Connections", "Read jobs' gauges from a store such as Prometheus."),
        ("scanner.Timestamp", "Timestamps", "Watch a gauge that holds a job's last success."),
    ),
    _group(
        "Get told",
        ("notifications.Channel", "Channels", "Send announcements to mail, chat or a pager."),
        ("notifications.Rule", "Rules", "Choose which problems go to which channel."),
        ("notifications.MaintenanceWindow", "Maintenance windows", "Plan times of quiet."),
        ("notifications.DigestSettings", "Digest", "Get a summary by email each day."),
    ),
    _group(
        "Give access",
        ("auth.User", "Users", "The people who can sign in, and the role of each."),
        ("catalog.Team", "Teams", "Let people see and manage only their own services."),
        ("catalog.ReportKey", "Report keys", "Let a service's jobs report their runs."),
        ("dashboard.ApiToken", "API tokens", "Let a script use the API as one of the users."),
        ("catalog.StatusLink", "Status links", "Show health to people who cannot sign in."),
        ("dashboard.OutsideAccount", "Outside accounts", "Link single sign-on to users."),
        ("auth.Group", "Groups", "The three roles, and any narrower sets of permissions."),
    ),
    _group(
        "Look back",
        ("catalog.AuditEntry", "Audit log", "Who changed which setting, and when."),
        ("notifications.Delivery", "Deliveries", "Each message, and whether it arrived."),
        ("issues.Issue", "Issues", "Every issue, with all that is stored about it."),
        ("issues.HistoryEntry", "Issue history", "Each change of each issue, and who made it."),
        ("axes.AccessAttempt", "Failed sign-ins", "See who is locked out, and let them in again."),
    ),
)


def menu_of(apps: Iterable[Mapping[str, Any]]) -> list[MenuGroup]:
    """The part of the menu that is in `apps`, Django's list of the pages that a user may open."""
    offered = {one["model"]._meta.label: one for app in apps for one in app["models"]}
    groups = []
    for group in MENU:
        pages = tuple(
            replace(page, url=one["admin_url"] or one["add_url"], add_url=one["add_url"] or "")
            for page in group.pages
            if (one := offered.get(page.model))
        )
        if pages:
            groups.append(MenuGroup(group.title, pages))
    return groups


def place_of(model: str, menu: Iterable[MenuGroup]) -> tuple[MenuGroup | None, MenuPage | None]:
    """The group and the page of the model with this label, if the menu lists it."""
    found = ((group, page) for group in menu for page in group.pages if page.model == model)
    return next(found, (None, None))
