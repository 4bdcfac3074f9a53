"""Training the interpreter, which reads the words of questions, options and policies."""
