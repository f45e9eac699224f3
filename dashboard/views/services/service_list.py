"""The list of services, with a row for each environment. Those with a problem come first."""

from django.db.models import ExpressionWrapper, Q, QuerySet
from django.db.models.fields import BooleanField
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.utils import timezone
from django.views.decorators.http import require_safe

from dashboard.server.gate import access_of, gated
from dashboard.views.lists.filters import ServiceFilter
from dashboard.views.lists.paging import paginate
from dashboard.views.services.summaries import summaries_of
from issues.models import Issue
from issues.service_status import open_issues_by_service
from truant.accounts.access import Access
from truant.catalog.models import Service


@gated
@require_safe
def service_list(request: HttpRequest) -> HttpResponse:
    """`?service=` and `?environment=` lead to the service that they name, if there is just one."""
    access, filters = access_of(request), ServiceFilter(request)
    page = paginate(request, _problems_first(filters.qs, access).select_related("team"))
    if request.GET.get("service") and page.number == len(page) == 1:
        return redirect(page.rows[0])
    counts = open_issues_by_service(access.visible(Issue.objects.filter(service__in=page.rows)))
    summaries = summaries_of(page.rows, access, timezone.now())
    context = {
        "filters": filters,
        "page": page,
        "rows": [(summary, counts.get(summary.service.pk, 0)) for summary in summaries],
    }
    return render(request, "services/list.html", context)


def _problems_first(services: QuerySet[Service], access: Access) -> QuerySet[Service]:
    """Sorted by the issues that hold, since sorting by health would read every task."""
    holding = access.visible(Issue.objects.filter(holds=True)).values("service")
    has_problem = ExpressionWrapper(Q(pk__in=holding), BooleanField())
    is_retired = ExpressionWrapper(Q(retired_at__isnull=False), BooleanField())
    return services.order_by(is_retired.asc(), has_problem.desc(), "name", "environment")
