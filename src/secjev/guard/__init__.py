"""Screening an agent's tool results for prompt injections."""
