"""What a question's words mean, and whether a model was trained on that."""
