"""Questions, options and policies in many words, with what they mean: what the interpreter learns from."""
