"""The probability of disease before the test, at each row of covariate values."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from rocformula._api.accuracy.fit import MarkerFit
from rocformula._core.design.logit import Logit
from rocformula._core.inference.influence import compute_correlation
from rocformula._core.inference.intervals import Estimate, compute_critical_value
from rocformula._core.linalg import compute_row_products
from rocformula._core.measures.rates import PositiveRates, SensitivityAtCutoff
from rocformula._core.typing import Floats
from rocformula._data import messages
from rocformula._data.formula.design import fit_design
from rocformula._data.formula.parsing import split_formula
from rocformula._data.formula.variables import RightSide, read_variables
from rocformula._data.tables import RowSelection
from rocformula._data.validation import validate_prevalence
from rocformula._output.notes import Note

_FITTED = Note("the prevalence is fitted to this sample, which must be a cohort")
_SHARED = Note(
    "one prevalence serves all rows; if it varies with the covariates, give one for each"
)


@dataclass(frozen=True)
class _FittedOdds(Estimate):
    """Odds from the sample itself, with each unit's effect on their logs, shape (m, units)."""

    get_unit_effects: Callable[[], Floats]


def read_prior_odds(
    fit: MarkerFit, frame: pd.DataFrame, prevalence: Any, alpha: float
) -> tuple[Estimate, Note | None]:
    """Read ``prevalence=`` as odds of shape (m, 1), and return them with any note."""
    if isinstance(prevalence, str):
        return _fit_prior_odds(fit, frame, prevalence, alpha), _FITTED
    values = np.array(list(map(validate_prevalence, np.ravel(prevalence).tolist())))
    if np.ndim(prevalence) > 1 or len(values) not in (1, len(frame)):
        raise ValueError(
            f"prevalence= has {len(values)} values; it needs one, or one for each of the "
            f"{len(frame)} rows of at=."
        )
    odds = np.broadcast_to(values / (1 - values), len(frame))[:, None]
    note = _SHARED if len(values) < len(frame) else None
    return Estimate(odds, np.zeros_like(odds), odds, odds), note


def _fit_prior_odds(fit: MarkerFit, frame: pd.DataFrame, formula: str, alpha: float) -> Estimate:
    """Fit a logistic regression of the status on some of the model's covariates."""
    status = fit.data.labels.name
    left, right = split_formula(formula)
    if left not in ("", status):
        raise ValueError(f"prevalence= models the status {status!r}: write '~ {right}'.")
    table = fit.get_covariate_frame()
    table = table[[name for name in table if name in frame]]
    try:
        side = RightSide.parse(right, table, {"np": np})
    except ValueError as error:
        raise ValueError(
            f"prevalence={formula!r} may use only the model's covariates of all subjects: "
            f"{messages.format_values(table.columns) or 'it has none'}. {error}"
        ) from None
    sample = fit.observed_sample
    columns = read_variables(table, RowSelection(table.index), side.factors.values())
    design, exog, _ = fit_design(side.terms, side.factors, columns, len(sample))
    is_case = np.full(len(sample), -1)
    for position, code in enumerate(fit.classes):
        is_case[sample.class_indices[code]] = position
    logit = Logit.fit(exog, is_case, 2, sample.weights)
    log_odds, gradient = logit.compute_log_odds(
        design.build_matrix(fit.fill_incomplete_rows(frame))
    )
    covariance = sample.design.compute_covariance(logit.influence)
    std_err = np.sqrt(compute_row_products(gradient @ covariance, gradient))[:, None]
    odds = np.exp(log_odds.T)
    df = sample.design.get_residual_df(sample.design.n_units - 1)
    factor = np.exp(compute_critical_value(alpha, df) * std_err)
    return _FittedOdds(
        odds,
        odds * std_err,
        odds / factor,
        odds * factor,
        lambda: gradient @ sample.design.aggregate_influence(logit.influence),
    )


def compute_prior_correlations(
    fit: MarkerFit, rates: PositiveRates, odds: Estimate | None
) -> tuple[Floats | float, Floats | float]:
    """Return the correlations (m, T) of the two likelihood ratios with the ``odds``.

    They are 0 in a simple random sample. Under weights, clusters or censoring, a subject can move
    the prevalence and the rates together.
    """
    if not isinstance(odds, _FittedOdds) or fit.sample.design.is_iid:
        return 0.0, 0.0
    model = fit.cutoff_inference.model
    odds_effects = odds.get_unit_effects()
    correlations = []
    for cutoff in rates.cutoff[0]:
        is_inclusive = rates.is_inclusive
        sensitivity, by_case = SensitivityAtCutoff(rates.at, cutoff, is_inclusive).linearize(model)
        mirrored = SensitivityAtCutoff(rates.at, -cutoff, not is_inclusive)
        specificity, by_control = mirrored.linearize(model.mirror)
        first, second = by_case.total_effects, by_control.total_effects
        # Each is proportional to the effects on the log of a ratio.
        ratio_effects = (
            first * (1 - specificity) + second * sensitivity,
            -first * specificity - second * (1 - sensitivity),
        )
        correlations.append([compute_correlation(part, odds_effects) for part in ratio_effects])
    positive, negative = np.moveaxis(np.array(correlations), 0, -1)
    return positive, negative
