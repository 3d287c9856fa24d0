"""Models of a marker given covariates. Each implements `inference.model.MarkerModel`."""
