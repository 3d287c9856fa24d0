"""The rows of any analysis, as arrays."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
lazy from scipy import sparse

from rocformula._core.design.outcome import Outcome, OutcomeFit
from rocformula._core.design.study_design import ALL_ROWS, StudyDesign, take_rows
from rocformula._core.design.unit_weights import UnitWeights
from rocformula._core.sparse import compute_row_keys
from rocformula._core.typing import Floats, Ints

NO_LIMITS = (-np.inf, np.inf)
_MAX_MEMOIZED_ROWS = 2_000


@dataclass(frozen=True, eq=False)
class Sample:
    """Markers and covariates, with an `Outcome` and a `StudyDesign` for the same rows.

    Estimators need a class for every row. Where the outcome `needs_model`, `expand_sample` gives
    such rows.

    Attributes
    ----------
    values : ndarray, shape (n, markers)
    exog, scale_exog : ndarray, shape (n, q) and (n, s)
        The design matrices of the markers' location and of their scale.
    censoring : ndarray, shape (n,), or None
        Where limits differ by row: -1 if the marker is at most its value, and 1 if at least.
    source_rows : ndarray, shape (n,), or None
        In a bootstrap sample, each row's index in the original.
    """

    values: Floats
    exog: Floats
    outcome: Outcome
    design: StudyDesign
    scale_exog: Floats | None = None
    detection_limits: tuple[float, float] = NO_LIMITS
    censoring: Ints | None = None
    source_rows: Ints | None = None

    def __len__(self) -> int:
        return len(self.outcome.class_codes)

    @property
    def marker(self) -> Floats:
        """The values, where there is one marker."""
        return self.values[:, 0]

    @property
    def class_codes(self) -> Ints:
        """As in `Outcome`."""
        return self.outcome.class_codes

    @property
    def n_classes(self) -> int:
        """As in `Outcome`."""
        return self.outcome.n_classes

    @property
    def class_indices(self) -> list[Ints]:
        """As in `Outcome`."""
        return self.outcome.class_indices

    @property
    def weights(self) -> Floats | None:
        """As in `StudyDesign`."""
        return self.design.weights

    @cached_property
    def outcome_fit(self) -> OutcomeFit:
        """The estimated class weights of an outcome that `needs_model`."""
        return self.outcome.fit(self.design, self.values, self.exog)

    @cached_property
    def class_sorted_positions(self) -> Ints:
        """Each row's position once the rows are sorted by class."""
        positions = np.full(len(self), len(self) - 1)
        order = np.concatenate(self.class_indices)
        positions[order] = np.arange(len(order))
        return positions

    @property
    def is_censored(self) -> bool:
        """Whether the marker has a detection limit."""
        return self.detection_limits != NO_LIMITS

    @property
    def is_iid_uncensored(self) -> bool:
        """Whether the rows are independent, equally weighted and free of a detection limit."""
        return self.design.is_iid and not self.is_censored and not self.outcome.needs_model

    @cached_property
    def unit_weights(self) -> UnitWeights:
        """The number of units in each class, and their effective number."""
        return UnitWeights(self.design, self.class_indices, self.values)

    @property
    def class_unit_counts(self) -> list[int]:
        """The number of units observed in each class."""
        return self.unit_weights.counts

    def compute_normalized_weights(self, class_code: int) -> Floats:
        """Return the weights of one class's rows, scaled to sum to 1."""
        rows = self.class_indices[class_code]
        weights = np.ones(len(rows)) if self.weights is None else self.weights[rows]
        return weights / weights.sum()

    def compute_effective_size(self, class_code: int) -> float:
        """Return Kish's effective number of rows in one class, ignoring clusters."""
        rows = self.design.select_observed(self.class_indices[class_code])
        if self.weights is None:
            return len(rows) / self.design.n_repeats
        proportions = self.weights[rows] / self.weights[rows].sum()
        return float(1 / (proportions @ proportions)) / self.design.n_repeats

    def get_class_design_rows(self, class_code: int) -> DesignRows:
        """Return the design rows of one class's subjects, which are valid for that class only."""
        rows = self.class_indices[class_code]
        return DesignRows([self.exog[rows]] * self.n_classes, take_rows(self.scale_exog, rows))

    def compute_class_means(self, values: Floats) -> Floats:
        """Return the weighted mean of ``values`` in each class."""
        if sparse.issparse(values):
            return self._class_averaging @ values
        # BLAS is slower for a product with so few rows.
        return np.array([weights @ values for weights in self._class_averaging])

    @cached_property
    def _class_averaging(self) -> Floats:
        matrix = np.zeros((self.n_classes, len(self)))
        for code, rows in enumerate(self.class_indices):
            is_unweighted = self.weights is None
            matrix[code, rows] = (
                1 / len(rows) if is_unweighted else self.compute_normalized_weights(code)
            )
        return matrix

    def sum_by_unit(self, terms: Floats, rows: Ints | slice = ALL_ROWS) -> Floats:
        """As in `StudyDesign`."""
        return self.design.sum_by_unit(terms, rows)

    def renumber_classes(self, order: Ints) -> Sample:
        """Return the sample in which class ``order[k]`` is numbered k."""
        return replace(self, outcome=self.outcome.renumber(np.argsort(order)))

    def drop_covariates(self) -> Sample:
        """Return the sample with no covariates."""
        return replace(self, exog=self.exog[:, :0], scale_exog=None)

    def subset(self, rows: Ints) -> Sample:
        """Return these rows, in this order."""
        return self.select_rows(rows, self.design.subset(rows))

    def resample(self, counts: Floats) -> Sample:
        """Return the bootstrap sample that draws each subject ``counts`` times, as weights."""
        rows, design = self.design.resample(counts)
        return self.select_rows(rows, design, source_rows=rows)

    def select_rows(
        self,
        rows: Ints,
        design: StudyDesign,
        source_rows: Ints | None = None,
        outcome: Outcome | None = None,
    ) -> Sample:
        """Return these rows under the given ``design``, and with any other ``outcome``."""
        return Sample(
            self.values[rows],
            self.exog[rows],
            outcome or self.outcome.subset(rows),
            design,
            scale_exog=take_rows(self.scale_exog, rows),
            detection_limits=self.detection_limits,
            censoring=take_rows(self.censoring, rows),
            source_rows=source_rows,
        )


@dataclass(frozen=True)
class DesignRows:
    """Covariate values: their design rows as a subject of each class, and their scale rows."""

    exog: Sequence[Floats]
    scale_exog: Floats | None = None

    @classmethod
    def create_empty(cls, n_classes: int, n_rows: int = 1) -> DesignRows:
        """Return rows for a model that has no covariates."""
        return cls([np.empty((n_rows, 0))] * n_classes)

    def __len__(self) -> int:
        return self.exog[0].shape[0]

    @property
    def columns(self) -> Floats:
        """All the design matrices side by side; a sparse one as a column of row keys."""
        exog = [compute_row_keys(x)[:, None] if sparse.issparse(x) else x for x in self.exog]
        return np.hstack([*exog, *([] if self.scale_exog is None else [self.scale_exog])])

    @cached_property
    def _memo(self) -> dict[Hashable, Any]:
        return {}

    def memoize[Value](self, key: Hashable, compute: Callable[[], Value]) -> Value:
        """Return ``compute()``. For few rows it is cached, since every resample asks for it."""
        if len(self) > _MAX_MEMOIZED_ROWS:
            return compute()
        if key not in self._memo:
            self._memo[key] = compute()
        return self._memo[key]

    def __getitem__(self, rows: slice | Ints) -> DesignRows:
        return DesignRows([exog[rows] for exog in self.exog], take_rows(self.scale_exog, rows))
