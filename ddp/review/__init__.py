"""The review page: a local web page over `search`, `teach` and `ask`."""
