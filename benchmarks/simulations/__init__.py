"""Seeded Monte Carlo studies. Run a script as ``python -m benchmarks.simulations.NAME``."""
