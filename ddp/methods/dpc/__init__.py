"""Dual-Prompt Collaboration, and the four prompt learners that it plugs into. DDP uses nothing from here."""
