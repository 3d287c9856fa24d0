"""Estimates and intervals for any measure of any model, by the delta method or the bootstrap."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import ClassVar, Self

import numpy as np
from scipy import special

from rocformula._core.batches import split_batches
from rocformula._core.design.bootstrap import Bootstrap
from rocformula._core.design.sample import DesignRows
from rocformula._core.inference.intervals import (
    Estimate,
    compute_critical_value,
    compute_percentile_interval,
)
from rocformula._core.inference.model import MarkerModel
from rocformula._core.inference.replicates import Replicates
from rocformula._core.typing import Floats, Ints

_CELLS_IN_CACHE = 100_000
_MAX_DENSE_CELLS = 500_000
_MAX_REPLICATE_CELLS = 20_000_000


def compute_cluster_df(model: MarkerModel) -> float:
    """Return the degrees of freedom that any clusters and strata leave the model's classes."""
    return model.sample.unit_weights.compute_cluster_df(model.classes)


@dataclass(frozen=True)
class Measure(ABC):
    """A quantity computed from a model at each of m covariate values, in T columns."""

    at: DesignRows

    #: Whether working memory grows with the number of subjects times the number of rows.
    is_dense: ClassVar[bool] = True
    #: Whether the covariate values are averaged over, which leaves one row.
    is_averaged: ClassVar[bool] = False

    @property
    def n_columns(self) -> int:
        """T, the number of columns."""
        return 1

    @abstractmethod
    def compute_value(self, model: MarkerModel) -> Floats:
        """Return the estimates, shape (m, T)."""

    @abstractmethod
    def compute_interval(self, model: MarkerModel, z: Floats) -> Estimate:
        """Return the estimates with intervals at the normal critical values ``z``."""

    def compute_interval_df(self, model: MarkerModel) -> Floats | float:
        """Return the df, for all columns or for each, by which ``z`` becomes Student's t.

        A measure whose intervals apply their own degrees of freedom returns infinity.
        """
        return model.sample.unit_weights.compute_interval_df(model.classes)

    def compute_resampled_interval(
        self, model: MarkerModel, replicates: Floats, z: Floats
    ) -> Estimate:
        """Return intervals from bootstrap ``replicates``, shape (B, m, T)."""
        return compute_percentile_interval(self.compute_value(model), replicates, z)

    def estimate(self, inference: Inference, alpha: float) -> Estimate:
        """Return the estimates with pointwise intervals."""
        return inference.compute_intervals(self, compute_critical_value(alpha))[0]

    def estimate_band(self, inference: Inference, alpha: float) -> list[Estimate]:
        """Return pointwise intervals, and simultaneous ones."""
        raise NotImplementedError(f"{type(self).__name__} has no simultaneous band.")

    def select_rows(self, rows: slice | Ints) -> Self:
        """Return the same measure at some of the covariate values."""
        return self if self.is_averaged else replace(self, at=self.at[rows])


@dataclass(frozen=True)
class Inference:
    """A model, with its bootstrap ``replicates`` if they provide the standard errors."""

    model: MarkerModel
    replicates: Replicates | None = None

    @classmethod
    def from_model(cls, model: MarkerModel, bootstrap: Bootstrap | None) -> Inference:
        """Refit the model to the resamples of ``bootstrap``, if there is one."""
        return cls(model, Replicates.from_model(model, bootstrap) if bootstrap else None)

    @property
    def bootstrap(self) -> Bootstrap | None:
        """The resampling scheme of `replicates`."""
        return self.replicates.bootstrap if self.replicates else None

    @property
    def n_failures(self) -> int:
        """As in `Replicates`; 0 without them."""
        return self.replicates.n_failures if self.replicates else 0

    @property
    def mirror(self) -> Inference:
        """The inference with the cases as the reference class."""
        return Inference(self.model.mirror, self.replicates)

    def select_pair(self, first: int, second: int) -> Inference:
        """Return the inference for two of the model's classes, with ``first`` as the controls."""
        return Inference(self.model.select_pair(first, second), self.replicates)

    @property
    def needs_analytic_floor(self) -> bool:
        """Whether resamples miss the variance of dominant or few units, or of model choice."""
        return self.replicates is not None and (
            self.model.has_model_error or self.model.sample.unit_weights.has_biased_resamples
        )

    def compute_intervals(self, measure: Measure, *critical_values: Floats) -> list[Estimate]:
        """Return the intervals at each critical value, which is one number or one for each row."""
        is_splittable = not (measure.is_averaged or self.replicates)
        if is_splittable and (subgroups := self.model.split_by_subgroup(measure.at)):
            return _compute_subgroup_intervals(subgroups, measure, critical_values)
        batches = []
        df = measure.compute_interval_df(self.model)
        quantiles = [*map(partial(_convert_to_student, df), critical_values)]
        for rows in self.split_rows(measure, measure.is_dense and not self.replicates):
            batch = measure.select_rows(rows)
            compute_interval: Callable[[Floats], Estimate] = partial(
                batch.compute_interval, self.model
            )
            if self.replicates:
                resampled = self.replicates.compute_values(batch.compute_value, self.model)
                compute_interval = partial(batch.compute_resampled_interval, self.model, resampled)
            batches.append(
                [
                    compute_interval(t[rows] if z.size > 1 else t)
                    for z, t in zip(critical_values, quantiles, strict=True)
                ]
            )
        intervals = [Estimate.stack(estimates) for estimates in zip(*batches, strict=True)]
        if self.needs_analytic_floor:
            analytic = Inference(self.model).compute_intervals(measure, *critical_values)
            return list(map(Estimate.span_intervals, intervals, analytic))
        return intervals

    def split_rows(self, measure: Measure, is_dense: bool) -> list[slice]:
        """Split the covariate values so that working arrays stay small."""
        if measure.is_averaged:
            return [slice(None)]
        sample = self.model.sample
        if is_dense:
            batch_size = _MAX_DENSE_CELLS // (measure.n_columns * len(sample))
        elif self.replicates:
            replicate_cells = measure.n_columns * len(self.replicates.coefficients)
            batch_size = _MAX_REPLICATE_CELLS // (
                replicate_cells + 10 * len(sample) * measure.is_dense
            )
        else:
            batch_size = _CELLS_IN_CACHE // (measure.n_columns * (1 + sample.exog.shape[1]))
        return split_batches(len(measure.at), batch_size)


def _compute_subgroup_intervals(
    subgroups: Sequence[tuple[Ints, MarkerModel]],
    measure: Measure,
    critical_values: Sequence[Floats],
) -> list[Estimate]:
    """Give each row the intervals of its subgroup's model, which knows their sample sizes."""
    parts = [
        Inference(model).compute_intervals(
            measure.select_rows(rows), *(z[rows] if z.size > 1 else z for z in critical_values)
        )
        for rows, model in subgroups
    ]
    order = np.concatenate([rows for rows, _ in subgroups]).argsort()
    return [Estimate.stack(estimates)[order] for estimates in zip(*parts, strict=True)]


def _convert_to_student(df: Floats | float, z: Floats) -> Floats:
    """Return Student's critical values at the levels of the normal ones."""
    return z if np.isinf(df).all() else np.asarray(-special.stdtrit(df, special.ndtr(-z)))
