"""Tags in XMP sidecars, where photo managers read them. No torch."""
