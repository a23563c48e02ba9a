"""Decisions and metrics. No torch."""
