"""Bootstrap refits of any model, and the evaluation of statistics on them."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from rocformula._core.design.bootstrap import Bootstrap, drop_failures
from rocformula._core.design.sample import Sample
from rocformula._core.inference.model import MarkerModel
from rocformula._core.typing import Bools, Floats, Ints
from rocformula.exceptions import SolverError

_REPLICATES_PER_TASK = 250


@dataclass(frozen=True)
class Replicates:
    """Each replicate's flattened ``coefficients`` for ``sample``; NaN where its refit failed."""

    sample: Sample
    bootstrap: Bootstrap
    coefficients: Floats

    @classmethod
    def from_model(cls, model: MarkerModel, bootstrap: Bootstrap) -> Replicates:
        """Refit the model to each resample."""
        return cls(model.sample, bootstrap, model.refit_replicates(bootstrap))

    @cached_property
    def is_fitted(self) -> Bools:
        """Whether the model could be fitted to each resample."""
        return np.logical_not(np.isnan(self.coefficients).any(axis=1))

    @property
    def n_failures(self) -> int:
        """The number of resamples to which the model could not be fitted."""
        return int(np.count_nonzero(~self.is_fitted))

    def compute_covariance(self) -> Floats:
        """Return the covariance; infinite intercepts are clipped to their finite range."""
        values = self.coefficients[self.is_fitted]
        is_finite = np.isfinite(values)
        lowest = values.min(axis=0, where=is_finite, initial=np.finfo(float).max)
        highest = values.max(axis=0, where=is_finite, initial=np.finfo(float).min)
        clipped = np.where(is_finite.any(axis=0), values.clip(lowest, highest), 0)
        return np.cov(clipped, rowvar=False)

    def compute_values(
        self, statistic: Callable[[MarkerModel], Floats], model: MarkerModel
    ) -> Floats:
        """Return a statistic of ``model``, in any orientation, in every successful replicate."""
        evaluate = partial(self._evaluate_batch, statistic, model, statistic(model).shape)
        values = self.bootstrap.run(evaluate, _REPLICATES_PER_TASK, "Bootstrap intervals")
        return drop_failures(values)

    def _evaluate_batch(
        self,
        statistic: Callable[[MarkerModel], Floats],
        model: MarkerModel,
        shape: tuple[int, ...],
        counts: Floats,
        indices: Ints,
    ) -> Floats:
        values = np.full((len(indices), *shape), np.nan)
        for row in np.flatnonzero(self.is_fitted[indices]):
            with suppress(SolverError):
                resample = self.sample.resample(counts[row])
                replicate = model.build_replicate(resample, self.coefficients[indices[row]])
                values[row] = statistic(replicate)
        return values
