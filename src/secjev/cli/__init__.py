"""The `secjev` command."""
