"""Data sets, images and scenarios. No torch."""
