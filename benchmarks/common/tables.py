"""Formatting of Markdown tables and their cells."""

import math
from collections.abc import Iterable, Sequence


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print a Markdown table, flushing each row as `rows` yields it."""
    print("| " + " | ".join(header) + " |")
    print("|" + "".join("---|" for _ in header))
    for row in rows:
        cells = (f"{cell:.3g}" if isinstance(cell, float) else str(cell) for cell in row)
        print("| " + " | ".join(cells) + " |", flush=True)


def format_seconds(seconds: float) -> str:
    """Format a duration with three significant digits, in seconds or milliseconds."""
    return f"{seconds:.3g} s" if seconds >= 0.9995 else f"{seconds * 1e3:.3g} ms"


def format_percent(proportion: float) -> str:
    return f"{100 * proportion:.1f}"


def format_class_sizes(class_sizes: Iterable[int]) -> str:
    return "/".join(map(str, class_sizes))


def format_monte_carlo_error(n_replicates: int) -> str:
    """Format the standard error of a simulated rate of 5% or 95%, in percentage points."""
    return format_percent(math.sqrt(0.05 * 0.95 / n_replicates))
