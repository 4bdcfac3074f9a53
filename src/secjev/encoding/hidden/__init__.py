"""Text that an LLM reads, and that a tokenizer would drop or garble."""
