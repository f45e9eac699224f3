"""The URLs that programs call: the API, health checks and metrics."""

from django.urls import include, path

urlpatterns = [
    path("api/v1/", include("dashboard.api.urls")),
]
