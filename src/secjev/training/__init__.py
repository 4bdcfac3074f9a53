"""Training, from a recipe to a calibrated checkpoint."""
