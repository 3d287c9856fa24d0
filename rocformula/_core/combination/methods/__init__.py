"""Methods that fit coefficients to standardized markers for a given objective."""
