"""The linear program over selected pairs of row and intercept, and its solvers."""
