"""Many machines, through Ray. They share the files, the feature store and the installed code."""
