"""The outcome of a study in which only some subjects had the reference test."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, Self, override

import numpy as np

from rocformula._core.design.logit import Logit
from rocformula._core.design.outcome import Outcome
from rocformula._core.design.splines import fit_flexible_logit
from rocformula._core.design.study_design import StudyDesign
from rocformula._core.typing import Floats

type Correction = Literal["spe", "ipw", "msi", "fi"]

CORRECTIONS: dict[Correction, str] = {
    "spe": "doubly robust",
    "ipw": "inverse probability weighting",
    "msi": "mean score imputation",
    "fi": "full imputation",
}
# With none observed, the upper 95% confidence limit of a Poisson count is 3.
_MIN_HEAVY_SUBJECTS = 3


@dataclass(frozen=True, eq=False)
class PartlyVerifiedOutcome(Outcome):
    """Classes that are missing at random, given ``exog``.

    Attributes
    ----------
    exog : ndarray, shape (n, q)
        The design of the verification model, without an intercept.
    has_marker : bool
        Whether ``exog`` uses the marker. If not, the class model adds it.
    """

    correction: Correction
    exog: Floats
    has_marker: bool

    needs_model = True
    row_fields = ("class_codes", "exog")

    @property
    @override
    def uses_marker(self) -> bool:
        return self.correction != "ipw" and not self.has_marker

    @property
    @override
    def allows_batches(self) -> bool:
        return self.correction == "ipw"

    @override
    def fit(self, design: StudyDesign, marker: Floats, covariates: Floats) -> VerificationFit:
        is_verified = (self.class_codes >= 0).astype(np.intp)
        selection = Logit.fit(self.exog, is_verified, 2, design.weights)
        predictors = (self.exog, *([marker] if self.uses_marker else []), covariates)
        return VerificationFit(self, design, self.correction, selection, predictors)


@dataclass(frozen=True, eq=False)
class VerificationFit:
    """An `OutcomeFit` from logistic models of verification and of the class.

    With Y the class indicators, ρ their fitted probabilities and a the `observed_label_weights`, a
    subject's weights are aY + (1 - a)ρ. Inverse probability weighting has no ρ.
    """

    outcome: PartlyVerifiedOutcome
    design: StudyDesign
    correction: Correction
    selection: Logit
    class_predictors: tuple[Floats, ...]

    @cached_property
    def observed_only(self) -> Self:
        """As in `OutcomeFit`."""
        return self if self.correction == "ipw" else replace(self, correction="ipw")

    @cached_property
    def _imputation(self) -> Logit:
        # Imputation alone is only as right as this model, whereas "spe" also has the propensity's.
        fit = fit_flexible_logit if self.correction in ("fi", "msi") else Logit.fit
        return fit(
            np.hstack(self.class_predictors),
            self.outcome.class_codes,
            self.outcome.n_classes,
            self.design.weights,
        )

    @cached_property
    def propensity_scores(self) -> Floats:
        """Each subject's fitted probability of being verified."""
        return self.selection.compute_probabilities()[1]

    @cached_property
    def observed_label_weights(self) -> Floats:
        """The weight of each subject's observed class, apart from its sampling weight."""
        is_verified = self.outcome.class_codes >= 0
        if self.correction in ("msi", "fi"):
            return np.where(is_verified, float(self.correction == "msi"), 0.0)
        zeros = np.zeros(len(is_verified))
        return np.divide(1, self.propensity_scores, out=zeros, where=is_verified)

    @cached_property
    def unobserved_proportions(self) -> Floats:
        """The proportion of each class's weight that one unobserved, rarely verified member has.

        Let w be the inverse propensity of a typical subject. A class may have members of that
        weight although none was verified, and its residuals then omit their variance. The
        proportion falls to 0 once `_MIN_HEAVY_SUBJECTS` such members were seen.
        """
        weights = self.outcome.class_indicators * self.observed_only.observed_label_weights
        totals = weights.sum(axis=1)
        typical_weight = np.vdot(weights, weights) / totals.sum()
        heavy_counts = np.sum((weights / typical_weight) ** 3, axis=1)
        # A class that is merely small already has the variance of its size.
        expected_counts = np.minimum(np.count_nonzero(weights, axis=1), _MIN_HEAVY_SUBJECTS)
        deficits = np.maximum(expected_counts - heavy_counts, 0).round(9)
        return deficits / _MIN_HEAVY_SUBJECTS * typical_weight / totals

    @cached_property
    def _observed_and_imputed(self) -> tuple[Floats, Floats]:
        """Y and ρ, each times the sampling weights, shape (M, n)."""
        weights = 1.0 if self.design.weights is None else self.design.weights
        observed = self.outcome.class_indicators * weights
        if self.correction == "ipw":
            return observed, np.zeros_like(observed)
        return observed, self._imputation.compute_probabilities() * weights

    @cached_property
    def class_weights(self) -> Floats:
        """As in `OutcomeFit`."""
        observed, imputed = self._observed_and_imputed
        return self.observed_label_weights * observed + (1 - self.observed_label_weights) * imputed

    def propagate_influence(self, gradient: Floats) -> Floats:
        """As in `OutcomeFit`."""
        observed, imputed = self._observed_and_imputed
        label_weights = self.observed_label_weights
        effects = np.einsum("gkn,gn->kn", gradient, self.class_weights)
        if self.correction in ("spe", "ipw"):
            by_propensity = -np.einsum(
                "gkn,gn->kn", gradient, label_weights**2 * (observed - imputed)
            )
            by_probability = np.stack([np.zeros_like(by_propensity), by_propensity])
            effects += self.selection.compute_gradient(by_probability) @ self.selection.influence
        if self.correction != "ipw":
            by_probability = gradient * ((1 - label_weights) * imputed.sum(axis=0))
            imputation = self._imputation
            effects += imputation.compute_gradient(by_probability) @ imputation.influence
        return effects
