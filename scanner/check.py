"""Testing a connection for a person."""

from django.utils import timezone

from judge.thresholds import Thresholds
from scanner.gauges.source import open_store
from scanner.models import Connection


def check_connection(connection: Connection) -> str:
    """What it shows, in a sentence. Raises `StoreError` if it gives no answer."""
    snapshot = open_store(connection, timezone.now().timestamp()).snapshot(Thresholds().window)
    if not snapshot.services:
        return "It answers, but has no schedule gauges. Check its selector and what it scrapes."
    return f"It answers. Services: {len(snapshot.services):,}. Tasks: {len(snapshot.tasks):,}."
