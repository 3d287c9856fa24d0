"""ROC curves and their areas from two conditional distributions, at many covariate values."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from rocformula._core.design.sample import DesignRows
from rocformula._core.distributions.conditional import Conditional
from rocformula._core.inference.curve_intervals import pin_curve_ends
from rocformula._core.inference.model import MarkerModel
from rocformula._core.typing import Floats

FULL_RANGE = (0.0, 1.0)
FINE_FPR = np.arange(1001) / 1000


@dataclass(frozen=True)
class PositiveRate:
    """The proportion of a class that counts as positive.

    The proportion ``above`` the cut-off counts, plus ``tie_credit`` times that ``tied`` with it.
    """

    above: Floats
    tied: Floats | float = 0.0
    tie_credit: Floats | float = 0.0

    @property
    def value(self) -> Floats:
        """The proportion."""
        return self.above + self.tie_credit * self.tied

    def compute_variance(self) -> Floats:
        """Return the variance of one subject's contribution, which ties make less than binomial."""
        value = self.value
        tie_correction = self.tie_credit * (1 - self.tie_credit) * self.tied
        return np.maximum(value * (1 - value) - tie_correction, 0)


def compute_placement_area(low: Floats, high: Floats, fpr_range: tuple[float, float]) -> Floats:
    """Return a case's contribution to the area, if its placement is uniform on (low, high)."""
    if fpr_range == FULL_RANGE:
        return 1 - (low + high) / 2
    start, stop = fpr_range
    clipped_low, clipped_high = np.clip(low, start, stop), np.clip(high, start, stop)
    length_before = np.clip(np.minimum(high, start) - low, 0, None)
    length_within = clipped_high - clipped_low
    midpoint = (clipped_low + clipped_high) / 2
    integral = length_before * (stop - start) + length_within * (stop - midpoint)
    is_tied = high > low
    return np.where(is_tied, integral / np.where(is_tied, high - low, 1), stop - clipped_low)


def extract_corners(fpr: Floats, sensitivity: Floats) -> Floats:
    """Return the path from (0, 0) through these points to (1, 1), without redundant points."""
    # Tied values, as at a detection limit, each repeat the two ends of their block.
    path = np.maximum.accumulate(np.c_[[0, 0], [fpr, sensitivity], [1, 1]], axis=1)
    path = path[:, np.append(True, np.diff(path).any(axis=0))]
    is_collinear = (path[:, 2:] == path[:, :-2]).any(axis=0)
    return path[:, np.r_[True, ~is_collinear, True]]


class ClassPair(NamedTuple):
    """Controls and cases at the same covariate values, with larger markers meaning disease."""

    controls: Conditional
    cases: Conditional

    @classmethod
    def from_model(cls, model: MarkerModel, at: DesignRows) -> ClassPair:
        """Return a model's first two classes at these covariate values."""
        return cls(model.get_conditional(0, at), model.get_conditional(1, at))

    def compute_positive_rates(self, fpr: Floats) -> tuple[PositiveRate, PositiveRate]:
        """Return the controls' and the cases' positive rates at each false positive rate."""
        cutoff = self.controls.isf(fpr)
        controls_above, controls_at_or_above = self.controls.sf(cutoff)
        cases_above, cases_at_or_above = self.cases.sf(cutoff)
        controls_tied = controls_at_or_above - controls_above
        tie_credit = np.clip((fpr - controls_above) / np.maximum(controls_tied, 1e-300), 0, 1)
        return (
            PositiveRate(controls_above, controls_tied, tie_credit),
            PositiveRate(cases_above, cases_at_or_above - cases_above, tie_credit),
        )

    def compute_sensitivity(self, fpr: Floats) -> Floats:
        """Return equation (3) of Duan and Zhou, interpolated linearly across each block of ties."""
        return pin_curve_ends(self.compute_positive_rates(fpr)[1].value, fpr)

    def compute_attained_sensitivity(self, fpr: Floats) -> Floats:
        """Return `compute_sensitivity`, but at ``fpr`` 0 count the cases above every control."""
        tpr = self.compute_positive_rates(fpr)[1].value
        return pin_curve_ends(tpr, fpr, 0.0 if self.controls.is_continuous else tpr)

    def compute_vertices(self) -> Floats:
        """Return the false and true positive rates at the vertices of the first row's curve."""
        if self.controls.is_continuous:
            return np.array([FINE_FPR, self.compute_sensitivity(FINE_FPR)[0]])
        atoms = self.controls.get_atoms()
        # In descending order, each control value adds the cases above it, then those tied with it.
        fpr, tpr = (np.stack(marker.sf(atoms), axis=-1)[0, ::-1].ravel() for marker in self)
        return extract_corners(fpr, tpr)

    def compute_area(self, fpr_range: tuple[float, float]) -> Floats:
        """Return the exact area under the curve, shape (m, 1)."""
        low, high = self.cases.map_atoms(self.controls.sf)
        return self.cases.compute_mean(compute_placement_area(low, high, fpr_range))

    def compute_area_gradients(self, fpr_range: tuple[float, float]) -> tuple[Floats, Floats]:
        """Return the area's gradients in the masses of the control atoms and of the case atoms.

        The first is defined up to a constant, and the second has the area as its mean.
        """
        low, high, control_gradient = self.controls.compute_placements(self.cases)
        if fpr_range != FULL_RANGE:
            tpr_range = self.compute_sensitivity(np.array(fpr_range))
            control_gradient = np.clip(control_gradient, tpr_range[:, :1], tpr_range[:, 1:])
        return control_gradient, compute_placement_area(low, high, fpr_range)
