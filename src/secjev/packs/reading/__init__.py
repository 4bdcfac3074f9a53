"""Streaming readers' common parts: accounting, tables, JSON, log envelopes, numbers and times."""
