"""Logs and tool results in, findings out."""
