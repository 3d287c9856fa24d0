"""Formulas: parsing, factors, coding and designs. Only this package imports patsy."""
