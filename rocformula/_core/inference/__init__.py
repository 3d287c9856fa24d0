"""Standard errors, confidence intervals and tests, from influence functions or the bootstrap."""
