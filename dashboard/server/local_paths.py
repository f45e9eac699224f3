"""Tells whether an address that a request gave may be redirected to."""

from django.utils.http import url_has_allowed_host_and_scheme


def is_local_path(address: str) -> bool:
    return address.startswith("/") and url_has_allowed_host_and_scheme(address, None)
