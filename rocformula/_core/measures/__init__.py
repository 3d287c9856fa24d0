"""Accuracy measures, which depend only on conditional distributions and not on the model."""
