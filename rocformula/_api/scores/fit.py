"""One score for each subject: its indices, its cut-offs and its curves."""

from contextlib import suppress
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, Self, override

import numpy as np

from rocformula._api.accuracy.curve_types import BINORMAL, EMPIRICAL, CurveType
from rocformula._api.accuracy.curves import AreaRange
from rocformula._api.accuracy.fit import CurveEstimand, MarkerFit
from rocformula._api.accuracy.indices import OVERALL_INDICES
from rocformula._core.combination.cross_validation import FoldResults
from rocformula._core.design.bootstrap import Bootstrap, BootstrapOptions
from rocformula._core.design.expansion import expand_sample, get_subjects
from rocformula._core.design.sample import DesignRows, Sample
from rocformula._core.design.verification import PartlyVerifiedOutcome
from rocformula._core.inference.comparison import Estimand
from rocformula._core.inference.engine import Inference
from rocformula._core.inference.influence import VarianceComponents
from rocformula._core.inference.intervals import (
    Estimate,
    compute_critical_value,
    compute_rate_interval,
)
from rocformula._core.measures.rank_indices import (
    IndexComponents,
    RankIndices,
    get_rank_statistics,
    resample_index_components,
)
from rocformula._core.measures.rates import PositiveRates
from rocformula._core.measures.ratios import to_correct_rates
from rocformula._core.models.adjustment import Adjustment
from rocformula._core.models.empirical import EmpiricalFit, EmpiricalModel
from rocformula._core.preprocessing import compute_marker_order, winsorize_outliers
from rocformula._core.rank_kernel.indices import (
    N_OVERALL,
    compute_index_intervals,
    compute_pairwise_intervals,
)
from rocformula._core.rank_kernel.order_search import (
    count_plausible_orders,
    order_classes_by_content,
)
from rocformula._core.rank_kernel.ranking import Ties
from rocformula._core.rank_kernel.statistics import RankStatistics
from rocformula._core.rank_kernel.trend_test import TrendTest
from rocformula._core.rank_kernel.youden import find_youden_cutoffs, has_tied_cutoffs
from rocformula._core.ranks import compute_rounding_noise
from rocformula._core.typing import Floats, Ints
from rocformula._data import messages
from rocformula._data.dataset import Dataset
from rocformula._data.formula.design import DesignSpec
from rocformula._data.formula.factors import Factor
from rocformula._data.formula.response import Response
from rocformula.exceptions import SolverError


@dataclass(frozen=True)
class ScoreOptions:
    """How a score's accuracy is estimated.

    Attributes
    ----------
    sign : int
        -1 if lower scores mean a later class.
    search_criterion : str or None
        The index by which the order of the classes was chosen.
    reference : int or None
        The class that the score is adjusted against.
    fixed_cutoffs : ndarray or None
        For an external cohort, the cut-offs of the training data.
    n_training_rows : int
        The rows of such a cohort that repeat the training data.
    """

    ties: Ties = "fair"
    is_normal: bool = False
    sign: int = 1
    search_criterion: str | None = None
    reference: int | None = None
    bootstrap: BootstrapOptions | None = None
    fixed_cutoffs: Floats | None = None
    n_training_rows: int = 0


def order_classes_for_search(data: Dataset[DesignSpec]) -> Dataset[DesignSpec]:
    """Number the classes by their data, so that no search depends on their labels."""
    is_known = data.sample.class_codes >= 0
    values = data.sample.values[is_known]
    class_codes = data.sample.class_codes[is_known]
    if values.shape[1] > 1:
        values = values[:, compute_marker_order(winsorize_outliers(values), class_codes)]
    return data.renumber_classes(order_classes_by_content(class_codes, values))


class ScoreFit(MarkerFit):
    """A `MarkerFit` and an `IndexedFit`. The `PERSISTENT` values outlive the subjects' data."""

    PERSISTENT: ClassVar[tuple[str, ...]] = (
        "adjustment",
        "index_components",
        "pair_components",
        "cutoffs",
        "classification_table",
        "correct_rate_errors",
        "has_tied_cutoffs",
        "trend_test",
        "doubly_robust_hum",
    )
    multiclass_hint = "Use conf_int() for the HUM and the adjacent AUCs, or choose two by subset=."

    shared_folds: FoldResults | None = None
    has_fold_orders = False
    criterion_area: AreaRange | None = None

    def __init__(
        self, data: Dataset[DesignSpec], options: ScoreOptions, caveat: str = "", **precomputed: Any
    ) -> None:
        """``caveat`` precedes "AUC" in a figure. ``precomputed`` has property values."""
        self.data = data
        self.options = options
        self.caveat = caveat
        self.classes = tuple(range(data.sample.n_classes))
        self.sign = options.sign
        vars(self).update(precomputed)

    @cached_property
    def source(self) -> Sample:
        """The rows behind the estimates, each with a class, before any adjustment."""
        return expand_sample(self.data.sample) if self.data.has_rows else self.data.sample

    @cached_property
    def adjustment(self) -> Adjustment | None:
        """The model that turns the marker into a z-score, under ``adjust=``."""
        scores = EmpiricalFit(self.source, reference=self.options.reference).adjusted_scores
        return scores.adjustment if scores else None

    @cached_property
    def _curve_fit(self) -> EmpiricalFit:
        options = self.options
        return EmpiricalFit(
            self.source, options.ties, options.is_normal, options.reference, self.adjustment
        )

    @cached_property
    def _bootstrap(self) -> Bootstrap | None:
        if self.options.bootstrap is None or not self.data.has_rows:
            return None
        self.data.check_two_per_class("The bootstrap")
        return Bootstrap.from_sample(self.source, self.options.bootstrap)

    @cached_property
    def curve_inference(self) -> Inference:
        """The inference for curves and areas. Without the data it serves `RankIndices` only."""
        model = EmpiricalModel(self._curve_fit, self.sign, self.classes)
        return Inference.from_model(model, self._bootstrap)

    @cached_property
    def _cutoff_inference(self) -> Inference:
        """A cut-off applies to the scores as they are, so their adjustment is taken as known."""
        options = self.options
        if (options.ties, options.is_normal, options.reference) == ("fair", False, None):
            return self.curve_inference
        model = EmpiricalModel(EmpiricalFit(self._curve_fit.sample), self.sign, self.classes)
        return Inference.from_model(model, self._bootstrap)

    @property
    @override
    def cutoff_inference(self) -> Inference:
        self.check_has_scores("A cut-off")
        return self._cutoff_inference

    def check_has_scores(self, purpose: str) -> None:
        """Raise if the subjects' scores are not available."""
        self.data.check_has_rows(purpose)

    @property
    @override
    def observed_sample(self) -> Sample:
        return expand_sample(get_subjects(self.sample), observed_only=True)

    @property
    def statistics(self) -> RankStatistics:
        """The rank kernel's view of the scores."""
        self.check_has_scores("This")
        return get_rank_statistics(self.curve_inference.model)

    @property
    def subject_scores(self) -> Floats:
        """Each subject's score, after any adjustment."""
        sample = self.data.sample
        if self.adjustment is None:
            return sample.marker
        return self.adjustment.apply(sample.values, sample.exog)[:, 0]

    @property
    def score_name(self) -> str:
        """What a title calls the score."""
        name = self.data.markers.names[0]
        return name if self.options.reference is None else f"{name}, adjusted (z-score)"

    @cached_property
    @override
    def response(self) -> Response:
        name = self.data.markers.names[0]
        if self.options.reference is not None:
            return Response(Factor(f"z({name})", (f"z({name})",)))
        levels = self.data.markers.labeled.get(name)
        return Response(Factor(name, (name,)), levels=levels[0] if levels else None)

    @property
    @override
    def curve_type(self) -> CurveType:
        return BINORMAL if self.options.is_normal else EMPIRICAL

    @property
    @override
    def area_name(self) -> str:
        adjusted = "" if self.options.reference is None else "adjusted"
        return " ".join(filter(None, (self.caveat, adjusted, "AUC")))

    @cached_property
    def _resampled_components(self) -> IndexComponents:
        return resample_index_components(self.curve_inference)

    @cached_property
    def index_components(self) -> VarianceComponents:
        """HUM, P_A, P_M and the adjacent AUCs."""
        return self._resampled_components.indices if self._bootstrap else self.statistics.components

    @cached_property
    def pair_components(self) -> VarianceComponents:
        """The AUC of every pair of classes."""
        if self._bootstrap:
            return self._resampled_components.pairs
        return self.statistics.pair_components

    @cached_property
    def n_orders(self) -> int:
        """The number of class orders that the data leave plausible, after a search."""
        return count_plausible_orders(self.pair_components) if self.options.search_criterion else 1

    def estimate_indices(self, alpha: float) -> Estimate:
        """Return the intervals of `index_components`."""
        self.data.check_two_per_class("A standard error")
        return compute_index_intervals(self.index_components, alpha, self.n_orders)

    def estimate_pairs(self, alpha: float) -> Estimate:
        """Return the intervals of `pair_components`."""
        self.data.check_two_per_class("A standard error")
        return compute_pairwise_intervals(self.pair_components, alpha, self.n_orders)

    def _select_indices(self, columns: list[int]) -> RankIndices:
        at = DesignRows.create_empty(self.data.sample.n_classes)
        return RankIndices(at, self.index_components, np.array(columns), self.n_orders)

    def select_all_indices(self) -> Estimand:
        """As in `IndexedFit`."""
        columns = list(range(len(self.index_components.values)))
        return Estimand(self.curve_inference, self._select_indices(columns))

    @override
    def get_estimand(self, at: Any, index: str = "hum") -> CurveEstimand:
        grid = self.read_grid(at)
        is_pair = len(self.classes) < self.data.sample.n_classes
        column = N_OVERALL + self.classes[0] if is_pair else OVERALL_INDICES.index(index)
        measure = replace(self._select_indices([column]), at=grid.at)
        return CurveEstimand(self, self.curve_inference, grid, measure)

    @override
    def select_pair(self, controls: int, cases: int) -> Self:
        assert cases == controls + 1  # the rank kernel's indices cover adjacent pairs only
        pair = copy(self)
        pair.classes = controls, cases
        vars(pair).update(
            index_components=self.index_components,
            curve_inference=self.curve_inference.select_pair(controls, cases),
            _cutoff_inference=self.cutoff_inference.select_pair(controls, cases),
        )
        return pair

    @override
    def select_subjects(self, indices: Ints) -> Self:
        if np.array_equal(indices, np.arange(len(self.data.sample))):
            return self
        # The order of the classes was chosen on all the rows.
        return type(self)(self.data.subset(indices), self.options, n_orders=self.n_orders)

    @cached_property
    def cutoffs(self) -> Floats:
        """The ordered cut-offs of `sign` times the score, by the generalized Youden index."""
        if self.options.fixed_cutoffs is not None:
            return self.options.fixed_cutoffs
        return find_youden_cutoffs(self.statistics.ranking)

    @cached_property
    def has_tied_cutoffs(self) -> bool:
        """Whether other cut-offs reach the same Youden index."""
        return self.options.fixed_cutoffs is None and has_tied_cutoffs(self.statistics.ranking)

    @cached_property
    def classification_table(self) -> Ints | Floats:
        """The subjects by true and by predicted class."""
        return self.statistics.tabulate_predictions(self.cutoffs)

    @property
    def correct_rates(self) -> Floats:
        """The proportion of each class that `classification_table` predicts correctly."""
        table = self.classification_table
        return np.diagonal(table) / table.sum(axis=1, dtype=float)

    @property
    def youden_index(self) -> float:
        """The generalized Youden index of `classification_table`."""
        return float((self.correct_rates.sum() - 1) / (len(self.classes) - 1))

    def _estimate_cutoff_rates(self, alpha: float) -> Estimate | None:
        is_estimable = not self.is_multiclass and min(self.data.class_unit_counts) > 1
        if not (is_estimable and self.data.has_rows and np.isfinite(self.cutoffs).all()):
            return None
        rates = PositiveRates(DesignRows.create_empty(2), self.cutoffs[None], is_inclusive=False)
        return to_correct_rates(rates.estimate(self.cutoff_inference, alpha))

    @cached_property
    def correct_rate_errors(self) -> Floats | None:
        """The standard errors of two `correct_rates`, where the design gives any."""
        rates = self._estimate_cutoff_rates(0.05)
        return rates.std_err if rates else None

    def estimate_correct_rates(self, alpha: float) -> Estimate:
        """Return the specificity and the sensitivity at the cut-off, with their intervals."""
        if self.options.bootstrap and (resampled := self._estimate_cutoff_rates(alpha)):
            return resampled
        rates = self.correct_rates
        sizes = self.index_components.effective_sizes
        std_err = self.correct_rate_errors
        if std_err is None:
            std_err = np.sqrt(rates * (1 - rates) / sizes)
        return compute_rate_interval(rates, std_err, sizes, compute_critical_value(alpha))

    @cached_property
    def trend_test(self) -> TrendTest | None:
        """The test against chance, unless a class has one subject."""
        if not self.data.has_rows or min(self.data.class_unit_counts) < 2:
            return None
        test = self.statistics.trend_test
        is_searched = self.options.search_criterion is not None
        return test.adjust_for_order_search(len(self.classes)) if is_searched else test

    @cached_property
    def doubly_robust_hum(self) -> float | None:
        """The HUM by ``correction="spe"``, where the correction in use relies on imputation."""
        sample = self.data.sample
        outcome = sample.outcome
        if isinstance(outcome, PartlyVerifiedOutcome) and outcome.correction in ("fi", "msi"):
            with suppress(SolverError):  # the propensities are then too low, which is noted
                robust = expand_sample(replace(sample, outcome=replace(outcome, correction="spe")))
                fit = EmpiricalFit(robust, self.options.ties, reference=self.options.reference)
                return float(fit.compute_rank_statistics(self.sign).values[0])
        return None

    def check_normal_scores(self) -> None:
        """Raise if the score has no variance in some class, which normal theory needs."""
        sample = self.source

        def has_variance(code: int) -> bool:
            scores = sample.marker[sample.class_indices[code]]
            weights = sample.compute_normalized_weights(code)
            if np.ptp(scores) <= compute_rounding_noise(np.abs(scores).max()):
                return False
            scores = (scores - scores[0]) / np.ptp(scores)
            return bool(weights @ (scores - weights @ scores) ** 2 > 0 and weights @ weights < 1)

        levels = self.data.labels.levels
        if constant := [level for code, level in enumerate(levels) if not has_variance(code)]:
            raise SolverError(
                f"The score is constant in the category {messages.format_values(constant)}, so it "
                "cannot be normal there. Use method='empirical'."
            )

    def get_persistent_values(self) -> dict[str, Any]:
        """Return the `PERSISTENT` values, computing any that are still pending."""
        return {name: getattr(self, name) for name in self.PERSISTENT}

    def drop_rows(self) -> ScoreFit:
        """Return the fit without the subjects' data."""
        precomputed = self.get_persistent_values()
        return ScoreFit(self.data.drop_rows(), self.options, self.caveat, **precomputed)
