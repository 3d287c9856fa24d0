"""Univariate distributions: of a model's errors, and of a marker given covariates."""
