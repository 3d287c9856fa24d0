"""Differences between measures of one model, or of two."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import ClassVar, NamedTuple, Self, override

import numpy as np

from rocformula._core.batches import split_batches, track_progress
from rocformula._core.design.sample import DesignRows
from rocformula._core.distributions.conditional import Conditional
from rocformula._core.inference.discordance import SubjectSteps
from rocformula._core.inference.engine import Inference, Measure, compute_cluster_df
from rocformula._core.inference.hypothesis_tests import (
    NO_DIFFERENCE,
    ZERO_TOLERANCE,
    ComparisonSide,
    DifferenceTest,
    Hypothesis,
    compare_estimates,
    compute_asymmetric_errors,
    compute_difference_test,
    floor_separated_std_err,
)
from rocformula._core.inference.influence import Influence
from rocformula._core.inference.intervals import Estimate
from rocformula._core.inference.model import MarkerModel, get_conditionals, get_effective_sizes
from rocformula._core.typing import Bools, Floats, Ints

_MAX_BATCH_CELLS = 300_000
_MAX_BATCH_COLUMNS = 200
_SHAPE_LEVELS = np.array([0.5, 0.1, 0.9])
_TOLERANCE = 1e-9


class Comparable(Measure):
    """A measure whose differences can be tested."""

    #: Whether the interval of a difference follows the skewness of its sides' intervals.
    has_asymmetric_errors: ClassVar[bool] = False
    #: The bound on the absolute value of a difference, to which its limits are clipped.
    max_difference: ClassVar[float] = 1.0

    @abstractmethod
    def linearize(self, model: MarkerModel) -> tuple[Floats, Influence]:
        """Return the estimates, and the first-order error of each in flattened order."""

    def select_columns(self, columns: slice) -> Self:
        """Return the same measure in some of its columns."""
        return self

    def compute_comparison_df(self, model: MarkerModel) -> float:
        """Return the degrees of freedom of a difference, finite if it depends on few subjects."""
        return np.inf

    def compute_continuity_variance(self, model: MarkerModel) -> float:
        """Return the variance that a difference's interval adds for unobserved outcomes."""
        return 0.0

    def compute_subject_steps(self, model: MarkerModel) -> SubjectSteps:
        """Return how coarsely one subject can differ between two markers; by default not at all."""
        return SubjectSteps(0.0, min(get_effective_sizes(model)))

    def get_comparison_side(
        self, inference: Inference, alpha: float, linearized: Sequence[Floats] | None
    ) -> ComparisonSide:
        """Return one side of a comparison, from any ``linearized`` estimates and their errors."""
        model = inference.model
        estimate, std_err = linearized or _linearize_jointly([Estimand(inference, self)])
        if inference.replicates:
            std_err = self.estimate(inference, alpha).std_err
        measure_df = self.compute_comparison_df(model)
        max_df = min(model.sample.design.max_df, compute_cluster_df(model))
        df = measure_df if np.isfinite(measure_df) else model.sample.unit_weights.sizes.sum() - 1
        return ComparisonSide(
            estimate,
            std_err,
            partial(_estimate_rows, inference, self, alpha),
            df=min(df, max_df),
            paired_df=min(measure_df, max_df),
            continuity_variance=self.compute_continuity_variance(model),
            max_difference=self.max_difference,
            steps=self.compute_subject_steps(model),
        )


@dataclass(frozen=True)
class RepeatedMeasure(Comparable):
    """An averaged measure, repeated for each row of ``at``."""

    measure: Comparable

    @property
    @override
    def n_columns(self) -> int:
        return self.measure.n_columns

    @override
    def compute_value(self, model: MarkerModel) -> Floats:
        return self.measure.compute_value(model).repeat(len(self.at), axis=0)

    @override
    def compute_interval(self, model: MarkerModel, z: Floats) -> Estimate:
        return self.measure.compute_interval(model, z)[np.zeros(len(self.at), dtype=np.intp)]

    @override
    def linearize(self, model: MarkerModel) -> tuple[Floats, Influence]:
        value, influence = self.measure.linearize(model)
        copies = np.tile(np.eye(self.n_columns), (len(self.at), 1))
        return value.repeat(len(self.at), axis=0), influence.combine_estimates(copies)

    @override
    def select_columns(self, columns: slice) -> Self:
        return replace(self, measure=self.measure.select_columns(columns))

    @override
    def compute_comparison_df(self, model: MarkerModel) -> float:
        return self.measure.compute_comparison_df(model)

    @override
    def compute_interval_df(self, model: MarkerModel) -> Floats | float:
        return self.measure.compute_interval_df(model)

    @override
    def compute_subject_steps(self, model: MarkerModel) -> SubjectSteps:
        return self.measure.compute_subject_steps(model)


class Estimand(NamedTuple):
    """A measure, with the inference that estimates it."""

    inference: Inference
    measure: Comparable


class ComparedEstimates(NamedTuple):
    """Two estimates and their difference. ``is_identical`` means that they cannot differ."""

    first: Floats
    second: Floats
    difference: DifferenceTest
    is_identical: bool = False


def compare_estimands(
    first: Estimand, second: Estimand, is_paired: bool, alpha: float, hypothesis: Hypothesis
) -> ComparedEstimates:
    """Test the difference between two models; if paired, they have the same units in order."""
    first_moments = second_moments = correlation = None
    if is_paired:
        *moments, correlation = _linearize_jointly([first, second])
        first_moments, second_moments = moments[:2], moments[2:]
    first_side = first.measure.get_comparison_side(first.inference, alpha, first_moments)
    second_side = second.measure.get_comparison_side(second.inference, alpha, second_moments)
    is_identical = bool(
        is_paired
        and np.abs(first_side.estimate - second_side.estimate).max() <= ZERO_TOLERANCE
        and has_identical_ranks(first.inference.model, second.inference.model)
    )
    difference = compare_estimates(
        first_side, second_side, correlation, alpha, is_identical, hypothesis
    )
    return ComparedEstimates(first_side.estimate, second_side.estimate, difference, is_identical)


def _linearize_jointly(estimands: Sequence[Estimand]) -> list[Floats]:
    """Return each estimand's estimates and standard errors, then the correlation of a pair."""
    inferences = [estimand.inference for estimand in estimands]

    def linearize_columns(*measures: Comparable) -> list[Floats]:
        splits = (
            inference.split_rows(measure, is_dense=True)
            for inference, measure in zip(inferences, measures)
        )
        batches = []
        for rows in max(splits, key=len):
            arrays, influences = [], []
            for inference, measure in zip(inferences, measures):
                value, influence = measure.select_rows(rows).linearize(inference.model)
                arrays += [value, influence.std_err.reshape(value.shape)]
                influences.append(influence)
            if len(influences) == 2:
                arrays.append(influences[0].compute_correlation(influences[1]).reshape(value.shape))
            batches.append(arrays)
        return list(map(np.concatenate, zip(*batches)))

    n_rows = max(len(inference.model.sample) for inference in inferences)
    return _map_columns(linearize_columns, [estimand.measure for estimand in estimands], n_rows)


def _map_columns(
    function: Callable[..., Sequence[Floats]], measures: Sequence[Comparable], n_rows: int
) -> list[Floats]:
    """Apply ``function`` to batches of columns, since each column has an effect for every row."""
    batches = split_batches(
        measures[0].n_columns, min(_MAX_BATCH_CELLS // n_rows, _MAX_BATCH_COLUMNS)
    )
    results = [
        function(*(measure.select_columns(columns) for measure in measures))
        for columns in track_progress(batches, "Comparing")
    ]
    return list(map(np.hstack, zip(*results, strict=True)))


def _estimate_rows(inference: Inference, measure: Comparable, alpha: float, rows: Ints) -> Estimate:
    return measure.select_rows(rows % len(measure.at)).estimate(inference, alpha)


def compute_contrast(
    inference: Inference,
    first: Comparable,
    second: Comparable,
    alpha: float,
    df: float | Floats,
    equivalent_statistic: Floats | None = None,
    hypothesis: Hypothesis = NO_DIFFERENCE,
) -> DifferenceTest:
    """Test the differences within a model. ``second`` may have one row.

    ``df`` and ``equivalent_statistic`` are as in `compute_difference_test`.
    """
    model = inference.model
    if inference.replicates and not inference.needs_analytic_floor:
        difference, std_err = _resample_contrast(inference, first, second)
    else:
        linearize = partial(_linearize_contrast, inference)
        difference, std_err = _map_columns(linearize, (first, second), len(model.sample))
    intervals = [partial(_estimate_rows, inference, measure, alpha) for measure in (first, second)]
    floored = floor_separated_std_err(std_err, intervals, alpha)
    if (floored > std_err).any():
        is_identical = has_identical_curves(model, first.at, second.at)
        std_err = np.where(is_identical[:, None], std_err, floored)
    asymmetric_errors = None
    if first.has_asymmetric_errors:
        asymmetric_errors = compute_asymmetric_errors(
            std_err, first.estimate(inference, alpha), second.estimate(inference, alpha), alpha
        )
    return compute_difference_test(
        difference,
        std_err,
        alpha,
        np.minimum(df, compute_cluster_df(model)),
        asymmetric_errors,
        equivalent_statistic,
        hypothesis=hypothesis,
    )


def _linearize_contrast(
    inference: Inference, first: Comparable, second: Comparable
) -> list[Floats]:
    """Return the differences, and their standard errors by the delta method."""
    model = inference.model
    reference = second.linearize(model) if len(second.at) == 1 else None
    batches = []
    for rows in inference.split_rows(first, is_dense=True):
        value, influence = first.select_rows(rows).linearize(model)
        second_value, second_influence = reference or second.select_rows(rows).linearize(model)
        std_err = (influence - second_influence).std_err
        batches.append([value - second_value, std_err.reshape(value.shape)])
    return list(map(np.concatenate, zip(*batches)))


def _resample_contrast(inference: Inference, first: Comparable, second: Comparable) -> list[Floats]:
    """Return the differences, and their standard errors by the bootstrap."""
    assert inference.replicates is not None
    batches = []
    for rows in inference.split_rows(first, is_dense=False):
        reference = second if len(second.at) == 1 else second.select_rows(rows)
        subtract = partial(_subtract_measures, first.select_rows(rows), reference)
        resampled = inference.replicates.compute_values(subtract, inference.model)
        batches.append([subtract(inference.model), resampled.std(axis=0, ddof=1)])
    return list(map(np.concatenate, zip(*batches)))


def _subtract_measures(first: Measure, second: Measure, model: MarkerModel) -> Floats:
    return first.compute_value(model) - second.compute_value(model)


def has_identical_ranks(first: MarkerModel, second: MarkerModel) -> bool:
    """Return whether two models of the same subjects give each the same rank within its class."""
    if (
        first.classes != second.classes
        or bool(first.sample.exog.size) != bool(second.sample.exog.size)
        or not np.array_equal(first.sample.class_codes, second.sample.class_codes)
    ):
        return False
    return all(
        np.allclose(
            _compute_class_ranks(first, position),
            _compute_class_ranks(second, position),
            rtol=0,
            atol=_TOLERANCE,
        )
        for position in range(len(first.classes))
    )


def _compute_class_ranks(model: MarkerModel, position: int) -> Floats:
    sample = model.sample
    code = model.classes[position]
    marker = model.sign * sample.marker[sample.class_indices[code], None]
    # With covariates, a subject's design rows are known for its class only.
    positions = [position] if sample.exog.size else range(len(model.classes))
    rows = sample.get_class_design_rows(code)
    return np.array([model.get_conditional(other, rows).sf(marker) for other in positions])


def has_identical_curves(model: MarkerModel, first: DesignRows, second: DesignRows) -> Bools:
    """Return whether each pair of rows has equal covariates, or shifts all classes equally."""
    is_equal = (first.columns == second.columns).all(axis=1)
    if is_equal.all() or model.get_conditional(0, first).is_discrete:
        return is_equal
    first_shape, second_shape = (
        _standardize_quantiles(get_conditionals(model, at)) for at in (first, second)
    )
    is_close = np.isclose(first_shape, second_shape, rtol=_TOLERANCE, atol=_TOLERANCE)
    return is_equal | is_close.all(axis=1)


def _standardize_quantiles(markers: Sequence[Conditional]) -> Floats:
    """Return some quantiles of the classes, standardized by the controls' median and scale."""
    quantiles = np.hstack([marker.isf(_SHAPE_LEVELS) for marker in markers])
    return (quantiles - quantiles[:, :1]) / markers[0].robust_std
