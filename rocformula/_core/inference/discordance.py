"""Tests of a difference that few subjects, or none, are discordant on.

Wald's variance comes from the discordant subjects, so it vanishes with them, whereas a true
difference of δ needs a proportion δ of them.
"""

from typing import NamedTuple

import numpy as np
from scipy import special

from rocformula._core.inference.model import MarkerModel
from rocformula._core.ranks import find_tie_starts
from rocformula._core.typing import Bools, Floats

#: A change in a binary test's result moves a subject's placement value by this much.
_BINARY_STEP = 0.5
# Markers with finer steps differ a little in most subjects, which Wald's variance describes.
_MIN_STEP = 0.1
_N_BISECTIONS = 45


class SubjectSteps(NamedTuple):
    """A difference that is a mean over ``size`` subjects, whose terms move by about ``step``.

    ``step`` is 1 for a rate at a cut-off, 1/2 for a binary test's AUC, and 0 for a fine marker.
    """

    step: Floats | float
    size: float

    def floor_step(self, has_no_variance: Bools) -> SubjectSteps:
        """Use at least a binary test's step where no subject shows how large a step can be."""
        return self._replace(step=np.maximum(self.step, _BINARY_STEP * has_no_variance))

    def compute_unobserved_margin(self, tail_probability: float) -> Floats:
        """Return the exact binomial limit for discordant subjects of whom none was sampled."""
        return np.asarray(self.step * (1 - tail_probability ** (1 / self.size)))

    def compute_unobserved_pvalue(self, excess: Floats) -> Floats:
        """Return the probability of sampling none of the subjects that would explain ``excess``."""
        proportion = np.abs(excess) / np.maximum(self.step, 1e-100)
        return np.where(np.greater(self.step, 0), np.maximum(1 - proportion, 0) ** self.size, 0)

    def infer_discordant_rates(self, difference: Floats, std_err: Floats) -> DiscordantRates:
        """Return the proportions of steps up and down that give this difference and its error."""
        step = np.maximum(self.step, 1e-100) + np.zeros_like(difference)
        net_rate = difference / step
        total_rate = np.maximum(
            (self.size - 1) * (std_err / step) ** 2 + net_rate**2, abs(net_rate)
        )
        is_sparse = (total_rate < 1) & np.greater(self.step, 0)
        return DiscordantRates(
            net=np.where(is_sparse, net_rate, 0),
            total=np.where(is_sparse, total_rate, 0),
            step=np.where(is_sparse, step, 0),
            size=self.size,
        )


class DiscordantRates(NamedTuple):
    """The ``net`` and ``total`` proportions of discordant subjects, for Tango's score test.

    ``step`` is 0 where the subjects differ too much to be such counts, and the test is void.
    """

    net: Floats
    total: Floats
    step: Floats
    size: float

    def _compute_score(self, null: Floats) -> Floats:
        """Return the statistic, whose variance is estimated with the net rate fixed at ``null``."""
        down = (self.total - self.net) / 2
        linear = (2 - self.net) * null - self.total
        discriminant = np.maximum(linear**2 + 8 * down * null * (1 - null), 0)
        null_down = (np.sqrt(discriminant) - linear) / 4
        variance = np.maximum(2 * null_down + null * (1 - null), 1e-100) / self.size
        return (self.net - null) / np.sqrt(variance)

    def compute_score_pvalue(self, margin: float) -> Floats:
        """Return the one-sided p-value against the difference ``margin``."""
        null = margin / np.maximum(self.step, 1e-100)
        is_possible = np.abs(null) < 1
        return special.ndtr(-np.abs(self._compute_score(null * is_possible))) * is_possible

    def compute_score_margins(self, tail_probability: float) -> Floats:
        """Return the distances from the estimate to the lower and the upper limit, stacked."""
        inner = np.stack([self.net, self.net])
        outer = np.stack([np.full_like(self.net, bound) for bound in (-1, 1)])
        z = -special.ndtri(tail_probability)
        for _ in range(_N_BISECTIONS):
            middle = (inner + outer) / 2
            is_rejected = np.abs(self._compute_score(middle)) > z
            inner = np.where(is_rejected, inner, middle)
            outer = np.where(is_rejected, middle, outer)
        return np.abs(inner - self.net) * self.step


def compute_rank_steps(model: MarkerModel, size: float) -> SubjectSteps:
    """Return the steps of an area: the widest gap between the midranks of adjacent tied values."""
    values = np.sort(model.sample.values[:, :1].ravel())
    counts = np.diff(find_tie_starts(values), append=len(values))
    if len(counts) in (1, len(values)):
        return SubjectSteps(_BINARY_STEP * (len(counts) == 1), size)
    step = float((counts[1:] + counts[:-1]).max() / 2 / len(values))
    return SubjectSteps(step if step >= _MIN_STEP else 0.0, size)
