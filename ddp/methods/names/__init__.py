"""Classes from their names alone, on a backbone with a text tower."""
