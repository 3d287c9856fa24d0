"""How subjects were sampled, what is known of their classes, and resampling under both."""
