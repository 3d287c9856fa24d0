"""The marker's distribution in each class as it was observed, with no covariate in the model."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self, override

import numpy as np

from rocformula._core.design.bootstrap import Bootstrap
from rocformula._core.design.sample import DesignRows, Sample
from rocformula._core.design.study_design import take_rows
from rocformula._core.distributions.conditional import NO_GRADIENT, Conditional
from rocformula._core.distributions.errors import (
    EmpiricalDistribution,
    FittedDistribution,
    NormalDistribution,
)
from rocformula._core.distributions.location_scale import LocationScaleConditional
from rocformula._core.inference.influence import Influence
from rocformula._core.models.adjusted_scores import AdjustedScores
from rocformula._core.models.adjustment import Adjustment
from rocformula._core.models.residual_model import ResidualModel
from rocformula._core.rank_kernel.ranking import Ties
from rocformula._core.rank_kernel.statistics import RankStatistics
from rocformula._core.ranks import compute_rounding_noise, find_tie_starts
from rocformula._core.typing import Floats


@dataclass(frozen=True, eq=False)
class EmpiricalFit:
    """Scores, and how their distributions are estimated.

    With a ``reference`` class, the markers of ``source`` are adjusted for its covariates. If it
    ``is_batched``, each marker is a score, and only the rank statistics apply.
    """

    source: Sample
    ties: Ties = "fair"
    is_normal: bool = False
    reference: int | None = None
    known_adjustment: Adjustment | None = None
    is_batched: bool = False

    @cached_property
    def adjusted_scores(self) -> AdjustedScores | None:
        """The adjustment, if there is a ``reference``."""
        if self.reference is None:
            return None
        return AdjustedScores(self.source, self.reference, self.known_adjustment, self.is_batched)

    @cached_property
    def sample(self) -> Sample:
        """The rows with their scores."""
        sample = self.adjusted_scores.sample if self.adjusted_scores else self.source
        return sample.drop_covariates() if sample.exog.shape[1] else sample

    def compute_rank_statistics(self, sign: int) -> RankStatistics:
        """Return the indices of ``sign`` times the scores, by the rank kernel."""
        adjusted = self.adjusted_scores
        sample = adjusted.sample if adjusted else self.sample
        return RankStatistics(sample, self.ties, self.is_normal, self.is_batched, sign, adjusted)

    @cached_property
    def tie_offset(self) -> float:
        """How far each class is shifted below the one before, to put strict ties out of order."""
        if self.ties == "fair":
            return 0.0
        ordered = np.sort(self.sample.marker)
        distances = np.diff(ordered[find_tie_starts(ordered)])
        return float(distances.min(initial=max(np.abs(ordered).max(), 1))) / self.sample.n_classes


@dataclass(frozen=True)
class EmpiricalModel(ResidualModel[EmpiricalFit]):
    """A `MarkerModel` that also has `rank_statistics`, a fast path for the full-range indices."""

    @cached_property
    def rank_statistics(self) -> RankStatistics:
        """The indices of all the classes, in the order of their codes."""
        return self.fit.compute_rank_statistics(self.sign)

    @cached_property
    @override
    def error_distributions(self) -> list[FittedDistribution]:
        sample = self.sample
        distributions: list[FittedDistribution] = []
        for code in self.classes:
            rows = sample.class_indices[code]
            scores = self.sign * sample.marker[rows]
            weights = take_rows(sample.weights, rows)
            distributions.append(
                NormalDistribution(scores, weights, 1)
                if self.fit.is_normal
                else EmpiricalDistribution(scores, weights, 0.0)
            )
        return distributions

    @property
    @override
    def has_independent_errors(self) -> bool:
        return self.sample.design.is_iid and not self.fit.is_normal and self.fit.reference is None

    def get_conditional(self, position: int, rows: DesignRows) -> LocationScaleConditional:
        """As in `MarkerModel`."""
        location = np.full((len(rows), 1), -position * self.fit.tie_offset)
        return LocationScaleConditional(
            position,
            self.error_distributions[position],
            location,
            np.ones((1, 1)),
            compute_rounding_noise(np.abs(location)),
            lambda: np.empty((1, len(rows), 0)),
            is_continuous=self.fit.is_normal,
        )

    def compute_gradient(
        self,
        statistic: Callable[..., Floats],
        markers: Sequence[Conditional],
        get_step: Callable[[], Floats],
        relative_step: float,
    ) -> Floats:
        """As in `MarkerModel`."""
        return NO_GRADIENT

    @override
    def _linearize(self, by_position: Mapping[int, Floats], gradient: Floats) -> Influence:
        influence = super()._linearize(by_position, gradient)
        adjusted = self.fit.adjusted_scores
        return adjusted.add_error(influence) if adjusted else influence

    def refit_replicates(self, bootstrap: Bootstrap) -> Floats:
        """As in `MarkerModel`. There are no coefficients: `build_replicate` refits."""
        return np.empty((bootstrap.options.n_boot, 0))

    def build_replicate(self, sample: Sample, coefficients: Floats) -> Self:
        """As in `MarkerModel`."""
        assert sample.source_rows is not None
        source = self.fit.source.select_rows(sample.source_rows, sample.design)
        return replace(self, fit=replace(self.fit, source=source, known_adjustment=None))
