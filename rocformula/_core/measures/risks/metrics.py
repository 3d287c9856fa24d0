"""The Brier score, and the summaries of calibration that TRIPOD lists."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple, override

import numpy as np
from scipy import special

from rocformula._core.inference.comparison import Comparable
from rocformula._core.inference.influence import Influence, VarianceComponents
from rocformula._core.inference.intervals import Estimate, compute_wald_interval
from rocformula._core.inference.model import MarkerModel
from rocformula._core.measures.risks.recalibration import fit_recalibration
from rocformula._core.measures.risks.sample import Event, RiskSample
from rocformula._core.typing import Floats

_MIN_DF = 4.0

type Linearization = tuple[float, Influence]


def _create_undefined(risks: RiskSample) -> Linearization:
    return np.nan, risks.linearize_means(np.zeros((1, len(risks.risks))))


def _linearize_brier(risks: RiskSample) -> Linearization:
    losses = (risks.outcomes - risks.risks) ** 2
    return float(risks.weights @ losses), risks.linearize_means(losses[None])


def _linearize_scaled_brier(risks: RiskSample) -> Linearization:
    """One minus the ratio to the Brier score of predicting the event rate for every subject."""
    losses = (risks.outcomes - risks.risks) ** 2
    null_losses = (risks.outcomes - risks.event_rate) ** 2
    null_score = risks.weights @ null_losses
    ratio = float(risks.weights @ losses / null_score)
    return 1 - ratio, risks.linearize_means((ratio * null_losses - losses)[None] / null_score)


def _linearize_recalibration(risks: RiskSample, has_slope: bool) -> Linearization:
    if (fit := fit_recalibration(risks, has_slope)) is None:
        return _create_undefined(risks)
    return fit.value, risks.linearize_means(fit.influence_values[None])


def _linearize_observed_to_expected(risks: RiskSample) -> Linearization:
    mean_risk, risk_influence = risks.linearize_mean_risk()
    if mean_risk <= 0:
        return _create_undefined(risks)
    ratio = risks.event_rate / mean_risk
    influence = risks.linearize_means(risks.outcomes[None] / mean_risk)
    return ratio, influence + risk_influence.scale_estimates(np.array([-ratio / mean_risk]))


def _compute_log_interval(estimate: Floats, std_err: Floats, critical: Floats) -> Estimate:
    """Return the interval of a nonnegative quantity that is symmetric on the log scale."""
    log_margin = np.minimum(critical * std_err / np.maximum(estimate, 1e-300), 50)
    return Estimate(estimate, std_err, estimate / np.exp(log_margin), estimate * np.exp(log_margin))


def _compute_brier_interval(estimate: Floats, std_err: Floats, critical: Floats) -> Estimate:
    interval = _compute_log_interval(estimate, std_err, critical)
    return replace(interval, ci_upper=np.minimum(interval.ci_upper, 1))


def _compute_scaled_brier_interval(estimate: Floats, std_err: Floats, critical: Floats) -> Estimate:
    ratio = _compute_log_interval(1 - estimate, std_err, critical)
    return Estimate(estimate, std_err, 1 - ratio.ci_upper, 1 - ratio.ci_lower)


class _Definition(NamedTuple):
    linearize: Callable[[RiskSample], Linearization]
    compute_interval: Callable[[Floats, Floats, Floats], Estimate]


#: Whether each recalibration coefficient is the slope.
RECALIBRATIONS = frozendict({"calibration_in_the_large": False, "calibration_slope": True})
METRICS = frozendict(
    {
        "brier": _Definition(_linearize_brier, _compute_brier_interval),
        "scaled_brier": _Definition(_linearize_scaled_brier, _compute_scaled_brier_interval),
        **{
            name: _Definition(
                partial(_linearize_recalibration, has_slope=has_slope), compute_wald_interval
            )
            for name, has_slope in RECALIBRATIONS.items()
        },
        "observed_to_expected": _Definition(_linearize_observed_to_expected, _compute_log_interval),
    }
)


def _compute_kurtosis_df(influence: Influence) -> float:
    """Return Satterthwaite's df of the variance, which is low if a few units' losses dominate."""
    squares = influence.total_effects[0] ** 2
    excess = squares - squares.mean()
    return float(max(2 * squares.sum() ** 2 / (excess @ excess + 1e-300), _MIN_DF))


def compute_metric_interval(name: str, components: VarianceComponents, z: Floats) -> Estimate:
    """Return t intervals for one of `METRICS`, at the level of the normal critical value ``z``."""
    critical = -special.stdtrit(components.df, special.ndtr(-z))
    std_err = np.where(np.isnan(components.values), np.nan, components.std_err)
    return METRICS[name].compute_interval(components.values, std_err, critical)


@dataclass(frozen=True)
class RiskMetric(Comparable):
    """One of `METRICS`.

    If ``is_model_based``, a recalibration coefficient has the variance of maximum likelihood, which
    assumes that its logistic model is correct.
    """

    event: Event
    name: str
    is_model_based: bool = False

    max_difference = np.inf

    @override
    def compute_value(self, model: MarkerModel) -> Floats:
        return self.linearize(model)[0]

    @override
    def linearize(self, model: MarkerModel) -> tuple[Floats, Influence]:
        risks = RiskSample(model.sample, self.event)
        value, influence = METRICS[self.name].linearize(risks)
        is_model_based = self.is_model_based and self.name in RECALIBRATIONS
        if is_model_based and (fit := fit_recalibration(risks, RECALIBRATIONS[self.name])):
            std_err = np.sqrt(fit.inverse_information / len(risks.risks))
            influence = influence.scale_estimates(std_err / influence.std_err)
        return np.array([[value]]), influence

    def compute_components(self, model: MarkerModel) -> VarianceComponents:
        """Return the estimate with its variance, shape (1, 1)."""
        value, influence = self.linearize(model)
        components = influence.compute_components(value)
        return replace(components, max_df=min(components.max_df, _compute_kurtosis_df(influence)))

    @override
    def compute_comparison_df(self, model: MarkerModel) -> float:
        return float(self.compute_components(model).df.item())

    @override
    def compute_interval_df(self, model: MarkerModel) -> float:
        return np.inf  # `compute_metric_interval` applies Welch's

    @override
    def compute_interval(self, model: MarkerModel, z: Floats) -> Estimate:
        return compute_metric_interval(self.name, self.compute_components(model), z)
