"""The expected power and precision of a study of a given size."""
