"""Wiring, pages, the API and health checks."""
