"""From the files that users bring to a data set. No torch."""
