"""The URLs that programs call: the API, health checks and metrics."""

from django.urls import include, path

from dashboard import health, metrics

urlpatterns = [
    path("api/v1/", include("dashboard.api.urls")),
    path("health/monitor", health.monitor),
    path("health/schedule", health.schedule),
    path("metrics", metrics.metrics),
]
