"""Simultaneous intervals and tests of equality across the members of a stack."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse, special

from rocformula._api.accuracy.curves import AreaRange, select_area
from rocformula._api.accuracy.evaluation import orient_cutoffs
from rocformula._api.accuracy.fit import MarkerFit
from rocformula._api.stacking.stack import Key, Stack
from rocformula._core.inference.comparison import Estimand
from rocformula._core.inference.curve_intervals import compute_simultaneous_critical_value
from rocformula._core.inference.intervals import Estimate
from rocformula._core.linalg import normalize_rows
from rocformula._core.measures.heterogeneity import compute_heterogeneity_test
from rocformula._core.measures.rates import SensitivityAtCutoff
from rocformula._core.typing import Floats
from rocformula._data.dataset import Dataset
from rocformula._data.subject_ids import hash_subject_ids
from rocformula._data.validation import validate_flag

type EstimandSelector = Callable[[MarkerFit], Estimand]

_TEST_COLUMNS = ["statistic", "df", "pvalue", "note"]


def _identify_units(data: Dataset[Any]) -> np.ndarray:
    """Return a number for each sampling unit, which is the same in every member that has it."""
    if data.subject_ids is not None:
        return hash_subject_ids(data.subject_ids)
    rows = data.table_rows
    copy_indices = np.arange(len(rows)) - rows.searchsorted(rows)
    return (rows << 32) + copy_indices


def _compute_correlations(fits: list[MarkerFit], estimands: list[Estimand]) -> tuple[Floats, int]:
    """Return the correlations (K, m, K, m) of K members' m estimates, and the number of units."""
    for fit in fits:
        fit.data.check_has_rows("Joint inference")
    unit_ids = [_identify_units(fit.data.subjects) for fit in fits]
    all_ids = np.unique(np.concatenate(unit_ids))
    blocks = []
    for ids, (inference, measure) in zip(unit_ids, estimands):
        effects = normalize_rows(measure.linearize(inference.model)[1].total_effects)
        if effects.shape[1] != len(ids):
            raise ValueError(
                "Simultaneous intervals and tests() need a cv= that holds out every subject."
            )
        columns = np.tile(all_ids.searchsorted(ids), len(effects))
        row_starts = np.arange(len(effects) + 1) * len(ids)
        shape = len(effects), len(all_ids)
        blocks.append(sparse.csr_array((effects.ravel(), columns, row_starts), shape))
    matrix = sparse.vstack(blocks)
    correlations = (matrix @ matrix.T).toarray().clip(-1, 1)
    np.fill_diagonal(correlations, 1)
    return correlations.reshape(len(fits), -1, len(fits), blocks[0].shape[0]), len(all_ids)


def compute_simultaneous_alpha(
    fits: Stack[MarkerFit], at: Any, area_range: AreaRange, alpha: float
) -> float:
    """Return the level of pointwise intervals that hold together with probability 1 - ``alpha``."""
    members = list(fits.values.values())
    estimands = [select_area(fit.get_estimand(at), area_range) for fit in members]
    correlations = _compute_correlations(members, estimands)[0].transpose(1, 0, 3, 2)
    size = correlations.shape[0] * correlations.shape[1]
    # The bound holds for any path, and is tight if it visits neighboring horizons in turn.
    angles = np.arccos(np.diagonal(correlations.reshape(size, size), 1))
    critical_value = compute_simultaneous_critical_value(alpha, angles[None]).item()
    return min(float(2 * special.ndtr(-critical_value)), alpha)


def tabulate_equality_tests(
    fits: Stack[MarkerFit], at: Any, cutoff: Any, inclusive: bool
) -> pd.DataFrame:
    """Test that the subgroups are equal at each horizon, or without subgroups that horizons are."""
    first = fits.first_value

    def select_full_area(fit: MarkerFit) -> Estimand:
        is_averaged = at is None and fit.has_covariates
        return select_area(fit.get_averaged_estimand() if is_averaged else fit.get_estimand(at))

    selectors: dict[str, EstimandSelector] = {
        "hum" if first.is_multiclass else "auc": select_full_area
    }
    if cutoff is not None:
        first.check_binary()
        selectors |= _list_rate_selectors(at, cutoff, validate_flag(inclusive, "inclusive"))
    n_compared = len(fits.subgroup_names) or 1
    families: dict[Key, dict[Key, MarkerFit]] = {}
    for key, fit in fits.values.items():
        families.setdefault(key[n_compared:], {})[key] = fit
    frame = pd.DataFrame(index=range(1)) if at is None else first.read_grid(at).frame
    tables = [
        pd.concat([frame.reset_index(drop=True).assign(measure=name), tests], axis=1).assign(
            **dict(zip(fits.key_names[n_compared:], fixed_key))
        )
        for fixed_key, family in families.items()
        for name, selector in selectors.items()
        for tests in [_test_family(fits, family, fixed_key, selector)]
    ]
    columns = [*fits.key_names[n_compared:], *frame.columns, "measure", *_TEST_COLUMNS]
    return pd.concat(tables, ignore_index=True)[columns]


def _list_rate_selectors(at: Any, cutoff: Any, inclusive: bool) -> dict[str, EstimandSelector]:
    if np.ndim(cutoff):
        raise TypeError(f"cutoff= takes one value, not {cutoff!r}.")

    def select_sensitivity(fit: MarkerFit) -> Estimand:
        value = orient_cutoffs(fit, cutoff).item()
        measure = SensitivityAtCutoff(fit.read_grid(at).at, value, inclusive)
        return Estimand(fit.cutoff_inference, measure)

    def select_specificity(fit: MarkerFit) -> Estimand:
        value = orient_cutoffs(fit, cutoff).item()
        measure = SensitivityAtCutoff(fit.read_grid(at).at, -value, not inclusive)
        return Estimand(fit.cutoff_inference.mirror, measure)

    return {"sensitivity": select_sensitivity, "specificity": select_specificity}


def _test_family(
    stack: Stack[MarkerFit],
    family: dict[Key, MarkerFit],
    fixed_key: Key,
    selector: EstimandSelector,
) -> pd.DataFrame:
    """Return the test that the ``family``'s estimates are equal, at each covariate row."""
    family = {key: fit for key, fit in family.items() if min(fit.data.class_unit_counts) > 1}
    omitted = [
        stack.format_key(key)
        for key in stack.members
        if key not in family and key[len(key) - len(fixed_key) :] == fixed_key
    ]
    note = f"leaves out {'; '.join(omitted)}" if omitted else ""
    if len(family) < 2:
        return pd.DataFrame([[np.nan, np.nan, np.nan, note]], columns=_TEST_COLUMNS)
    fits = list(family.values())
    estimands = list(map(selector, fits))
    estimates = Estimate.stack(
        [measure.estimate(inference, 0.05) for inference, measure in estimands], axis=1
    )
    correlations, n_units = _compute_correlations(fits, estimands)
    # Each stratum after the first costs a degree of freedom.
    strata = (fit.data.subjects.sample.design.strata for fit in fits)
    n_units -= max(len(member.sizes) - 1 if member else 0 for member in strata)
    tests = [
        (*compute_heterogeneity_test(estimates[row], correlations[:, row, :, row], n_units), note)
        for row in range(len(estimates.estimate))
    ]
    return pd.DataFrame(tests, columns=_TEST_COLUMNS)
