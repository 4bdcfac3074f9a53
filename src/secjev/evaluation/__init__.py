"""Metrics over labelled answers."""
