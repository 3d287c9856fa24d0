"""What a saved file holds of each kind of result."""
