"""The `MarkerModel` of a cumulative link fit."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations
from typing import Any, NamedTuple, Self

import numpy as np

from rocformula._core.design.bootstrap import Bootstrap
from rocformula._core.design.sample import DesignRows, Sample
from rocformula._core.distributions.conditional import NO_GRADIENT
from rocformula._core.inference.influence import Influence
from rocformula._core.inference.model import OrientedModel, PointError, TailTerm
from rocformula._core.models.cumulative_link.conditional import LinkConditional
from rocformula._core.models.cumulative_link.fit import CumulativeLinkFit
from rocformula._core.models.cumulative_link.newton import LinkParameters
from rocformula._core.models.cumulative_link.resamples import LinkRefitter
from rocformula._core.typing import Floats, Ints

# Design effects and correlations are estimated at this many cuts, or *nodes*, of each class.
_N_NODES = 9


class _LatentError(NamedTuple):
    """The error of a standardized cut: given the coefficients, and through them.

    The first part is ``conditional_std`` times the standardized error at ``node``, and the second
    is ``gradient`` times the coefficients' error. ``subject_variance`` is the variance that the cut
    would have in a binomial sample of size 1.
    """

    conditional_std: Floats
    node: Ints
    gradient: Floats
    subject_variance: Floats


@dataclass(frozen=True)
class CumulativeLinkModel(OrientedModel[CumulativeLinkFit]):
    """A `CovariateModel` of the observed marker. Its atoms are fixed, and its masses estimated."""

    def get_conditional(self, position: int, rows: DesignRows) -> Any:
        fit = self.fit
        sign = self.sign
        code = self.classes[position]
        design = rows.memoize((fit.design, code), lambda: fit.design.build_matrices(code, rows))
        location, scale, columns = design
        slopes = fit.params.coefficients[columns]
        n_location = location.shape[1]
        span = fit.baseline.spans[code]
        min_value, max_value = fit.baseline.limits
        lower, upper = fit.sample.detection_limits[::sign]
        return LinkConditional(
            link=fit.link,
            sign=sign,
            values=sign * fit.baseline.values[code].clip(min_value, max_value)[::sign],
            cuts=fit.params.cuts[span][::sign],
            cut_indices=np.arange(span.start, span.stop)[::sign],
            location=(location @ slopes[:n_location])[:, None],
            inverse_scale=np.exp(-(scale @ slopes[n_location:]).clip(-30, 30))[:, None],
            design=design,
            detection_limits=(sign * lower, sign * upper),
        )

    def compute_gradient(
        self,
        statistic: Callable[..., Floats],
        markers: Sequence[Any],
        get_step: Callable[[], Floats],
        relative_step: float,
    ) -> Floats:
        return NO_GRADIENT

    def _compute_coefficient_gradient(
        self, marker: LinkConditional, shift_slopes: Floats, scale_slopes: Floats
    ) -> Floats:
        """Convert derivatives (m, T) in a shift of all cuts and in the log scale to a gradient."""
        location, scale, columns = marker.design
        gradient = np.zeros((*shift_slopes.shape, len(self.fit.params.coefficients)))
        location_gradient = -shift_slopes[..., None] * location[:, None]
        scale_gradient = scale_slopes[..., None] * scale[:, None]
        gradient[..., columns] = np.concatenate([location_gradient, scale_gradient], axis=-1)
        return gradient

    def _linearize(self, cut_gradient: Floats, coefficient_gradient: Floats) -> Influence:
        """Split an error into that of the cuts given the coefficients, and the coefficients'."""
        fit = self.fit
        return Influence(
            self.sample,
            fit.compute_cut_effects(fit.information.solve(cut_gradient.T).T),
            coefficient_gradient - cut_gradient @ fit.information.cut_sensitivity,
            parameters=fit,
            is_correlated_with_params=not fit.has_model_covariance,
        )

    def compute_influence(
        self, mass_gradients: Sequence[tuple[Any, Floats]], gradient: Floats
    ) -> Influence:
        cut_gradient = None
        coefficient_gradient = np.zeros(1)
        for marker, slopes in mass_gradients:
            tail_gradient = np.diff(slopes.reshape(len(slopes), -1, slopes.shape[-1]))
            tail_by_cut, tail_by_scale = marker.differentiate_upper_tail(slice(1, -1))
            scale_slopes = np.vecdot(tail_gradient, tail_by_scale[:, None])
            cut_slopes = tail_gradient * tail_by_cut[:, None]
            coefficient_gradient = coefficient_gradient + self._compute_coefficient_gradient(
                marker, cut_slopes.sum(axis=-1), scale_slopes
            )
            if cut_gradient is None:
                cut_gradient = np.zeros((scale_slopes.size, self.fit.baseline.size))
            first, last = sorted(marker.cut_indices[[0, -1]])
            cut_slopes = cut_slopes.reshape(len(cut_gradient), -1)
            cut_gradient[:, first + 1 : last] += cut_slopes[:, :: self.sign]
        assert cut_gradient is not None
        return self._linearize(cut_gradient, coefficient_gradient.reshape(len(cut_gradient), -1))

    def _linearize_tail_sums(
        self, marker: LinkConditional, levels: Floats, weights: Floats
    ) -> Influence:
        """Return the error of T sums over rows of ``weights`` times the tails at ``levels``."""
        cut = marker.find_quantile_cut(levels * (1 + 1e-9))
        cut_slopes, scale_slopes = (
            slopes * weights for slopes in marker.differentiate_upper_tail(cut)
        )
        cut_gradient = np.array(
            [
                np.bincount(indices, slopes, self.fit.baseline.size)
                for indices, slopes in zip(marker.cut_indices[cut].T, cut_slopes.T)
            ]
        )
        location, scale, columns = marker.design
        gradient = np.zeros((len(cut_gradient), len(self.fit.params.coefficients)))
        gradient[:, columns] = np.hstack([-cut_slopes.T @ location, scale_slopes.T @ scale])
        return self._linearize(cut_gradient, gradient)

    def compute_placement_influence(
        self, marker: Any, low: Floats, high: Floats, weights: Floats, gradient: Floats
    ) -> Influence:
        levels = np.column_stack([low, high])
        influence = self._linearize_tail_sums(marker, levels, weights[:, None])
        return influence.combine_estimates(np.full((1, 2), 0.5))

    def compute_quantile_influence(self, marker: Any, levels: Floats, weights: Floats) -> Influence:
        # A level lies within an atom, so it interpolates between the cuts on both sides.
        cut = marker.find_quantile_cut(levels[1]).clip(1)
        above, at_or_above = marker.compute_upper_tail(cut), marker.compute_upper_tail(cut - 1)
        fraction = ((levels[1] - above) / np.maximum(at_or_above - above, 1e-300)).clip(0, 1)
        cut_weights = np.hstack([weights.T * (1 - fraction), weights.T * fraction])
        influence = self._linearize_tail_sums(marker, np.hstack([above, at_or_above]), cut_weights)
        return influence.combine_estimates(np.tile(np.eye(len(weights)), 2))

    def compute_tail_error(self, terms: Sequence[TailTerm], gradient: Floats) -> PointError:
        """Give each tail the effective size of its total error, including the coefficients'."""
        errors = [self._compute_latent_error(position, term) for position, term in enumerate(terms)]
        variances = [np.maximum(self._compute_covariance(error, error), 1e-300) for error in errors]
        sizes = [
            np.clip(error.subject_variance / variance, 1e-3, self._compute_max_size(code))
            for error, variance, code in zip(errors, variances, self.classes)
        ]
        loadings = [term.slope * np.sqrt(term.variance) for term in terms]
        tail_covariances = [loading / size for loading, size in zip(loadings, sizes)]
        for i, j in combinations(range(len(terms)), 2):
            scales = np.sqrt(variances[i] * sizes[i]) * np.sqrt(variances[j] * sizes[j])
            covariance = self._compute_covariance(errors[i], errors[j]) / scales
            tail_covariances[i] = tail_covariances[i] + covariance * loadings[j]
            tail_covariances[j] = tail_covariances[j] + covariance * loadings[i]
        return PointError.from_covariances(np.zeros((1, 1)), loadings, tail_covariances, sizes)

    def _compute_covariance(self, first: _LatentError, second: _LatentError) -> Floats:
        matrix = self._node_covariance
        params = slice(len(self.classes) * _N_NODES, None)
        total = first.conditional_std * second.conditional_std * matrix[first.node, second.node]
        total += np.vecdot(first.gradient @ matrix[params, params], second.gradient)
        if not self.fit.has_model_covariance:
            total += first.conditional_std * np.vecdot(matrix[first.node, params], second.gradient)
            total += second.conditional_std * np.vecdot(matrix[second.node, params], first.gradient)
        return total

    def _compute_max_size(self, class_code: int) -> float:
        """Return a class's effective size, capped by high-leverage classes on its baseline."""
        spans = self.fit.baseline.spans
        has_dominant_units = self.sample.unit_weights.leverage_variance > 0
        return min(
            self.sample.compute_effective_size(code)
            for code in self.classes
            if code == class_code or (has_dominant_units[code] and spans[code] == spans[class_code])
        )

    def _compute_latent_error(self, position: int, term: TailTerm) -> _LatentError:
        marker: Any = term.marker
        information = self.fit.information
        link = self.fit.link
        n_values = len(marker.values)
        has_finite_cuts = n_values > 1
        cut = marker.find_quantile_cut(term.level * (1 + 1e-9)).clip(1, max(n_values - 1, 1))
        cut_indices = marker.cut_indices[cut]
        z = marker.standardize_cuts(cut)
        cut_slopes = np.broadcast_to(marker.inverse_scale, z.shape) * has_finite_cuts
        gradient = self._compute_coefficient_gradient(marker, cut_slopes, -z * has_finite_cuts)
        gradient -= cut_slopes[..., None] * information.cut_sensitivity[cut_indices]
        min_z, max_z = link.compute_quantile(np.array([1e-6, 1 - 1e-6]), 1)
        clipped_z = z.clip(min_z, max_z)
        subject_variance = (
            link.compute_tail(clipped_z, 1)
            * link.compute_tail(clipped_z, -1)
            * np.exp(-2 * link.compute_log_density(clipped_z))
        )
        nodes = self._nodes[position]
        node = position * _N_NODES + ((nodes[1:] + nodes[:-1]) / 2).searchsorted(cut_indices)
        conditional_std = cut_slopes * np.sqrt(information.cut_variances[cut_indices])
        return _LatentError(conditional_std, node, gradient, subject_variance)

    @cached_property
    def _nodes(self) -> list[Ints]:
        """For each of `classes`, the indices of evenly spaced finite cuts."""
        spans = (self.fit.baseline.spans[code] for code in self.classes)
        fractions = (np.arange(_N_NODES) + 0.5) / _N_NODES
        return [
            span.start + 1 + (fractions * (span.stop - span.start - 2)).astype(np.intp)
            for span in spans
        ]

    @cached_property
    def _node_covariance(self) -> Floats:
        """The covariance of the nodes' standardized conditional errors, then the coefficients."""
        fit = self.fit
        nodes = np.concatenate(self._nodes)
        n_nodes = len(nodes)
        inverse_stds = fit.information.cut_variances[nodes] ** -0.5
        selection = np.zeros((fit.baseline.size, n_nodes), order="F")
        selection[nodes, np.arange(n_nodes)] = inverse_stds
        loadings = fit.information.solve(selection)
        covariance = np.zeros((n_nodes + len(fit.params.coefficients),) * 2)
        covariance[n_nodes:, n_nodes:] = fit.regression_covariance
        if fit.has_model_covariance:
            covariance[:n_nodes, :n_nodes] = inverse_stds[:, None] * loadings[nodes]
            return covariance
        effects = Influence(self.sample, fit.compute_cut_effects(loadings.T)).total_effects
        covariance[:n_nodes] = np.hstack([effects @ effects.T, effects @ fit.influence.T])
        unit_weights = self.sample.unit_weights
        if unit_weights.has_dominant_units:
            terms = unit_weights.compute_leverage_terms(np.vstack([effects, fit.influence]))
            covariance += terms @ terms.T
        return covariance

    def compute_tail_size(self, position: int, level: Floats) -> Floats:
        design_effect = self._node_covariance.diagonal()[position * _N_NODES :][:_N_NODES].mean()
        size = self.sample.compute_effective_size(self.classes[position]) / max(design_effect, 1)
        return np.full(level.shape, size)

    def refit_replicates(self, bootstrap: Bootstrap) -> Floats:
        refitter = LinkRefitter(self.fit)
        return bootstrap.run(refitter.refit, refitter.batch_size)

    def build_replicate(self, sample: Sample, coefficients: Floats) -> Self:
        coefficients, cuts = np.split(coefficients, [len(self.fit.params.coefficients)])
        params = LinkParameters(cuts, coefficients, self.fit.params.precision)
        return replace(self, fit=replace(self.fit, sample=sample, params=params))
