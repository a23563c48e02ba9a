"""Classes from a name, a few examples and corrections. docs/teaching.md has the method."""
