"""Running a lookout: from a text to the passages in it that are injections."""
