"""Panels of markers: their combination into one score, and its validation."""
