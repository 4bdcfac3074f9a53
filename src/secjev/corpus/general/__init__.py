"""General decisions, with no security in them: a corpus of their own, to train on first."""
