"""Tidy tables, summaries and figures."""
