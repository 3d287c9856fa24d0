"""Combining markers into one score: fitting, searches and validation."""
