"""The one input layer: rows, dtypes, labels and designs, at the fit and on new data."""
