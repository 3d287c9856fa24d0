"""Timings, simulations and agreement checks. See README.md in this directory."""
