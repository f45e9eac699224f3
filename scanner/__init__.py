"""Connections, sources, the pass and the periodic jobs."""
