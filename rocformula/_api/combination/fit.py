"""A fitted combination with its data, and everything that is computed by refitting it."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from rocformula._api.combination.ranges import compute_ranges, warn_extreme_values
from rocformula._api.combination.splits import CVSplits, FoldOptions, read_splits
from rocformula._api.combination.validated_fit import ValidatedFit
from rocformula._api.comparison.pairing import create_pairing_error
from rocformula._api.scores.fit import ScoreFit, ScoreOptions
from rocformula._core.combination.adjusted import compute_evaluation_scores
from rocformula._core.combination.combination import Combination, CombinationOptions
from rocformula._core.combination.cross_validation import FoldResults
from rocformula._core.combination.markers import Markers
from rocformula._core.combination.refitter import Refitter
from rocformula._core.combination.risk_model import RiskModel, fit_risk_model
from rocformula._core.design.bootstrap import BootstrapOptions
from rocformula._core.design.folds import split_inner_folds
from rocformula._core.preprocessing import fill_medians, winsorize_outliers
from rocformula._core.ranks import compute_rounding_noise
from rocformula._core.typing import Floats, Ints
from rocformula._data import messages
from rocformula._data.dataset import Dataset
from rocformula._data.formula.design import DesignSpec
from rocformula._data.incomplete import assemble_incomplete_matrix, drop_incomplete_rows
from rocformula._data.outcomes import OutcomeReader
from rocformula._data.scores import read_markers


def check_markers_vary(data: Dataset[DesignSpec]) -> None:
    """Raise if every marker is constant."""
    values = data.sample.values
    low, high = np.fmin.reduce(values), np.fmax.reduce(values)
    if not (high - low > compute_rounding_noise(np.abs(low))).any():
        raise ValueError(
            f"Every marker is constant ({messages.format_values(data.markers.names)}), so no "
            "combination can tell the categories apart."
        )


class CombinationFit:
    """The `PERSISTENT` values outlive the subjects' data.

    Attributes
    ----------
    data : Dataset
        The rows that the combination can score. Markers that it imputes or omits may be NaN.
    candidates : Dataset or None
        All the rows, if `data` lacks some. A selection of markers is repeated on these.
    freq_weights_name : str or None
        The column of counts, which an external cohort may also have.
    table : DataFrame or None
        The user's table, for ``cv="site"``. It is never saved.
    validations, replicates : dict
        Cross-validations by their variant and splits, and bootstrap coefficients by their options.
    """

    PERSISTENT: ClassVar[tuple[str, ...]] = ("redundant", "best_marker", "apparent_area", "ranges")
    APPARENT_PERSISTENT: ClassVar[tuple[str, ...]] = (
        "index_components",
        "cutoffs",
        "classification_table",
    )

    def __init__(
        self,
        data: Dataset[DesignSpec],
        options: CombinationOptions,
        combination: Combination,
        table: pd.DataFrame | None = None,
        candidates: Dataset[DesignSpec] | None = None,
        freq_weights_name: str | None = None,
        **precomputed: Any,
    ) -> None:
        """``precomputed`` has values of properties, of this fit or of the `apparent` one."""
        self.data = data
        self.options = options
        self.combination = combination
        self.table = table
        self.candidates = candidates
        self.freq_weights_name = freq_weights_name
        self.validations: dict[tuple[Any, ...], ValidatedFit] = {}
        self.replicates: dict[tuple[int, int], Floats] = {}
        self.risk_model: RiskModel | None = None
        apparent_values = {
            name: precomputed.pop(name) for name in self.APPARENT_PERSISTENT if name in precomputed
        }
        scored = self.score_dataset(data)
        self.apparent = ScoreFit(scored, ScoreOptions(options.ties), "apparent", **apparent_values)
        vars(self).update(precomputed)

    @classmethod
    def fit(
        cls,
        candidates: Dataset[DesignSpec],
        options: CombinationOptions,
        table: pd.DataFrame | None,
        freq_weights_name: str | None = None,
        outcome_reader: OutcomeReader | None = None,
    ) -> Self:
        """Find the coefficients. ``outcome_reader`` describes the rows that they can score."""
        data = candidates
        if not (options.has_imputation or options.max_markers):
            data = drop_incomplete_rows(data, np.arange(data.sample.values.shape[1]))
        check_markers_vary(data)
        combination = Refitter.fit(data.sample, options).combination
        if combination.selected is not None and not options.has_imputation:
            data = drop_incomplete_rows(data, np.sort(combination.selected))
        if data is candidates:
            return cls(data, options, combination, table, None, freq_weights_name)
        if outcome_reader is not None:
            report = outcome_reader.report_outcome(data.sample, data.labels)
            data = replace(data, outcome_description=report.description)
        return cls(data, options, combination, table, candidates, freq_weights_name)

    def get_refit_data(self, options: CombinationOptions | None = None) -> Dataset[DesignSpec]:
        """Return the rows to which this fit, or one with other ``options``, is repeated."""
        options = options or self.options
        uses_all_rows = options.max_markers or options.has_imputation
        return self.candidates if uses_all_rows and self.candidates is not None else self.data

    @cached_property
    def used_markers(self) -> Ints:
        """The markers that new subjects need."""
        selected = self.combination.selected
        return np.arange(len(self.combination.scale)) if selected is None else np.sort(selected)

    @cached_property
    def used_design(self) -> DesignSpec:
        """The design of `used_markers`."""
        unused = set(range(len(self.combination.scale))) - set(self.used_markers.tolist())
        return self.data.markers.drop_columns(unused)

    @property
    def reference(self) -> Any:
        """The label of the class that the markers are adjusted against, or None."""
        code = self.options.reference
        return None if code is None else self.data.labels.levels[code]

    def _pad_markers(self, markers: Floats) -> Floats:
        """Return a column for every marker, given those or only the `used_markers`."""
        if markers.shape[1] < len(self.combination.scale):
            used = markers
            markers = np.zeros((len(markers), len(self.combination.scale)))
            markers[:, self.used_markers] = used
        return markers

    def score_dataset(self, data: Dataset[DesignSpec]) -> Dataset[DesignSpec]:
        """Return the dataset with the score for its marker, and its classes in the fit's order."""
        sample = replace(data.sample, values=self._pad_markers(data.sample.values))
        scores = compute_evaluation_scores(self.combination, self.options.reference, sample, sample)
        data = replace(
            data,
            sample=data.sample.drop_covariates(),
            design=DesignSpec((), {}),
            other_covariates={},
        )
        return data.with_score(scores).renumber_classes(self.combination.order)

    def read_new_rows(self, new_data: Any) -> pd.DataFrame:
        """Return new subjects as a table."""
        design = self.used_design if isinstance(new_data, pd.Series) else self.data.markers
        return design.as_frame(new_data)

    def predict_scores(self, frame: pd.DataFrame) -> Floats:
        """Return the score of each new row, or NaN if it lacks a value that is not imputed."""
        design = self.used_design
        markers = assemble_incomplete_matrix(design, design.read_variables(frame), len(frame))
        exog, has_covariates = read_markers(self.data.design, frame)
        markers = markers[has_covariates]
        self.check_ranges(markers, exog)
        scores = np.full(len(frame), np.nan)
        scores[has_covariates] = self.combination.compute_scores(self._pad_markers(markers), exog)
        return scores

    @cached_property
    def ranges(self) -> Floats | None:
        """The training range of the `used_markers` and then of the covariates, shape (2, k + q).

        It is None in a file of an older format that has no rows.
        """
        sample = self.data.sample
        if not self.data.has_rows:
            return None
        return compute_ranges(np.hstack([sample.values[:, self.used_markers], sample.exog]))

    def check_ranges(self, used_markers: Floats, exog: Floats) -> None:
        """Warn of new values that are far outside the `ranges`."""
        if self.ranges is not None:
            names = [*self.used_design.names, *self.data.design.names]
            warn_extreme_values(
                np.hstack([used_markers, exog]), self.ranges, sum(self.data.class_counts), names
            )

    @cached_property
    def apparent_area(self) -> float | None:
        """The partial area that is the criterion, on the training data."""
        area = self.options.area
        return float(area.width * area(self.apparent.statistics.ranking)[0]) if area else None

    @cached_property
    def redundant(self) -> tuple[str, ...]:
        """The markers in use that are constant, or linear combinations of earlier ones."""
        sample = self.data.sample
        adjusted = self.combination.adjust_markers(sample.values, sample.exog)
        markers = Markers.from_values(
            winsorize_outliers(fill_medians(adjusted[:, self.used_markers]))
        )
        return tuple(self.used_design.names[j] for j in markers.find_redundant())

    def get_baseline_options(self, method: str) -> CombinationOptions:
        """Return the options of a simple, linear method that can score the same rows."""
        return replace(
            self.options,
            method=method,
            standardize=True,
            max_markers=None,
            has_transform=False,
            has_imputation=self.has_missing_markers,
        )

    @property
    def has_missing_markers(self) -> bool:
        """Whether the rows of a refit have a marker that is NaN."""
        return bool(np.isnan(self.get_refit_data().sample.values).any())

    @cached_property
    def best_marker(self) -> str:
        """The best single marker on all the data."""
        options = self.get_baseline_options("best-marker")
        refitter = Refitter.fit(self.get_refit_data(options).sample, options)
        return self.data.markers.names[int(np.abs(refitter.combination.weights).argmax())]

    def get_refitter(self, purpose: str, options: CombinationOptions | None = None) -> Refitter:
        """Return the means to refit this combination, or one with other ``options``."""
        self.data.check_has_rows(purpose)
        sample = self.get_refit_data(options).sample
        if options is None or options == self.options:
            return Refitter(sample, self.options, self.combination)
        return Refitter.fit(sample, options)

    def read_splits(
        self, folds: FoldOptions, options: CombinationOptions | None = None
    ) -> CVSplits:
        """Read the keywords of a cross-validation of this fit, or of one with other ``options``."""
        return read_splits(self.get_refit_data(options), self.table, folds)

    def cross_validate(
        self,
        splits: CVSplits,
        n_jobs: int | None,
        variant: str = "",
        options: CombinationOptions | None = None,
    ) -> ValidatedFit:
        """Validate the fit, or other ``options`` named ``variant``, and cache the result."""
        key = variant, *splits.key
        if key not in self.validations:
            refitter = self.get_refitter("Cross-validation", options)
            folds = FoldResults.from_splits(refitter, splits.splits, n_jobs)
            data = self.get_refit_data(options)
            self.validations[key] = ValidatedFit.from_folds(data, folds, splits.title)
        return self.validations[key]

    @cached_property
    def inner_folds(self) -> FoldResults:
        """The out-of-fold scores behind the probabilities and the gray zones."""
        refitter = self.get_refitter("Learning from out-of-fold scores").observed
        return FoldResults.from_splits(refitter, split_inner_folds(refitter.sample), None)

    def get_risk_model(self) -> RiskModel:
        """Return the map from the score to probabilities, which is fitted on first use."""
        if self.risk_model is None:
            self.data.check_has_rows("predict_proba")
            self.risk_model = fit_risk_model(self.inner_folds.refitter, self.inner_folds.folds)
        return self.risk_model

    def bootstrap_coefficients(self, options: BootstrapOptions) -> Floats:
        """Return the coefficients of each resample, and cache them."""
        key = options.n_boot, options.seed
        if key not in self.replicates:
            self.replicates[key] = self.get_refitter("The bootstrap").bootstrap_coefficients(
                options
            )
        return self.replicates[key]

    def get_persistent_values(self) -> dict[str, Any]:
        """Return all that `drop_rows` keeps, computing whatever is pending but the risk model."""
        return {
            **{name: getattr(self, name) for name in self.PERSISTENT},
            **{name: getattr(self.apparent, name) for name in self.APPARENT_PERSISTENT},
            "validations": self.validations,
            "replicates": self.replicates,
            "risk_model": self.risk_model,
        }

    def drop_rows(self) -> CombinationFit:
        """Return the fit without the subjects' data."""
        if self.data.has_rows:
            self.get_risk_model()
        precomputed = self.get_persistent_values()
        precomputed["validations"] = {key: fit.drop_rows() for key, fit in self.validations.items()}
        precomputed["candidates"] = None if self.candidates is None else self.candidates.drop_rows()
        precomputed["freq_weights_name"] = self.freq_weights_name
        return CombinationFit(self.data.drop_rows(), self.options, self.combination, **precomputed)


@dataclass(frozen=True)
class CombinationComparand:
    """A `Comparand` that is `Refittable`: a fit, with the folds that are to validate it."""

    fit: CombinationFit
    folds: FoldOptions = field(default_factory=FoldOptions)
    n_jobs: int | None = None

    @property
    def data(self) -> Dataset[DesignSpec]:
        """As in `Comparand`."""
        return self.fit.data

    def select_subjects(self, indices: Ints) -> Self:
        """As in `Comparand`."""
        fit = self.fit
        data = fit.data
        # Every fold must score all the paired subjects, whichever markers it selects.
        has_imputation = fit.options.has_imputation or fit.has_missing_markers
        options = replace(fit.options, has_imputation=has_imputation)
        if options == fit.options and np.array_equal(indices, np.arange(len(data.sample))):
            return self
        return replace(self, fit=CombinationFit.fit(data.select_rows(indices), options, fit.table))

    def get_marker_fit(self) -> ValidatedFit:
        """As in `Comparand`."""
        return self.fit.cross_validate(self.fit.read_splits(self.folds), self.n_jobs)

    def validate_on_common_folds(
        self, other: CombinationComparand
    ) -> tuple[ValidatedFit, ValidatedFit]:
        """As in `Refittable`."""
        first, second = self.data.sample, other.data.sample
        first_weights, second_weights = (
            1.0 if sample.weights is None else sample.weights / sample.weights.mean()
            for sample in (first, second)
        )
        if first.design.is_iid != second.design.is_iid or not np.allclose(
            first_weights, second_weights
        ):
            raise create_pairing_error("Paired panels need the same weights= and groups=.")
        # Folds that follow the markers of both do not depend on which panel comes first.
        values = fill_medians(np.hstack([first.values, second.values]))
        both = self.data.with_values(np.unique(values, axis=1))
        splits = read_splits(both, self.fit.table, self.folds)

        def validate(fit: CombinationFit) -> ValidatedFit:
            refitter = fit.get_refitter("A paired comparison")
            folds = FoldResults.from_splits(refitter, splits.splits, self.n_jobs)
            validated = ValidatedFit.from_folds(fit.data, folds, splits.title).select_tested()
            validated.shared_folds = folds
            return validated

        return validate(self.fit), validate(other.fit)
