"""Run time and peak memory. Run a script as ``python -m benchmarks.timings.NAME``."""
