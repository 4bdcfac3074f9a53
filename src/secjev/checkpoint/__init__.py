"""Find, verify, read and write checkpoints."""
