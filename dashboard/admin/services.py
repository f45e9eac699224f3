"""Services: adding one before its first report, and retirement."""

from typing import Any

from django.contrib import admin
from django.db.models import Count, QuerySet
from django.http import HttpRequest
from django.urls import reverse
from django.utils import timezone
from django.utils.html import format_html

from dashboard.admin.frame.base import KeepsHistoryAdmin
from dashboard.server.gate import actor_of
from issues.retirement import retire_services
from truant.catalog.models import Service
from truant.catalog.operations import save_services, unretire_services
from truant.wording import counted


@admin.register(Service)
class ServiceAdmin(KeepsHistoryAdmin):
    intro = (
        "Services appear as their metrics or reports arrive. Add one to declare its tasks first."
    )
    list_display = ["name", "environment", "task_list", "retired_at"]
    list_filter = ["environment"]
    save_operation = staticmethod(save_services)
    search_fields = ["name", "environment"]
    ordering = ["name", "environment"]
    actions = ["retire", "judge_again"]

    def get_queryset(self, request: HttpRequest) -> QuerySet[Service]:
        return super().get_queryset(request).annotate(task_count=Count("tasks"))

    def get_fields(self, request: HttpRequest, obj: Any = None) -> Any:
        return self.list_display if obj else ["name", "environment"]

    def has_change_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        """Sources and issues know a service by its name, so it is never renamed."""
        return obj is None and super().has_change_permission(request)

    @admin.display(description="Tasks")
    def task_list(self, service: Any) -> str:
        url = reverse("admin:catalog_task_changelist", query={"service__id__exact": service.pk})
        return format_html('<a href="{}">{}</a>', url, counted(service.task_count, "task"))

    @admin.action(description="Retire selected services", permissions=["change"])
    def retire(self, request: HttpRequest, chosen: QuerySet[Service]) -> None:
        services = Service.objects.filter(pk__in=chosen.values("pk"))
        count = retire_services(services, timezone.now(), actor_of(request))
        self.message_user(request, f"Retired {counted(count, 'service')}. History stays.")

    @admin.action(description="Un-retire selected services", permissions=["change"])
    def judge_again(self, request: HttpRequest, chosen: QuerySet[Service]) -> None:
        services = Service.objects.filter(pk__in=chosen.values("pk"))
        count = unretire_services(services, timezone.now(), actor_of(request))
        self.message_user(request, f"Brought back {counted(count, 'service')}.")
