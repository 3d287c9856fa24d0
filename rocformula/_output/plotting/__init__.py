"""Figures, drawn with matplotlib from DataFrames and arrays."""
