"""Rubin's rules for estimates from m imputed data sets, which are on the first axis."""

from collections.abc import Callable
from typing import Literal, NamedTuple

import numpy as np
from scipy import special

from rocformula._core.inference.hypothesis_tests import ZERO_TOLERANCE, Hypothesis
from rocformula._core.inference.intervals import Estimate
from rocformula._core.typing import Floats

type Scale = Literal["logit", "log", "identity"]


class _Link(NamedTuple):
    """A transformation, its inverse, and the inverse's derivative as a function of its value."""

    transform: Callable[[Floats], Floats]
    invert: Callable[[Floats], Floats]
    compute_slope: Callable[[Floats], Floats]


_LINKS: dict[Scale, _Link] = {
    "logit": _Link(special.logit, special.expit, lambda value: value * (1 - value)),
    "log": _Link(np.log, np.exp, np.positive),
    "identity": _Link(np.positive, np.positive, np.ones_like),
}


class PooledEstimates(NamedTuple):
    """Pooled estimates, their degrees of freedom, their fraction of missing information and tests.

    The tests are NaN if there is no hypothesis.
    """

    estimate: Floats
    std_err: Floats
    ci_lower: Floats
    ci_upper: Floats
    statistic: Floats
    pvalue: Floats
    df: Floats
    missing_information: Floats


@np.errstate(divide="ignore", invalid="ignore", over="ignore")
def pool_estimates(
    imputed: Estimate,
    scale: Scale,
    alpha: float,
    hypothesis: Hypothesis | None = None,
    complete_df: float | None = None,
) -> PooledEstimates:
    """Pool on ``scale``. The intervals of ``imputed`` have the level ``alpha``, or are NaN.

    By default ``complete_df`` is that of the intervals. Some are wider than their standard error
    implies, as with separated classes, and the pooled interval keeps that width.
    """
    link = _LINKS[scale]
    alternative, null = hypothesis or Hypothesis(margin=np.nan)
    tail = alpha / 2 if alternative == "two-sided" else alpha
    values = link.transform(imputed.estimate)
    std_err = imputed.std_err / link.compute_slope(imputed.estimate)
    below = values - link.transform(imputed.ci_lower)
    above = link.transform(imputed.ci_upper) - values
    below, above = {"larger": (below, below), "smaller": (above, above)}.get(
        alternative, (below, above)
    )
    is_symmetric = np.isclose(below, above, rtol=1e-6, atol=0) & (std_err > ZERO_TOLERANCE)
    df: Floats | float = complete_df or _infer_df(np.where(is_symmetric, below / std_err, 0), tail)
    if hypothesis:  # a wider standard error, not a wider limit, keeps the test in agreement
        margins = np.nan_to_num(np.fmax(below, above), posinf=0) * ~is_symmetric
        std_err = np.maximum(std_err, margins / -special.stdtrit(df, tail))
    mean, total_std_err, pooled_df, missing_information = _apply_rubins_rules(values, std_err, df)

    margin = -special.stdtrit(pooled_df, tail) * total_std_err
    estimate = link.invert(mean)
    lower = link.invert(mean - margin)
    upper = link.invert(mean + margin)
    if not hypothesis:
        lower = np.minimum(lower, np.fmin(lower, imputed.ci_lower.mean(axis=0)))
        upper = np.maximum(upper, np.fmax(upper, imputed.ci_upper.mean(axis=0)))
    excess = mean - link.transform(np.asarray(null))
    statistic = excess * (abs(excess) > ZERO_TOLERANCE) / np.maximum(total_std_err, ZERO_TOLERANCE)
    oriented = {"two-sided": np.abs(statistic), "larger": statistic, "smaller": -statistic}
    pooled = PooledEstimates(
        estimate,
        total_std_err * link.compute_slope(estimate),
        imputed.ci_lower.min(axis=0) if alternative == "smaller" else lower,
        imputed.ci_upper.max(axis=0) if alternative == "larger" else upper,
        statistic,
        special.stdtr(pooled_df, -oriented[alternative]) * alpha / tail,
        pooled_df,
        missing_information,
    )
    if (is_on_boundary := np.isinf(values).any(axis=0)).any():
        return PooledEstimates(*np.where(is_on_boundary, _pool_limits(imputed, tail, null), pooled))
    return pooled


def _apply_rubins_rules(
    values: Floats, std_err: Floats, complete_df: Floats | float
) -> tuple[Floats, Floats, Floats, Floats]:
    """Return the mean, its error, Barnard and Rubin's df and the missing information."""
    count = len(values)
    between = (1 + 1 / count) * values.var(axis=0, ddof=1)
    total = np.mean(std_err**2, axis=0) + between
    proportion = np.where(total <= ZERO_TOLERANCE**2, 0, between / total)
    observed_df = (1 - 2 / (complete_df + 3)) * complete_df * np.maximum(1 - proportion, 1e-12)
    df = np.maximum(1 / (proportion**2 / (count - 1) + 1 / observed_df), 1)
    return values.mean(axis=0), np.sqrt(total), df, proportion + 2 * (1 - proportion) / (df + 3)


def _infer_df(critical_values: Floats, tail: float) -> Floats:
    """Return the df at which t has the median of ``critical_values``; infinity if it is below z."""
    critical = np.median(critical_values, axis=0)
    is_student = np.isfinite(critical) & (critical > -special.ndtri(tail) + 1e-6)
    df = special.stdtridf(1 - tail, np.where(is_student, critical, 10))
    return np.where(is_student, np.maximum(df, 1), np.inf)


def _pool_limits(imputed: Estimate, tail: float, null: float) -> PooledEstimates:
    """Pool estimates on a boundary, by adding the imputations' variance to the margins.

    The limits stay within the outermost ones, which are inside the parameter's range.
    """
    count = len(imputed.estimate)
    mean, std_err, df, information = _apply_rubins_rules(imputed.estimate, imputed.std_err, np.inf)
    between = (1 + 1 / count) * imputed.estimate.var(axis=0, ddof=1)
    margin = -special.stdtrit(count - 1, tail) * np.sqrt(between)
    below = np.hypot(mean - imputed.ci_lower.mean(axis=0), margin)
    above = np.hypot(imputed.ci_upper.mean(axis=0) - mean, margin)
    lower = np.fmax(mean - below, imputed.ci_lower.min(axis=0))
    upper = np.fmin(mean + above, imputed.ci_upper.max(axis=0))
    z = -special.ndtri(tail) * (mean - null) / np.where(mean > null, mean - lower, upper - mean)
    return PooledEstimates(
        mean, std_err, lower, upper, z, 2 * special.ndtr(-abs(z)), df, information
    )
