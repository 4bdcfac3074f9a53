"""Logs and tool results in, findings and incidents out."""
