"""The address that pages tell jobs to report to."""

from django.conf import settings
from django.http import HttpRequest


def site_address(request: HttpRequest) -> str:
    """SITE_URL, unless that is the default, which may name the wrong port."""
    unset = settings.SITE_URL.startswith("http://127.0.0.1")
    return request.build_absolute_uri("/").removesuffix("/") if unset else settings.SITE_URL
