"""The accuracy of scores that were not fitted to the subjects at hand."""
