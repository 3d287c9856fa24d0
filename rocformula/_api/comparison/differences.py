"""The difference in accuracy between any two results."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol, Self, runtime_checkable

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from rocformula._api.accuracy.curves import FULL_AREA, AreaRange, select_area, select_points
from rocformula._api.accuracy.evaluation import orient_cutoffs
from rocformula._api.accuracy.fit import INDEX_TITLES, CurveEstimand, MarkerFit
from rocformula._api.accuracy.indices import OVERALL_INDICES, build_index_frame, get_index_names
from rocformula._api.comparison.pairing import find_shared_rows
from rocformula._core.combination.cross_validation import FoldResults
from rocformula._core.design.sample import DesignRows
from rocformula._core.inference.comparison import (
    ComparedEstimates,
    Estimand,
    RepeatedMeasure,
    compare_estimands,
)
from rocformula._core.inference.discordance import SubjectSteps
from rocformula._core.inference.hypothesis_tests import (
    NO_DIFFERENCE,
    ZERO_TOLERANCE,
    DifferenceTest,
    Hypothesis,
    allow_for_discordance,
    compute_difference_test,
)
from rocformula._core.inference.intervals import check_alpha
from rocformula._core.measures.rates import SensitivityAtCutoff
from rocformula._core.typing import Floats, Ints
from rocformula._data import messages
from rocformula._data.dataset import Dataset
from rocformula._data.grid import build_covariate_grid
from rocformula._data.missing import normalize_missing
from rocformula._data.validation import (
    check_unused,
    validate_choice,
    validate_flag,
    validate_hypothesis,
    validate_rates,
)
from rocformula._output.notes import NO_VARIATION, RARE_LEVEL, Notes
from rocformula._output.tables import build_result_frame, check_result_size


class Comparand(Protocol):
    """What a result offers to a comparison: a `MarkerFit`, or the means to make one."""

    @property
    def data(self) -> Dataset[Any]:
        """The rows of the result."""

    def select_subjects(self, indices: Ints) -> Self:
        """Return the same analysis of some of ``data.subjects``, in this order."""

    def get_marker_fit(self) -> MarkerFit:
        """Return the fit whose accuracy is to be reported."""


@runtime_checkable
class Refittable(Protocol):
    """A `Comparand` whose accuracy is found by cross-validation."""

    def validate_on_common_folds(self, other: Any) -> tuple[MarkerFit, MarkerFit]:
        """Validate this and another on the same folds of rows that are already aligned."""


@runtime_checkable
class IndexedFit(Protocol):
    """A `MarkerFit` of a score, which is compared in all its indices at once.

    Attributes
    ----------
    shared_folds : FoldResults or None
        Set by `Refittable.validate_on_common_folds`.
    has_fold_orders : bool
        Whether each fold ordered the classes for itself.
    criterion_area : AreaRange or None
        The partial area that the score was fitted to maximize.
    """

    shared_folds: FoldResults | None
    has_fold_orders: bool
    criterion_area: AreaRange | None

    def select_all_indices(self) -> Estimand:
        """Return the measure of HUM, P_A, P_M and the adjacent AUCs."""


@runtime_checkable
class ProbabilityFit(Protocol):
    """A `MarkerFit` of predicted probabilities, which has measures beyond those of its ranks."""

    def compare_predictions(
        self, other: Any, request: ComparisonRequest, notes: Notes
    ) -> pd.DataFrame:
        """Tabulate the differences in the metrics, or in net benefit at ``request.thresholds``."""


def get_comparand(result: Any) -> Comparand:
    """Return what a public result offers to a comparison."""
    if not hasattr(type(result), "__comparand__"):
        raise TypeError(
            "compare takes two results of fit(), validate() or accuracy(), or a dict of them, not "
            f"a {type(result).__name__}."
        )
    return result.__comparand__()


@dataclass(frozen=True)
class ComparisonRequest:
    """What to compare, and how to test it. ``index`` and ``hypothesis`` are None if not stated."""

    alpha: float
    paired: bool = True
    fpr: Floats | None = None
    area_range: AreaRange = FULL_AREA
    index: str | None = None
    cutoffs: Any = None
    inclusive: bool = True
    stated_hypothesis: Hypothesis | None = None
    thresholds: ArrayLike | None = None

    @classmethod
    def from_keywords(
        cls,
        *,
        alpha: float,
        alternative: str | None,
        margin: float,
        paired: bool = True,
        fpr: ArrayLike | None = None,
        fpr_range: Any = None,
        tpr_range: Any = None,
        measure: str | None = None,
        cutoffs: Any = None,
        inclusive: bool | None = None,
        thresholds: ArrayLike | None = None,
    ) -> Self:
        """Validate the keywords of ``compare`` or ``contrast``."""
        check_alpha(alpha)
        hypothesis = validate_hypothesis(
            "two-sided" if alternative is None else alternative, margin
        )
        ranges = {"fpr_range": fpr_range, "tpr_range": tpr_range}
        if thresholds is not None:
            others = {"fpr": fpr, "measure": measure, "cutoffs": cutoffs}
            check_unused("together with thresholds=", **others, **ranges)
        if cutoffs is None:
            check_unused("without cutoffs=", inclusive=inclusive)
        else:
            check_unused("together with cutoffs=", fpr=fpr, **ranges, measure=measure)
        if any(option is not None for option in (fpr, fpr_range, tpr_range)):
            check_unused("on a part of a curve", measure=measure)
        if fpr is not None:
            check_unused("together with fpr=", **ranges)
        return cls(
            alpha,
            validate_flag(paired, "paired"),
            None if fpr is None else validate_rates(fpr, "fpr"),
            AreaRange.from_keywords(fpr_range, tpr_range),
            measure,
            cutoffs,
            inclusive is None or validate_flag(inclusive, "inclusive"),
            hypothesis if alternative or margin else None,
            thresholds=thresholds,
        )

    @property
    def hypothesis(self) -> Hypothesis:
        """What the difference is tested against."""
        return self.stated_hypothesis or NO_DIFFERENCE

    @property
    def is_full_curve(self) -> bool:
        """Whether the area under the entire curve, or an index of several classes, is meant."""
        return self.fpr is None and self.area_range.bounds is None and self.cutoffs is None

    @property
    def overall_index(self) -> str:
        """What to compare of several classes."""
        return "hum" if self.index is None else validate_choice(self.index, "measure", INDEX_TITLES)

    @property
    def width(self) -> int:
        """The number of differences at each row of covariates."""
        return 1 if self.fpr is None else len(self.fpr)

    def get_columns(self) -> dict[str, Any]:
        """Return the columns that say which part of the curve is meant."""
        return self.area_range.get_columns() if self.fpr is None else {"fpr": self.fpr}

    def select_estimand(self, curves: CurveEstimand) -> Estimand:
        """Return the measure, with a row for each row of the curves' frame."""
        if not self.is_full_curve:
            curves.fit.check_binary()
        if self.fpr is None:
            inference, measure = select_area(curves, self.area_range)
        else:
            inference = curves.inference
            measure = select_points(curves, self.fpr)
        if measure.is_averaged:
            rows = DesignRows.create_empty(1, len(curves.grid.frame))
            return Estimand(inference, RepeatedMeasure(rows, measure))
        return Estimand(inference, measure)

    def compare(self, first: Estimand, second: Estimand) -> ComparedEstimates:
        """Test the difference between two estimands."""
        return compare_estimands(first, second, self.paired, self.alpha, self.hypothesis)

    def flag_difference(self, notes: Notes, test: DifferenceTest) -> Notes:
        """Add notes on intervals that are points, and on what the test shows."""
        min_margin = np.minimum(test.estimate - test.ci_lower, test.ci_upper - test.estimate)
        notes = notes.add(
            NO_VARIATION, (test.std_err <= ZERO_TOLERANCE) & (min_margin <= ZERO_TOLERANCE)
        )
        return notes.add(self.describe_hypothesis())

    def describe_hypothesis(self) -> str:
        """Return what a small p-value shows, unless it is just that there is a difference."""
        alternative, margin = self.hypothesis
        relation = {"two-sided": "is not", "larger": "is above", "smaller": "is below"}[alternative]
        is_default = self.hypothesis == NO_DIFFERENCE
        return "" if is_default else f"tests whether the difference {relation} {margin:g}"


def compare_results(
    first: Comparand,
    second: Comparand,
    at: Any,
    request: ComparisonRequest,
    allows_index_table: bool = True,
) -> pd.DataFrame:
    """Return the first's accuracy minus the second's.

    Two scores, compared as a whole, get a row for each index. Anything else gets a tidy table.
    """
    fits, was_refitted = _match_subjects(first, second, request.paired)
    _check_classes(fits, request)
    for fit in fits:
        fit.data.check_two_per_class("A comparison")
    n_paired = fits[0].data.subjects.sample.design.n_units
    subjects_note = f"paired on {n_paired:,} subjects" if request.paired else "independent samples"
    is_rank_measure = at is not None or not request.is_full_curve or request.index in INDEX_TITLES
    probability_fits = [fit for fit in fits if isinstance(fit, ProbabilityFit)]
    if len(probability_fits) == 2 and not is_rank_measure:
        return probability_fits[0].compare_predictions(fits[1], request, Notes().add(subjects_note))
    check_unused("unless both results are from validate_predictions", thresholds=request.thresholds)
    is_indexed = all(isinstance(fit, IndexedFit) for fit in fits)
    if allows_index_table and is_indexed and request.is_full_curve and at is None:
        table = _compare_indices(fits, request, subjects_note)
        return table.assign(n_paired=n_paired) if request.paired else table
    if was_refitted:
        subjects_note += " that the fits share; both were refitted to them"
    notes = Notes().add(subjects_note)
    if request.cutoffs is not None:
        return _compare_at_cutoffs(fits, at, request, notes)
    return _compare_curves(fits, at, request, notes)


def _match_subjects(
    first: Comparand, second: Comparand, paired: bool
) -> tuple[Sequence[MarkerFit], bool]:
    """Return the fits, of the same subjects if ``paired``, and whether that lost any."""
    if not paired:
        return (first.get_marker_fit(), second.get_marker_fit()), False
    for comparand in first, second:
        comparand.data.check_has_rows("A paired comparison")
    subjects = first.data.subjects, second.data.subjects
    _check_labels(*subjects)
    has_common_folds = isinstance(first, Refittable) and isinstance(second, Refittable)
    first_rows, second_rows = find_shared_rows(*subjects, by_row=has_common_folds)
    is_reduced = (len(first_rows), len(second_rows)) != tuple(len(data.sample) for data in subjects)
    first, second = first.select_subjects(first_rows), second.select_subjects(second_rows)
    if has_common_folds and isinstance(first, Refittable):
        return first.validate_on_common_folds(second), is_reduced
    return (first.get_marker_fit(), second.get_marker_fit()), is_reduced


def _check_labels(first: Dataset[Any], second: Dataset[Any]) -> None:
    """Two classes are controls and cases whatever their labels, but more need the same labels."""
    is_multiclass = first.labels.is_multiclass or second.labels.is_multiclass
    if is_multiclass and set(first.labels.levels) != set(second.labels.levels):
        raise ValueError(
            f"The categories differ: {messages.format_values(first.labels.levels)} against "
            f"{messages.format_values(second.labels.levels)}."
        )


def _check_classes(fits: Sequence[MarkerFit], request: ComparisonRequest) -> None:
    first, second = ([fit.data.labels.levels[code] for code in fit.classes] for fit in fits)
    if len(first) != len(second):
        raise ValueError(
            f"The categories differ: one fit has {len(first)} grades, and the other {len(second)}. "
            "Choose two with a regression's pair(), or with subset=."
        )
    if fits[0].is_multiclass:
        _check_labels(fits[0].data, fits[1].data)
    elif first == second[::-1] and not request.is_full_curve:
        raise ValueError(
            f"One result takes {first[1]!r} as the cases, and the other {second[1]!r}. Give both "
            "the same positive=, and set direction= where low values mean disease."
        )


def _compare_indices(
    fits: Sequence[Any], request: ComparisonRequest, subjects_note: str
) -> pd.DataFrame:
    first, second = fits
    levels = first.data.labels.levels
    names = get_index_names(levels)
    notes = Notes().add("cross-validated", first.is_cross_validated and second.is_cross_validated)
    notes = notes.add(subjects_note)
    hypothesis_note = request.describe_hypothesis()
    if first.shared_folds and second.shared_folds:
        nesting = _find_nesting(first.shared_folds, second.shared_folds)
        if nesting and request.stated_hypothesis is None:
            # Uninformative markers make a panel worse, which is not evidence of added value.
            hypothesis = Hypothesis("larger" if nesting > 0 else "smaller")
            request = replace(request, stated_hypothesis=hypothesis)
            hypothesis_note = (
                "tests whether the larger panel's extra markers add accuracy, with a one-sided "
                "test and interval"
            )
        components = first.shared_folds.subtract(second.shared_folds)
        test = compute_difference_test(
            components.values,
            components.std_err,
            request.alpha,
            components.df,
            hypothesis=request.hypothesis,
        )
        steps = SubjectSteps(0.0, float(components.effective_sizes.min()))
        test = allow_for_discordance(test, steps, request.alpha, request.hypothesis)
    else:
        compared = request.compare(first.select_all_indices(), second.select_all_indices())
        test = compared.difference
        if (test.std_err <= ZERO_TOLERANCE).any():
            identical_note = "the two rank all subjects alike"
            notes = notes.add(identical_note if compared.is_identical else NO_VARIATION)
    table = build_index_frame(test, names)
    # After an order search, or between orders, an AUC of one side has no counterpart.
    is_reordered = first.data.labels.is_multiclass or set(levels) == set(second.data.labels.levels)
    has_fold_orders = first.has_fold_orders or second.has_fold_orders
    if (is_reordered and levels != second.data.labels.levels) or has_fold_orders:
        table = table.loc[list(OVERALL_INDICES)]
    if area_range := first.criterion_area or second.criterion_area:
        area_request = replace(request, area_range=area_range)
        areas = (area_request.select_estimand(fit.get_estimand(None)) for fit in fits)
        table.loc["pauc"] = build_index_frame(request.compare(*areas).difference, ["pauc"]).iloc[0]
    if request.hypothesis.alternative != "two-sided":
        table["alternative"] = request.hypothesis.alternative
    if request.index is not None:
        table = table.loc[[validate_choice(request.index, "measure", table.index)]]
        table = table if first.is_multiclass or request.index == "pauc" else table.set_axis(["auc"])
    table.attrs["note"] = notes.add(hypothesis_note).format_cells().item()
    return table


def _find_nesting(first: FoldResults, second: FoldResults) -> int:
    """Return 1 if the first panel has all of the second's markers and more; -1 for the reverse."""
    first_markers, second_markers = (
        {marker.tobytes() for marker in side.refitter.sample.values.T} for side in (first, second)
    )
    return (first_markers > second_markers) - (first_markers < second_markers)


def _compare_curves(
    fits: Sequence[MarkerFit], at: Any, request: ComparisonRequest, notes: Notes
) -> pd.DataFrame:
    """Without ``at``, the curves of fits with covariates are the adjusted ones."""
    index = request.overall_index
    if at is None and any(fit.has_covariates for fit in fits):
        estimands = [fit.get_averaged_estimand(index) for fit in fits]
        frame = estimands[0].grid.frame
        # A score under adjust= has covariates in its data, although at= takes none.
        is_adjusted = [fit.has_covariates or bool(fit.data.variables) for fit in fits]
        side = "first" if is_adjusted[0] else "second"
        prefix = "" if all(is_adjusted) else f"only the {side} is "
        notes = notes.add(f"{prefix}adjusted for the covariates")
    else:
        at = read_shared_grid(fits, at)
        estimands = [fit.get_estimand(at, index) for fit in fits]
        frame = estimands[0].grid.frame if isinstance(at, tuple) else at
    check_result_size(len(frame), request.width)
    first, second, test, _ = request.compare(*map(request.select_estimand, estimands))
    notes |= _flag_fits(fits, [estimand.grid.frame for estimand in estimands], request)
    for name, fit, estimand in zip(("first", "second"), fits, estimands):
        notes = notes.add(f"the {name} is latent", estimand.is_latent)
        notes = notes.add(f"the {name} is cross-validated", fit.is_cross_validated)
    columns = request.get_columns() | {"first": first, "second": second} | vars(test)
    return build_result_frame(frame, request.width, columns, request.flag_difference(notes, test))


def _compare_at_cutoffs(
    fits: Sequence[MarkerFit], at: Any, request: ComparisonRequest, notes: Notes
) -> pd.DataFrame:
    """Tabulate the differences in sensitivity and in specificity, each marker at its cut-off."""
    cutoffs = request.cutoffs
    inclusive = request.inclusive
    if not pd.api.types.is_list_like(cutoffs, allow_sets=False) or len(cutoffs) != 2:
        raise ValueError("cutoffs= takes one cut-off for each marker, in the order of the results.")
    at = read_shared_grid(fits, at)
    grids = [fit.read_grid(at) for fit in fits]
    sensitivities = []
    specificities = []
    for fit, grid, cutoff in zip(fits, grids, cutoffs, strict=True):
        fit.check_binary()
        if np.size(cutoff) != 1:
            raise ValueError("cutoffs= takes a single cut-off for each marker.")
        inference = fit.cutoff_inference
        value = orient_cutoffs(fit, cutoff).item()
        sensitivities.append(Estimand(inference, SensitivityAtCutoff(grid.at, value, inclusive)))
        mirrored = SensitivityAtCutoff(grid.at, -value, not inclusive)
        specificities.append(Estimand(inference.mirror, mirrored))
    differences = request.compare(*sensitivities), request.compare(*specificities)
    test = DifferenceTest.stack([compared.difference for compared in differences], axis=1)
    columns = {
        "measure": np.array(["sensitivity", "specificity"], dtype=object),
        "first": np.hstack([compared.first for compared in differences]),
        "second": np.hstack([compared.second for compared in differences]),
        **vars(test),
    }
    notes |= _flag_fits(fits, [grid.frame for grid in grids], request)
    frame = grids[0].frame if isinstance(at, tuple) else at
    return build_result_frame(frame, 2, columns, request.flag_difference(notes, test))


def read_shared_grid(fits: Sequence[MarkerFit], at: Any) -> Any:
    """Read ``at=`` once for the covariates of all the fits."""
    if isinstance(at, tuple):
        return at
    frame = build_covariate_grid(at, list(dict.fromkeys([*fit.variables for fit in fits])))
    return normalize_missing(frame, [*fit.data.designs for fit in fits if fit.variables])


def _flag_fits(
    fits: Sequence[MarkerFit], frames: Sequence[pd.DataFrame], request: ComparisonRequest
) -> Notes:
    notes = Notes()
    for fit, frame in zip(fits, frames, strict=True):
        notes = notes.add("outside a group's range", fit.flag_extrapolation(frame).get_mask())
    for fit in fits[: 1 if request.paired else 2]:
        notes |= fit.flag_dominant_units() if fit.data.has_rows else Notes()
    for fit, frame in zip(fits, frames, strict=True):
        is_rare = fit.find_rare_levels(frame, for_cutoffs=request.cutoffs is not None)
        notes = notes.add(RARE_LEVEL, is_rare[:, None])
    return notes
