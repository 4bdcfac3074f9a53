"""Streaming readers' common parts: accounting, tables, JSON, numbers and times."""
