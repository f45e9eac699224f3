"""Channels, rules, deliveries and the digest."""
