"""Wald tests, and tests of differences between estimates."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from rocformula._core.inference.discordance import SubjectSteps
from rocformula._core.inference.intervals import Estimate, compute_critical_value, compute_welch_df
from rocformula._core.linalg import compute_varying_axes
from rocformula._core.typing import Floats, Ints

#: Differences and standard errors up to this size are rounding error.
ZERO_TOLERANCE = 1e-10
_RANK_TOLERANCE = 1e-10
_MAX_STATISTIC_RATIO = 1.5  # between an equivalent test's statistic and Wald's
_MAX_TYPE_I_ERROR = 0.065  # of a chi-squared test at the 5% level

#: Computes the intervals of some rows of estimates lazily, since few comparisons need them.
type IntervalFunction = Callable[[Ints], Estimate]


class ChiSquaredTest(NamedTuple):
    """A chi-squared statistic and its degrees of freedom: 0 if there is nothing to test."""

    statistic: float
    df: int

    def compute_pvalue(self, df_denom: float = np.inf) -> float:
        """Return the p-value, from the F distribution if ``df_denom`` is finite."""
        if np.isinf(df_denom):
            return float(special.chdtrc(self.df, self.statistic))
        return float(special.fdtrc(self.df, df_denom, self.statistic / self.df))


def compute_wald_test(effect: Floats, covariance: Floats) -> ChiSquaredTest:
    """Test that ``effect`` is zero. The result is invariant to the units of its entries."""
    standardized = compute_varying_axes(covariance, _RANK_TOLERANCE) @ effect
    return ChiSquaredTest(float(standardized @ standardized), len(standardized))


class Hypothesis(NamedTuple):
    """The null value ``margin``, and the alternative: "larger", "smaller" or "two-sided"."""

    alternative: str = "two-sided"
    margin: float = 0.0


NO_DIFFERENCE = Hypothesis()


@dataclass(frozen=True)
class DifferenceTest(Estimate):
    """Differences with their intervals and their tests."""

    statistic: Floats
    pvalue: Floats


@dataclass(frozen=True)
class ComparisonSide:
    """The estimates on one side of a comparison.

    Attributes
    ----------
    df, paired_df : float
        The degrees of freedom against an independent sample, and against the same subjects.
    continuity_variance : float
        A variance that only the interval adds, for outcomes that are absent from the sample.
    n_candidates : int
        The number of estimates among which this one was selected as the largest.
    offset : ndarray or float
        The part of ``estimate`` that its influence does not describe. Pairing cannot cancel it.
    steps : SubjectSteps or None
        How coarsely one subject can differ between the sides.
    """

    estimate: Floats
    std_err: Floats
    compute_intervals: IntervalFunction
    df: float
    paired_df: float = np.inf
    continuity_variance: float = 0.0
    n_candidates: int = 1
    offset: Floats | float = 0.0
    max_difference: float = 1.0
    steps: SubjectSteps | None = None


def compare_estimates(
    first: ComparisonSide,
    second: ComparisonSide,
    correlation: Floats | None,
    alpha: float,
    is_identical: bool = False,
    hypothesis: Hypothesis = NO_DIFFERENCE,
) -> DifferenceTest:
    """Return DeLong's test: paired if ``correlation`` is given, and otherwise with Welch's df.

    If ``is_identical``, the sides have equal ranks, so their difference has no sampling error.
    """
    steps = None
    if first.steps and second.steps:
        step = np.minimum(first.steps.step, second.steps.step)
        steps = SubjectSteps(step, min(first.steps.size, second.steps.size))
    if is_identical:
        zeros = np.zeros_like(first.estimate)
        test = compute_difference_test(zeros, zeros, alpha, np.inf, hypothesis=hypothesis)
        return allow_for_discordance(test, steps, alpha, hypothesis)
    variance = compute_difference_variance(
        first.std_err, second.std_err, 0.0 if correlation is None else correlation
    )
    if correlation is not None:
        variance += (first.offset - second.offset) ** 2
    interval_functions = first.compute_intervals, second.compute_intervals
    std_err = floor_separated_std_err(np.sqrt(variance), interval_functions, alpha)
    df: Any = min(first.paired_df, second.paired_df)
    if correlation is None:
        side_df = first.df, second.df
        side_std_errs = np.stack([first.std_err, second.std_err], axis=-1)
        proportions = (side_std_errs / np.maximum(std_err, ZERO_TOLERANCE)[..., None]) ** 2
        df = np.clip(compute_welch_df(proportions, side_df), min(side_df), sum(side_df))
    difference = first.estimate - second.estimate
    limit_std_errs = wald_statistic = None
    if continuity_variance := first.continuity_variance + second.continuity_variance:
        corrected_std_err = np.sqrt(std_err**2 + continuity_variance)
        limit_std_errs = corrected_std_err, corrected_std_err
        wald_statistic = np.abs(difference) / np.maximum(std_err, ZERO_TOLERANCE)
    family_size = first.n_candidates + second.n_candidates - 1
    test = compute_difference_test(
        difference,
        std_err,
        alpha,
        df,
        limit_std_errs,
        wald_statistic,
        family_size,
        hypothesis,
        first.max_difference,
    )
    return allow_for_discordance(test, steps, alpha, hypothesis, correlation is not None)


def allow_for_discordance(
    test: DifferenceTest,
    steps: SubjectSteps | None,
    alpha: float,
    hypothesis: Hypothesis,
    is_paired: bool = True,
) -> DifferenceTest:
    """Widen a Wald test whose variance depends on few discordant subjects, or on none.

    The result has the largest p-value and the outer limits of Wald's test and of the tests of
    `SubjectSteps`, so that its p-value and its interval still agree.
    """
    alternative, margin = hypothesis
    if steps is None or not (steps.step or margin):
        return test
    if margin:
        steps = steps.floor_step(test.std_err <= ZERO_TOLERANCE)
    n_sides = 2 if alternative == "two-sided" else 1
    excess = test.estimate - margin
    tail = steps.compute_unobserved_pvalue(excess)
    lower_margin = upper_margin = steps.compute_unobserved_margin(alpha / n_sides)
    if margin and is_paired:
        counts = steps.infer_discordant_rates(test.estimate, test.std_err)
        tail = np.maximum(tail, counts.compute_score_pvalue(margin))
        score_margins = counts.compute_score_margins(alpha / n_sides)
        lower_margin, upper_margin = np.maximum(score_margins, lower_margin)
    is_tested_side = {"larger": excess > 0, "smaller": excess < 0}.get(alternative, True)
    min_pvalue = np.where(is_tested_side, np.minimum(n_sides * tail, 1), 0)
    lower = np.maximum(test.estimate - lower_margin, -1)
    upper = np.minimum(test.estimate + upper_margin, 1)
    max_statistic = -special.ndtri(np.clip(min_pvalue / n_sides, 1e-300, 0.5))
    return DifferenceTest(
        test.estimate,
        test.std_err,
        np.minimum(test.ci_lower, lower),
        np.maximum(test.ci_upper, upper),
        np.where(min_pvalue > test.pvalue, np.sign(excess) * max_statistic, test.statistic),
        np.maximum(test.pvalue, min_pvalue),
    )


def compute_difference_variance(
    first_std_err: Floats, second_std_err: Floats, correlation: Floats | float
) -> Floats:
    """Return the variance of a difference, in a form that is exactly 0 for identical sides."""
    cross_term = 2 * (1 - correlation) * first_std_err * second_std_err
    return (first_std_err - second_std_err) ** 2 + cross_term


def floor_separated_std_err(
    std_err: Floats, interval_functions: Iterable[IntervalFunction], alpha: float
) -> Floats:
    """Replace a zero ``std_err``, as with separated classes, using both sides' interval widths."""
    rows = np.unique((std_err <= ZERO_TOLERANCE).nonzero()[0])
    if not rows.size:
        return std_err
    intervals = (compute_intervals(rows) for compute_intervals in interval_functions)
    first_width, second_width = (
        (interval.ci_upper - interval.ci_lower) * (interval.std_err <= ZERO_TOLERANCE)
        for interval in intervals
    )
    implied_std_err = np.zeros_like(std_err)
    implied_std_err[rows] = np.hypot(first_width, second_width) / compute_critical_value(alpha)
    return np.where(std_err > ZERO_TOLERANCE, std_err, implied_std_err)


def compute_asymmetric_errors(
    std_err: Floats, first: Estimate, second: Estimate, alpha: float
) -> tuple[Floats, Floats]:
    """Return the standard errors for a difference's lower and upper limit.

    Each is ``std_err``, inflated up to twofold where the sides' intervals are wider than Wald's.
    """
    wald_margin = np.maximum(
        compute_critical_value(alpha) * np.hypot(first.std_err, second.std_err), ZERO_TOLERANCE
    )
    lower_margin = np.hypot(first.estimate - first.ci_lower, second.ci_upper - second.estimate)
    upper_margin = np.hypot(first.ci_upper - first.estimate, second.estimate - second.ci_lower)
    return (
        std_err * np.clip(lower_margin / wald_margin, 1, 2),
        std_err * np.clip(upper_margin / wald_margin, 1, 2),
    )


def compute_difference_test(
    difference: Floats,
    std_err: Floats,
    alpha: float,
    df: Any,
    limit_std_errs: tuple[Floats, Floats] | None = None,
    equivalent_statistic: Floats | None = None,
    family_size: int = 1,
    hypothesis: Hypothesis = NO_DIFFERENCE,
    max_difference: float = 1.0,
) -> DifferenceTest:
    """Return Wald's interval and test, with any ``limit_std_errs`` for the lower and upper limit.

    Both have Bonferroni's correction for ``family_size`` comparisons. A one-sided test has a
    one-sided interval, so that the two agree.

    If the standard error grows with the estimate, Wald's test is conservative. So the |t| of an
    equivalent test replaces Wald's, within `_MAX_STATISTIC_RATIO`, and the limit on the side of
    zero is shifted to agree with it.
    """
    difference = np.where(np.abs(difference) <= ZERO_TOLERANCE, 0.0, difference)
    std_err = np.where(np.abs(std_err) <= ZERO_TOLERANCE, 0.0, std_err)
    alternative, margin = hypothesis
    lower_std_err, upper_std_err = limit_std_errs or (std_err, std_err)
    n_sides = 2 if alternative == "two-sided" else 1
    critical = compute_critical_value(alpha, df, family_size * n_sides / 2)
    lower = difference - critical * lower_std_err
    upper = difference + critical * upper_std_err
    excess = difference - margin
    test_std_err = np.maximum(np.where(excess > 0, lower_std_err, upper_std_err), ZERO_TOLERANCE)
    statistic = wald = excess * (np.abs(excess) > ZERO_TOLERANCE) / test_std_err
    if equivalent_statistic is not None and not margin:
        magnitude = np.clip(
            equivalent_statistic,
            np.abs(wald) / _MAX_STATISTIC_RATIO,
            np.abs(wald) * _MAX_STATISTIC_RATIO,
        )
        statistic = np.sign(wald) * magnitude
        damping = (critical / np.maximum(magnitude, critical)) ** 2
        shift = (statistic - wald) * test_std_err * damping
        lower = lower + shift * (wald > 0)
        upper = upper + shift * (wald < 0)
    oriented = {"two-sided": np.abs(statistic), "larger": statistic, "smaller": -statistic}
    pvalue = np.minimum(n_sides * family_size * special.stdtr(df, -oriented[alternative]), 1)
    lower = np.where(alternative == "smaller", -max_difference, np.maximum(lower, -max_difference))
    upper = np.where(alternative == "larger", max_difference, np.minimum(upper, max_difference))
    return DifferenceTest(difference, std_err, lower, upper, statistic, pvalue)


def compute_equality_test(differences: Floats, std_err: Floats) -> ChiSquaredTest:
    """Test that k estimates are equal, from all pairs' differences in ``np.triu_indices`` order.

    The variances of a - b, a - c and b - c give the covariance of the first two, so this is the
    joint test of DeLong, DeLong and Clarke-Pearson.
    """
    n_estimates = round((1 + np.sqrt(1 + 8 * len(differences))) / 2)
    variances = np.zeros((n_estimates, n_estimates))
    variances[np.triu_indices(n_estimates, 1)] = std_err**2
    first_variances = variances[0, 1:]
    other_variances = (variances + variances.T)[1:, 1:]
    covariance = (first_variances + first_variances[:, None] - other_variances) / 2
    return compute_wald_test(differences[: n_estimates - 1], covariance)


def compute_equality_pvalue(test: ChiSquaredTest, df: float) -> float:
    """Return the chi-squared p-value, or Hotelling's if the covariance has too few ``df``.

    They are too few if Hotelling's F implies that the chi-squared test exceeds `_MAX_TYPE_I_ERROR`.
    """
    if not test.df:
        return 1.0
    if np.isinf(df):
        return test.compute_pvalue()
    df_denom = max(df - test.df + 1, 1)

    def compute_hotelling_pvalue(statistic: float) -> float:
        return ChiSquaredTest(statistic * df_denom / df, test.df).compute_pvalue(df_denom)

    is_liberal = compute_hotelling_pvalue(special.chdtri(test.df, 0.05)) > _MAX_TYPE_I_ERROR
    return compute_hotelling_pvalue(test.statistic) if is_liberal else test.compute_pvalue()
