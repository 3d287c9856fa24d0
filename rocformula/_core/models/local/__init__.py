"""A model that is checked against the subjects near each covariate value, and corrected by them."""
