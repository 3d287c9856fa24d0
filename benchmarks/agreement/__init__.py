"""Comparisons with values from R. Run a script as ``python -m benchmarks.agreement.NAME``."""
