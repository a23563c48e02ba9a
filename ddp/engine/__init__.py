"""Kept for programs that import `ddp.engine.scorer`."""
