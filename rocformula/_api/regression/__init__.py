"""Regressions of a marker on covariates, for covariate-specific ROC curves."""
