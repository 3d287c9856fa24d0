"""Sample sizes and manuscript figures, for results of any kind."""
