"""Regressions of many markers at once on the covariates of a reference class."""
