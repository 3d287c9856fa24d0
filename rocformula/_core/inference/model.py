"""The interface between a fitted model and the accuracy measures or the bootstrap."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple, Protocol, Self

import numpy as np

from rocformula._core.design.bootstrap import Bootstrap
from rocformula._core.design.sample import DesignRows, Sample
from rocformula._core.distributions.conditional import NO_GRADIENT, Conditional
from rocformula._core.inference.influence import Influence
from rocformula._core.typing import Floats, Ints


class TailTerm(NamedTuple):
    """An estimate's ``slope`` in the probability that a class exceeds one of its quantiles.

    That tail probability is ``level``, and one subject's contribution to it has this ``variance``.
    """

    marker: Conditional
    slope: Floats | float
    level: Floats
    variance: Floats


class PointError(NamedTuple):
    """A standard error, and each source's expected shift per standard error of the estimate.

    ``sizes`` are the effective sample sizes of the tail probabilities, and ``tail_shifts`` are in
    standard errors of those probabilities.
    """

    std_err: Floats
    sizes: Sequence[Floats]
    tail_shifts: Sequence[Floats]
    parameter_shift: Floats

    @classmethod
    def from_covariances(
        cls,
        parameter_variance: Floats | float,
        loadings: Sequence[Floats],
        tail_covariances: Sequence[Any],
        sizes: Sequence[Floats],
        parameter_covariances: Floats = NO_GRADIENT,
    ) -> PointError:
        """Combine an estimate's covariances with the parameters and the standardized tails.

        The variance is ``parameter_variance``, plus ``loadings`` times ``tail_covariances``.
        """
        variance = parameter_variance + sum(
            loading * covariance for loading, covariance in zip(loadings, tail_covariances)
        )
        std_err = np.sqrt(np.maximum(variance, 0))
        divisor = np.where(std_err > 0, std_err, np.inf)
        tail_shifts = [
            np.clip(covariance * np.sqrt(size) / divisor, -1, 1)
            for covariance, size in zip(tail_covariances, sizes)
        ]
        return cls(std_err, sizes, tail_shifts, parameter_covariances / divisor[..., None])


class HasSample(Protocol):
    """Any fit."""

    @property
    def sample(self) -> Sample:
        """The rows that it was fitted to."""


class MarkerModel(HasSample, Protocol):
    """A model of the marker times ``sign``. A *position* indexes `classes`; 0 is the controls."""

    @property
    def sign(self) -> int:
        """-1 where low markers mean disease, and otherwise 1."""

    @property
    def classes(self) -> tuple[int, ...]:
        """The class code at each position."""

    @property
    def mirror(self) -> Self:
        """The model with its sign and its classes reversed, whose curve gives specificities."""

    @property
    def has_model_error(self) -> bool:
        """Whether the errors include the model's uncertainty, which refits do not show."""

    def split_by_subgroup(self, rows: DesignRows) -> list[tuple[Ints, MarkerModel]]:
        """Return indices of ``rows`` with the model of their own subjects, if all have one."""

    def select_pair(self, first: int, second: int) -> Self:
        """Return the model of the classes at two positions, with ``first`` as the controls."""

    def get_conditional(self, position: int, rows: DesignRows) -> Conditional:
        """Return one class's marker distribution at these covariate values."""

    def compute_gradient(
        self,
        statistic: Callable[..., Floats],
        markers: Sequence[Conditional],
        get_step: Callable[[], Floats],
        relative_step: float,
    ) -> Floats:
        """Return the gradient (m, T, p) of a rank statistic of the smoothed markers.

        A finite difference may shift a location by ``get_step()``, and a log scale by
        ``relative_step``.
        """

    def compute_influence(
        self, mass_gradients: Sequence[tuple[Conditional, Floats]], gradient: Floats
    ) -> Influence:
        """Return the error of estimates from their derivatives in each marker's masses.

        The derivatives have shape (m, K) or (m, T, K), and the estimates are flattened.
        """

    def compute_tail_error(self, terms: Sequence[TailTerm], gradient: Floats) -> PointError:
        """Return the error of estimates that depend on one tail probability of each class.

        ``terms`` is ordered by position. Unlike `compute_influence`, this allocates no array of
        the sample's length for each estimate.
        """

    def compute_tail_size(self, position: int, level: Floats) -> Floats:
        """Return the effective sample size of a class's tail probability."""

    def refit_replicates(self, bootstrap: Bootstrap) -> Floats:
        """Return the coefficients of each resample, or NaN where the fit fails."""

    def build_replicate(self, sample: Sample, coefficients: Floats) -> Self:
        """Return the model of a resample, given its row of `refit_replicates`."""


class CovariateModel(MarkerModel, Protocol):
    """A model of a marker given covariates, which gives the cases placement values."""

    def compute_placement_influence(
        self, marker: Conditional, low: Floats, high: Floats, weights: Floats, gradient: Floats
    ) -> Influence:
        """Return the error of a weighted sum over rows of the tail probability at a point.

        A row's point is uniform over its quantiles of tail probability ``low`` to ``high``.
        """

    def compute_quantile_influence(
        self, marker: Conditional, levels: Floats, weights: Floats
    ) -> Influence:
        """Return the error of T weighted sums over rows of the tail probability at a quantile.

        ``levels[1]`` is that probability, and ``levels[[0, 2]]`` is a window for the density.
        """


@dataclass(frozen=True)
class OrientedModel[Fit: HasSample]:
    """A fit with a sign and a sequence of its classes; by default, all of them in order."""

    fit: Fit
    sign: int
    classes: tuple[int, ...] = ()

    has_model_error = False

    def __post_init__(self) -> None:
        object.__setattr__(self, "classes", self.classes or tuple(range(self.sample.n_classes)))

    @property
    def sample(self) -> Sample:
        return self.fit.sample

    @cached_property
    def mirror(self) -> Self:
        return replace(self, sign=-self.sign, classes=self.classes[::-1])

    def select_pair(self, first: int, second: int) -> Self:
        sign = self.sign if first < second else -self.sign
        return replace(self, sign=sign, classes=(self.classes[first], self.classes[second]))

    def split_by_subgroup(self, rows: DesignRows) -> list[tuple[Ints, MarkerModel]]:
        return []


def get_effective_sizes(model: MarkerModel) -> list[float]:
    """Return the effective number of independent subjects in each of the model's classes."""
    return model.sample.unit_weights.subject_sizes[list(model.classes)].tolist()


def get_conditionals(model: MarkerModel, at: DesignRows) -> list[Conditional]:
    """Return each class's marker distribution at these covariate values."""
    return [model.get_conditional(position, at) for position in range(len(model.classes))]


def get_adjacent_models(model: MarkerModel) -> list[MarkerModel]:
    """Return the model of each class against the next."""
    return [model.select_pair(low, high) for low, high in pairwise(range(len(model.classes)))]
