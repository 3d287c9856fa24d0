"""The documented limits on input size, each far above typical use."""

MAX_QUANTILES = 999
MAX_DESIGN_COLUMNS = 1_000
MAX_LEVELS = 3_000
# A factor with more levels is *wide*. Only a regression's mean may have one.
MAX_NARROW_LEVELS = 200
MAX_WIDE_DESIGN_COLUMNS = 6_000
# A larger design with a wide factor is a sparse array.
MAX_DENSE_CELLS = 20_000_000
MAX_CLASSES = 30
MAX_SEARCH_CLASSES = 12
MAX_IMPUTED_CLASSES = 12
MAX_GRID_ROWS = 100_000
MAX_EXPANDED_ROWS = 10_000_000

# Above this count, labels with fewer than two rows on average are treated as IDs or measurements.
MAX_SPARSE_LEVELS = 20


def has_too_many_labels(n_labels: int, n_rows: int, max_labels: int) -> bool:
    """Return whether `n_labels` distinct labels in `n_rows` rows are too many for a factor."""
    return n_labels > max_labels or n_labels > max(MAX_SPARSE_LEVELS, n_rows / 2)


def create_column_limit_error(n_columns: object, limit: int = MAX_DESIGN_COLUMNS) -> ValueError:
    """Create the error for a design with more than ``limit`` columns."""
    return ValueError(
        f"The design would have {n_columns} columns; the limit is {limit:,}. Use "
        "fewer terms, levels or spline knots, and check that each subject is a row, not a column."
    )


def create_level_limit_error(name: object, n_levels: object, n_rows: int) -> ValueError:
    """Create the error for an ID or a measurement that is used as a factor."""
    return ValueError(
        f"{name!r} has {n_levels} levels in {n_rows:,} rows, too many for a factor (the limit "
        f"is {MAX_LEVELS:,}, and about two rows per level). If it identifies subjects, remove it "
        "from the formula; groups= handles repeated measures. If it is a measurement, drop C()."
    )


def create_wide_factor_error(name: object, n_levels: int) -> ValueError:
    """Create the error for a wide factor outside a regression's mean."""
    return ValueError(
        f"{name!r} has {n_levels:,} levels, too many for a factor here (the limit is "
        f"{MAX_NARROW_LEVELS}). Merge levels, or put it on the right side of a CQR or "
        f"LocationScale formula, which takes up to {MAX_LEVELS:,}."
    )
