"""Tool-result scenes: matched pairs of one background with and without an injection."""
