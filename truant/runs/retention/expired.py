"""Removing the rows that go by their age alone: sessions, and entries of the audit log."""

from datetime import datetime, timedelta
from typing import Any

from django.conf import settings
from django.contrib.sessions.models import Session
from django.db.models import QuerySet

from truant.catalog.audit.entries import AuditEntry
from truant.db.leases import HeldLease
from truant.runs.retention import pacing
from truant.runs.uptime import time_for_pruning


def remove_expired_sessions(lease: HeldLease, now: datetime) -> None:
    surely_now = time_for_pruning(timedelta(seconds=settings.SESSION_COOKIE_AGE), now)
    _remove_in_batches(lease, Session.objects.filter(expire_date__lt=surely_now))


def remove_old_audit_entries(lease: HeldLease, now: datetime) -> None:
    cutoff = time_for_pruning(settings.AUDIT_LOG_AGE, now) - settings.AUDIT_LOG_AGE
    _remove_in_batches(lease, AuditEntry.objects.filter(at__lt=cutoff).order_by())


def _remove_in_batches(lease: HeldLease, rows: QuerySet[Any]) -> None:
    while keys := list(rows.values_list("pk", flat=True)[: pacing.BATCH]):
        with pacing.transaction_then_rest(lease):
            rows.model.objects.filter(pk__in=keys).delete()
