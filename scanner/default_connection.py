"""The connection named `default`, which follows the PROMETHEUS_URL setting."""

from django.conf import settings

from scanner.models import Connection


def follow_setting(remove_if_unset: bool = False) -> None:
    """Only a server's start removes it: a shell that lacks the setting must not blind Truant."""
    url = settings.PROMETHEUS_URL
    if url and not Connection.objects.filter(name="default", url=url).exists():
        Connection.objects.update_or_create(
            name="default", defaults={"url": url, "from_setting": True, "answered": None}
        )
    elif not url and remove_if_unset:
        Connection.objects.filter(from_setting=True).delete()
