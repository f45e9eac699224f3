"""Run and queue reports as a source of facts."""

from scanner.reports.source import read_reports

__all__ = ["read_reports"]
