"""Measures of predicted probabilities: overall metrics, calibration and net benefit."""
