"""The validation of predicted probabilities."""
