"""The admin's pages for issues, and for the parts of the catalog whose pages act on issues."""

from issues.admin import ledger, overrides, tasks

__all__ = ["ledger", "overrides", "tasks"]
