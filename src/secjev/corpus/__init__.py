"""Labelled scenes: reading them, and building them from public data and simulators."""
