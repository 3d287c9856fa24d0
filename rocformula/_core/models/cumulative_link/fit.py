"""A fitted cumulative link model, with the sampling error of its coefficients and its cuts."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rocformula._core.basis import Term
from rocformula._core.design.sample import Sample
from rocformula._core.inference.influence import Influence
from rocformula._core.models.cumulative_link.baseline import Baseline, quantize_marker
from rocformula._core.models.cumulative_link.designs import (
    FlexibleDesign,
    FormulaDesign,
    LinkDesign,
)
from rocformula._core.models.cumulative_link.likelihood import (
    ClassLikelihood,
    ClassRows,
    Information,
)
from rocformula._core.models.cumulative_link.links import LINKS, Link
from rocformula._core.models.cumulative_link.newton import (
    LinkParameters,
    compute_information,
    maximize_likelihoods,
)
from rocformula._core.models.projection import compute_residual_df
from rocformula._core.ranks import sort_with_order
from rocformula._core.sparse import check_dense
from rocformula._core.typing import Floats
from rocformula.exceptions import SolverError

_SEPARATION_MESSAGE = (
    "The likelihood has no maximum: the data are separated. The status, a covariate or a factor "
    "level puts some rows entirely above the others, or gives them zero variance. Merge rare "
    'levels, remove that term or scale=, or pass baseline="separate". CQR\'s flexible curves '
    "can be fitted to separated data."
)


@dataclass(frozen=True)
class CumulativeLinkFit:
    """A fitted model. With `has_iid_errors`, the covariance is the inverse information."""

    sample: Sample
    link: Link
    design: LinkDesign
    baseline: Baseline
    params: LinkParameters
    has_iid_errors: bool = False

    @cached_property
    def class_likelihoods(self) -> list[ClassLikelihood]:
        """Each class's likelihood."""
        return [
            rows.evaluate_likelihood(self.link, self.params.cuts, self.params.coefficients)
            for rows in build_class_rows(self.sample, self.design, self.baseline)
        ]

    @property
    def log_likelihood(self) -> float:
        """The log-likelihood, with the sampling weights as frequency weights."""
        weights = self.sample.weights
        return sum(
            float((likelihood.log_likelihood * (1 if weights is None else weights[rows])).sum())
            for likelihood, rows in zip(self.class_likelihoods, self.sample.class_indices)
        )

    @cached_property
    def _information_and_covariance(self) -> tuple[Information, Floats]:
        information, covariance = compute_information(
            self.class_likelihoods, self.baseline.size, self.params.precision
        )
        if np.isnan(covariance).any():
            raise SolverError(_SEPARATION_MESSAGE)
        return information, covariance

    @property
    def information(self) -> Information:
        """The information at the maximum."""
        return self._information_and_covariance[0]

    @property
    def _model_covariance(self) -> Floats:
        """The inverse of the coefficients' penalized profile information."""
        return self._information_and_covariance[1]

    @cached_property
    def df(self) -> float:
        """The effective number of coefficients."""
        return float((1 - self._model_covariance.diagonal() * self.params.precision).sum())

    @property
    def has_model_covariance(self) -> bool:
        """Whether the covariance is the inverse information; never with weights or clusters."""
        return self.has_iid_errors and self.sample.design.is_iid

    def compute_cut_effects(self, loadings: Floats) -> dict[int, Floats]:
        """Return, by class, each row's effect on k linear combinations of the cuts.

        ``loadings`` (k, cuts) are the combinations times the cuts' inverse information.
        """
        return {
            code: np.ascontiguousarray(
                (likelihood.score_matrix @ loadings[:, likelihood.rows.span].T).T
            )
            for code, likelihood in enumerate(self.class_likelihoods)
        }

    @cached_property
    def influence(self) -> Floats:
        """Each unit's effect on the coefficients, shape (p, units)."""
        class_scores = self.compute_cut_effects(-self.information.cut_sensitivity.T)
        for scores, likelihood in zip(class_scores.values(), self.class_likelihoods):
            scores[likelihood.rows.columns] += likelihood.compute_coefficient_scores()
        return self._model_covariance @ Influence(self.sample, class_scores).total_effects

    @cached_property
    def regression_covariance(self) -> Floats:
        """The coefficients' covariance, including the variance of the bias from any prior."""
        covariance = self._model_covariance
        if self.has_model_covariance:
            return covariance
        n_units = self.sample.design.n_units
        # The second is larger where the clusters have fixed effects.
        residual_df = max(
            n_units - self.df, compute_residual_df(self.sample, self.sample.exog, round(self.df))
        )
        factor = self.sample.design.get_sandwich_factor(n_units, residual_df)
        sandwich = self.influence @ self.influence.T * factor
        return sandwich + covariance * self.params.precision @ covariance


def build_class_rows(sample: Sample, design: LinkDesign, baseline: Baseline) -> list[ClassRows]:
    """Return each class's rows, with weights that sum to their effective size."""
    class_rows = []
    row_weights = sample.design.row_weights
    for code, rows in enumerate(sample.class_indices):
        location, scale, columns = design.build_matrices(code, sample.get_class_design_rows(code))
        class_rows.append(
            ClassRows(
                span=baseline.spans[code],
                cut_indices=baseline.find_cut_indices(sample, code),
                location_design=np.ascontiguousarray(location.T),
                scale_design=np.ascontiguousarray(scale.T),
                columns=columns,
                weights=row_weights[rows] * compute_weight_factor(sample, design, code),
            )
        )
    return class_rows


def compute_weight_factor(sample: Sample, design: LinkDesign, class_code: int) -> float:
    """Return the factor that scales a class's weights to an effective number of rows."""
    if (weights := sample.weights) is None:
        return 1.0
    # Classes that have no coefficient in common can be scaled separately.
    if isinstance(design, FlexibleDesign):
        weights = weights[sample.class_indices[class_code]]
    return float(weights.sum() / (weights @ weights))


def compute_marginal_cuts(class_rows: Sequence[ClassRows], link: Link) -> Floats:
    """Return the cuts (..., cuts) of about the best fit with zero coefficients."""
    counts = np.zeros((*class_rows[0].weights.shape[:-1], class_rows[-1].span.stop))
    for rows in class_rows:
        counts[..., rows.span] += rows.sum_by_cut(np.multiply.outer([0, 1], rows.weights))
    cuts = np.empty_like(counts)
    for span in {rows.span for rows in class_rows}:
        # A step that has only censored rows still needs a positive probability.
        min_counts = 1e-6 * counts[..., span].mean(axis=-1, keepdims=True)
        masses = np.maximum(counts[..., span][..., 1:], min_counts)
        cumulative = np.cumulative_sum(masses, axis=-1, include_initial=True)
        cuts[..., span] = link.compute_quantile(cumulative / cumulative[..., -1:], 1)
    return cuts


def _fit_design(
    sample: Sample, link: Link, design: LinkDesign, has_shared_baseline: bool, has_iid_errors: bool
) -> CumulativeLinkFit:
    """Maximize the likelihood, starting from the model with zero coefficients."""
    baseline = Baseline.from_sample(sample, has_shared_baseline)
    # Sorting the rows by their cut improves cache locality.
    class_rows = [
        rows.take_rows(sort_with_order(rows.cut_indices[0].astype(float))[0][None])
        for rows in build_class_rows(sample, design, baseline)
    ]
    prior = design.prior
    cuts = compute_marginal_cuts(class_rows, link)
    start = LinkParameters(cuts, np.zeros((1, len(prior.precision))), prior.precision)
    is_adaptive = (prior.block_codes >= 0).any()
    maximum = maximize_likelihoods(class_rows, link, start, prior if is_adaptive else None)
    if np.isnan(maximum.cuts).any():
        raise SolverError(_SEPARATION_MESSAGE)
    params = LinkParameters(maximum.cuts[0], maximum.coefficients[0], maximum.precision)
    return CumulativeLinkFit(sample, link, design, baseline, params, has_iid_errors)


def fit_formula(
    sample: Sample,
    link: str,
    has_shared_baseline: bool = False,
    has_class_scale: bool = False,
    has_iid_errors: bool = False,
    reference: int = 0,
) -> CumulativeLinkFit:
    """Fit the sample's design matrices, without a penalty."""
    check_dense(sample.exog, "TransformationModel")
    design = FormulaDesign.from_sample(sample, has_shared_baseline, has_class_scale, reference)
    return _fit_design(sample, LINKS[link], design, has_shared_baseline, has_iid_errors)


def fit_flexible(
    sample: Sample, terms: Sequence[Term], is_smooth: bool = True
) -> CumulativeLinkFit:
    """Fit each class separately, with a penalized mean, and if ``is_smooth`` smooth terms."""
    check_dense(sample.exog, 'curve="flexible"')
    sample = quantize_marker(sample)
    design = FlexibleDesign.from_sample(sample, terms, is_smooth)
    return _fit_design(
        sample, LINKS["probit"], design, has_shared_baseline=False, has_iid_errors=True
    )
