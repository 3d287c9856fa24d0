"""The public models, functions and results: keywords and DataFrames in, labeled tables out."""
