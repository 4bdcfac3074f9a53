"""Consensus scenes from a Streamlet simulation."""
