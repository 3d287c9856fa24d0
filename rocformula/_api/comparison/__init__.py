"""Differences in accuracy between any two results, or among several."""
