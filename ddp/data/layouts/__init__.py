"""One reader for each way that labelled images are laid out. Each has `find`, which returns {} for other layouts."""
