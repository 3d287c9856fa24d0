"""The full or partial area under a covariate-specific ROC curve."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, override

import numpy as np
from scipy import special

from rocformula._core.design.sample import Sample
from rocformula._core.inference.comparison import Comparable
from rocformula._core.inference.curve_intervals import compute_simultaneous_critical_value
from rocformula._core.inference.discordance import SubjectSteps, compute_rank_steps
from rocformula._core.inference.engine import Inference
from rocformula._core.inference.influence import Influence, VarianceComponents, compute_correlation
from rocformula._core.inference.intervals import Estimate, compute_critical_value, compute_welch_df
from rocformula._core.inference.model import MarkerModel, get_effective_sizes
from rocformula._core.measures.class_pair import FULL_RANGE, ClassPair
from rocformula._core.typing import Bools, Floats

_CRITICAL_GRID = np.linspace(1e-6, 5, 101)


def get_rank_sizes(model: MarkerModel) -> list[float]:
    """Return the number of independent subjects that each class is worth to an area."""
    return model.sample.unit_weights.rank_sizes[list(model.classes)].tolist()


def compute_pair_gradient(
    model: MarkerModel, pair: ClassPair, statistic: Callable[..., Floats]
) -> Floats:
    """Return the gradient in the model's parameters of an area ``statistic(controls, cases)``."""
    relative_step = min(get_effective_sizes(model)) ** (-1 / 3)
    return model.compute_gradient(
        statistic,
        pair,
        lambda: relative_step * np.hypot(pair.controls.robust_std, pair.cases.robust_std),
        relative_step,
    )


def combine_resampled_variance(
    sample: Sample,
    values: Floats,
    replicates: Floats,
    is_involved: Bools,
    compute_analytic: Callable[[], VarianceComponents],
) -> VarianceComponents:
    """Return the variance over ``replicates``, divided among the classes that are involved.

    Where resampling underestimates the variance, the analytic variance is a lower bound.
    """
    variance = replicates.var(axis=0, ddof=1)
    sizes: Any = sample.unit_weights.sizes
    proportions = is_involved / sizes
    if sample.unit_weights.has_biased_resamples:
        analytic = compute_analytic()
        variance = np.maximum(variance, analytic.std_err**2)
        sizes = analytic.sizes
        proportions = analytic.class_variances + 1e-200 / sizes
    class_variances = proportions * (variance / proportions.sum(axis=-1))[..., None]
    weights = sample.unit_weights
    max_df = min(sample.design.max_df, weights.compute_interval_df(range(sample.n_classes)))
    subject_sizes = None if sample.design.is_iid else weights.rank_sizes
    return VarianceComponents(values, class_variances, sizes, max_df, subject_sizes)


@dataclass(frozen=True)
class Probability(Comparable):
    """A probability that subjects are correctly ordered, with intervals on the logit scale."""

    @override
    def compute_interval_df(self, model: MarkerModel) -> float:
        return np.inf  # `VarianceComponents` applies Welch's

    @override
    def compute_subject_steps(self, model: MarkerModel) -> SubjectSteps:
        return compute_rank_steps(model, min(get_rank_sizes(model)))

    @override
    def compute_interval(self, model: MarkerModel, z: Floats) -> Estimate:
        estimate, influence = self.linearize(model)
        return self.compute_logit_interval(model, influence.compute_components(estimate), z)

    @override
    def compute_resampled_interval(
        self, model: MarkerModel, replicates: Floats, z: Floats
    ) -> Estimate:
        def compute_analytic() -> VarianceComponents:
            value, influence = self.linearize(model)
            return influence.compute_components(value)

        is_involved = np.isin(range(model.sample.n_classes), model.classes)
        components = combine_resampled_variance(
            model.sample, self.compute_value(model), replicates, is_involved, compute_analytic
        )
        return self.compute_logit_interval(model, components, z)

    @override
    def estimate_band(self, inference: Inference, alpha: float) -> list[Estimate]:
        """Make the band simultaneous over the rows, from the correlations of adjacent rows."""
        model = inference.model
        z = compute_critical_value(alpha)
        batches = []
        previous_effects = None
        for rows in inference.split_rows(self, is_dense=True):
            value, influence = self.select_rows(rows).linearize(model)
            effects = influence.total_effects
            components = influence.compute_components(value)
            if previous_effects is None:
                previous_effects = effects[:1]
            correlations = np.append(
                compute_correlation(previous_effects, effects[:1]),
                compute_correlation(effects[:-1], effects[1:]),
            )
            batches.append([value, components.class_variances, correlations])
            previous_effects = effects[-1:]
        value, class_variances, correlations = map(np.concatenate, zip(*batches))
        components = replace(components, values=value, class_variances=class_variances)
        if inference.replicates:
            std_err = inference.compute_intervals(self, z)[0].std_err
            components = components.from_std_err(
                value, std_err, components.sizes, components.max_df
            )
        band_z = compute_simultaneous_critical_value(alpha, np.arccos(correlations[None, 1:]))
        return [
            self.compute_logit_interval(model, components, critical) for critical in (z, band_z)
        ]

    def test_null_value(
        self, inference: Inference, null: float, alpha: float
    ) -> tuple[Estimate, Floats]:
        """Return the intervals, and the smallest ``alpha`` at which each would exclude ``null``."""
        critical_values = np.append(compute_critical_value(alpha), _CRITICAL_GRID)
        n_rows = 1 if self.is_averaged else len(self.at)
        intervals = inference.compute_intervals(self, np.tile(critical_values, (n_rows, 1)))[0]
        distances = np.maximum(intervals.ci_lower - null, null - intervals.ci_upper)[:, 1:]
        z = np.array([[np.interp(0, -distance, _CRITICAL_GRID)] for distance in distances])
        return intervals[:, :1], 2 * special.ndtr(-z)

    def compute_logit_interval(
        self, model: MarkerModel, components: VarianceComponents, z: Floats
    ) -> Estimate:
        """Return t intervals, with a minimum width for separated classes."""
        return components.compute_interval(special.ndtr(-z), min(get_rank_sizes(model)))


@dataclass(frozen=True)
class AUC(Probability):
    """The area under the curve between two false positive rates."""

    fpr_range: tuple[float, float] = FULL_RANGE

    @override
    def compute_value(self, model: MarkerModel) -> Floats:
        return ClassPair.from_model(model, self.at).compute_area(self.fpr_range)

    @override
    def linearize(self, model: MarkerModel) -> tuple[Floats, Influence]:
        """Add the parameters' error to DeLong's."""
        controls, cases = pair = ClassPair.from_model(model, self.at)
        control_gradient, case_gradient = pair.compute_area_gradients(self.fpr_range)
        gradient = compute_pair_gradient(
            model, pair, lambda *markers: ClassPair(*markers).compute_area(self.fpr_range)
        )
        mass_gradients = [(controls, control_gradient), (cases, case_gradient)]
        return cases.compute_mean(case_gradient), model.compute_influence(mass_gradients, gradient)

    @override
    def compute_logit_interval(
        self, model: MarkerModel, components: VarianceComponents, z: Floats
    ) -> Estimate:
        return compute_area_interval(components, self.fpr_range, get_rank_sizes(model), z)

    @override
    def compute_subject_steps(self, model: MarkerModel) -> SubjectSteps:
        steps = super().compute_subject_steps(model)
        return steps._replace(step=steps.step * (self.fpr_range[1] - self.fpr_range[0]))

    @override
    def compute_comparison_df(self, model: MarkerModel) -> float:
        """Apply Welch's formula, with each class's variance inversely proportional to its size."""
        if self.fpr_range == FULL_RANGE:
            return np.inf
        start, stop = self.fpr_range
        n_controls, n_cases = get_effective_sizes(model)
        class_df = np.maximum(2 * np.array([n_controls * (stop - start), n_cases]) - 2, 2)
        proportions = np.array([n_cases, n_controls]) / (n_controls + n_cases)
        return float(compute_welch_df(proportions, class_df))


def compute_area_interval(
    components: VarianceComponents,
    fpr_range: tuple[float, float],
    sizes: Sequence[float],
    z: Floats,
) -> Estimate:
    """Return t intervals on the logit scale of each area divided by its maximum.

    ``sizes`` are the effective numbers of controls and of cases.
    """
    start, stop = fpr_range
    n_controls, n_cases = sizes
    width = stop - start
    compute_interval = partial(
        VarianceComponents.compute_interval,
        tail_probability=special.ndtr(-z),
        min_class_size=min(n_controls * stop, n_cases),
        max_df=np.inf if width == 1 else max(2 * min(n_controls * width, n_cases) - 2, 2),
        is_rare=start + stop < 1,
    )
    scaled = replace(
        components,
        values=(components.values / width).clip(0, 1),
        class_variances=components.class_variances / width**2,
    )
    interval = compute_interval(scaled)
    lower = interval.ci_lower
    if stop < 1:
        # A partial area depends on few controls, and if they are low, so is its standard error. So
        # the lower limit adds the variance of half a control above every case. That term grows with
        # the area, so for monotonicity the limit is capped at that of a perfect area.
        perfect = (
            np.ones_like(scaled.values),
            scaled.class_variances * scaled.values[..., None] ** 2,
        )
        for values, variances in (scaled.values, scaled.class_variances), perfect:
            loss = values * width * (1 - stop) / stop / (n_controls * stop + 1)
            variances = variances + loss[..., None] ** 2 / 2 * np.eye(1, variances.shape[-1])
            widened = compute_interval(replace(scaled, values=values, class_variances=variances))
            lower = np.minimum(lower, widened.ci_lower)
    return Estimate(
        width * scaled.values, width * interval.std_err, width * lower, width * interval.ci_upper
    )
