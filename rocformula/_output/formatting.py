"""Formatting of numbers of any magnitude."""

import math
from collections.abc import Callable, Iterable
from itertools import pairwise


def format_number(value: float, digits: int = 4) -> str:
    """Format to `digits` significant digits, with an exponent only at extreme magnitudes."""
    if value == 0 or not math.isfinite(value):
        return f"{value + 0.0:g}"
    scientific = f"{value:.{digits - 1}e}"
    exponent = int(scientific.partition("e")[2])
    if -4 <= exponent < max(digits, 7):
        return f"{value:.{max(digits - 1 - exponent, 0)}f}"
    return scientific


def format_numbers(values: Iterable[float], digits: int = 4) -> list[str]:
    """Format like `format_number`, with more digits if `values` share their leading digits."""
    values = list(values)
    finite = sorted(value for value in values if math.isfinite(value))
    max_magnitude = max(map(abs, finite), default=0.0)
    if any(upper - lower > 1e-13 * max_magnitude for lower, upper in pairwise(finite)):
        n_shared_digits = math.floor(math.log10(max_magnitude / (finite[-1] - finite[0])))
        digits = min(digits + max(n_shared_digits - 1, 0), 15)
    return [format_number(value, digits) for value in values]


def format_probability(value: float, decimals: int = 3) -> str:
    """Format to `decimals` places, or to two significant digits if that could round to 0."""
    return format_number(value, 2) if 0 < abs(value) < 10**-decimals else f"{value:z.{decimals}f}"


def format_pvalue(value: float) -> str:
    """Format to three decimal places, or as ``<0.001``."""
    return "<0.001" if value < 0.001 else f"{value:.3f}"


def typeset_numbers(text: str) -> str:
    """Replace "inf" and hyphens in formatted numbers by the infinity and minus signs."""
    return text.replace("inf", "\N{INFINITY}").replace("-", "\N{MINUS SIGN}")


def format_interval(
    lower: float, upper: float, formatter: Callable[[float], str] | None = None
) -> str:
    """Format as ``[lower, upper]``, using `formatter` or by default `format_numbers`."""
    bounds = map(formatter, (lower, upper)) if formatter else format_numbers((lower, upper))
    return f"[{', '.join(bounds)}]"


def format_interval_title(alpha: float) -> str:
    """Return the header of a column of confidence intervals, such as "95% CI"."""
    return f"{100 * (1 - alpha):.4g}% CI"
