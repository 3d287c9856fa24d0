"""Degrees of freedom for coefficients that depend on a rare factor level.

Asymptotic standard errors assume that each coefficient averages over many subjects. That of a level
with k subjects averages over k regardless of the sample size, as does its variance estimate.
"""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from rocformula._api.regression.specification import Specification
from rocformula._core.design.outcome import Outcome
from rocformula._core.design.sample import Sample
from rocformula._core.models.projection import Projection
from rocformula._core.sparse import Matrix, convert_to_dense
from rocformula._core.typing import Floats, Ints
from rocformula._data.formula.design import DesignSpec

MIN_DF = 3.5  # between levels of four and five subjects; below it no standard error is reported
_MIN_SUBJECTS = 5
_MIN_RARE_LEVERAGE = 1 / 12  # a level of about ten subjects; larger ones need no correction
_MAX_DISCRETE_VALUES = 3  # a numeric column with so few values is treated as a factor
_MIN_RESIDUAL_DF = 0.1  # so that a subject with leverage 1 affects only its own coefficients


def compute_mean_df(specification: Specification, slopes: Floats) -> list[Floats]:
    """Return the df of the slopes, the class intercepts, and their contrasts with the reference."""
    sample = specification.sample
    columns = _find_discrete_columns(specification.data.design, specification.data.sample.exog)
    df = np.full(len(slopes) + 2 * sample.n_classes - 1, np.inf)
    if columns.size:
        gradient = specification.mean.compute_gradient(slopes, sample.exog)
        df = _compute_satterthwaite_df(
            sample, gradient, sample.exog[:, columns], specification.reference
        )
    return np.split(df, [len(slopes), len(slopes) + sample.n_classes])


def compute_scale_df(specification: Specification) -> Floats:
    """Return the df of the log-scale slopes, concatenated over the classes."""
    sample = specification.sample
    design = specification.data.scale_design
    if design is None or sample.scale_exog is None:
        return np.empty(0)
    columns = _find_discrete_columns(design, sample.scale_exog)
    if not columns.size:
        return np.full(sample.n_classes * len(design.names), np.inf)
    class_df = []
    for rows in sample.class_indices:
        exog = sample.scale_exog[rows]
        class_sample = sample.subset(rows)
        outcome = Outcome(np.zeros_like(class_sample.class_codes), 1)
        class_sample = replace(class_sample, outcome=outcome)
        df = _compute_satterthwaite_df(class_sample, exog, exog[:, columns])
        class_df.append(df[: exog.shape[1]])
    return np.concatenate(class_df)


def find_rare_values(specification: Specification, name: str, by_class: bool) -> list[Any]:
    """Return a covariate's levels with too few subjects, in total or, ``by_class``, in a class."""
    data = specification.data
    sample = data.sample
    values = data.covariates[name].to_numpy()
    if name not in data.levels and not _is_discrete(values):
        return []
    row_sets: list[Any]
    if name in data.case_only_variables:
        row_sets = list(sample.class_indices[1:])
    elif by_class:
        row_sets = [sample.class_indices[code] for code in specification.classes]
    else:
        row_sets = [slice(None)]
    rare_values = []
    for rows in row_sets:
        counts = pd.Series(sample.design.unit_codes[rows]).groupby(values[rows]).nunique()
        rare_values += counts.index[counts < _MIN_SUBJECTS].tolist()
    return rare_values


def _is_discrete(column: Floats) -> bool:
    return all(len(np.unique(values)) <= _MAX_DISCRETE_VALUES for values in (column[:100], column))


def _find_discrete_columns(design: DesignSpec, exog: Matrix) -> Ints:
    factor_columns = {j for name in design.levels for j in design.get_variable_columns(name)}
    return np.flatnonzero(
        [
            j in factor_columns or _is_discrete(convert_to_dense(exog[:, j]))
            for j in range(exog.shape[1])
        ]
    )


def _compute_satterthwaite_df(
    sample: Sample, exog: Matrix, discrete_exog: Matrix, reference: int = 0
) -> Floats:
    """Return the df from each rare subject's proportion of the least-squares variances.

    A subject contributes 1 - leverage degrees of freedom, so a level of k subjects has k - 1.
    """
    n_slopes = exog.shape[1]
    n_params = n_slopes + 2 * sample.n_classes - 1
    class_leverage = Projection(sample, exog[:, :0]).unit_leverage
    is_rare = Projection(sample, discrete_exog).unit_leverage - class_leverage > _MIN_RARE_LEVERAGE
    if not is_rare.any():
        return np.full(n_params, np.inf)
    projection = Projection(sample, exog)
    residual_df = np.maximum(1 - projection.unit_leverage, _MIN_RESIDUAL_DF)
    total_variances, between_variances, weighted_squares = np.zeros((3, n_params))
    for units, slopes, intercepts in projection.iter_unit_effects():
        shifts = np.delete(intercepts, reference, axis=1) - intercepts[:, [reference]]
        variances = np.hstack([slopes, intercepts, shifts]) ** 2
        total_variances += variances.sum(axis=0)
        between_variances += 1 / projection.unit_weights[units] @ variances
        weighted_squares += 1 / residual_df[units][is_rare[units]] @ variances[is_rare[units]] ** 2
    if sample.design.cluster_codes is not None:
        # Shifts of whole clusters miss the variance of a slope that is estimated within them.
        within_variances = (
            projection.inverse_gram.diagonal()[:n_slopes] - between_variances[:n_slopes]
        )
        total_variances[:n_slopes] += within_variances * projection.unit_weights.sum() / len(sample)
    return 1 / (weighted_squares / np.maximum(total_variances, 1e-150) ** 2 + 1e-300)
