"""Pictures and the report. No torch."""
