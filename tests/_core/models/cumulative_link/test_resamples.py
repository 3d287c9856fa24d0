"""Refits of many resamples at once equal separate fits of their repeated rows."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

from rocformula._core.models.cumulative_link.fit import _fit_design, fit_formula
from rocformula._core.models.cumulative_link.resamples import LinkRefitter
from rocformula.exceptions import SolverError

from ...helpers import make_sample

N_ROWS = 60


def simulate_sample(kind, rng):
    class_codes = np.arange(N_ROWS) % 2
    exog = rng.normal(size=(N_ROWS, 1))
    marker = exog[:, 0] + class_codes + rng.normal(size=N_ROWS)
    sample = make_sample(marker.round() if kind == "tied" else marker, class_codes, exog)
    if kind == "censored":
        limits = rng.choice([-0.5, 0.5], N_ROWS)
        values = np.maximum(marker, limits)[:, None]
        return replace(sample, values=values, censoring=-1 * (marker < limits))
    return replace(sample, scale_exog=exog / 4) if kind == "scale" else sample


@pytest.mark.parametrize("is_shared", [False, True])
@pytest.mark.parametrize("kind", ["continuous", "tied", "censored", "scale"])
def test_refits_match_separate_fits(kind, is_shared):
    rng = np.random.default_rng(0)
    sample = simulate_sample(kind, rng)
    fit = fit_formula(sample, "probit", is_shared)
    counts = rng.poisson(1, (4, N_ROWS))
    refits = LinkRefitter(fit).refit(counts.astype(float), np.arange(4))
    for values, row_counts in zip(refits, counts, strict=True):
        resample = sample.subset(np.arange(N_ROWS).repeat(row_counts))
        # `fit_formula` would center the design anew, which changes a scale model.
        expected = _fit_design(resample, fit.link, fit.design, is_shared, has_iid_errors=False)
        coefficients, cuts = np.split(values, [len(fit.params.coefficients)])
        params = replace(fit.params, cuts=cuts, coefficients=coefficients)
        actual = replace(fit, sample=resample, params=params)
        assert_allclose(coefficients, expected.params.coefficients, atol=1e-4)
        assert_allclose(actual.log_likelihood, expected.log_likelihood, atol=1e-6)


def test_separated_resample_fails_alone():
    rng = np.random.default_rng(1)
    class_codes = np.arange(N_ROWS) % 2
    marker = class_codes + rng.normal(size=N_ROWS)
    sample = make_sample(marker, class_codes)
    fit = fit_formula(sample, "logit", has_shared_baseline=True)
    is_separated = (marker > 0.5) == class_codes
    with pytest.raises(SolverError):
        fit_formula(sample.subset(np.flatnonzero(is_separated)), "logit", True)
    counts = np.array([np.ones(N_ROWS), is_separated, class_codes, np.ones(N_ROWS)])
    refits = LinkRefitter(fit).refit(counts, np.arange(4))
    assert np.isnan(refits[1:3]).all()
    assert_allclose(refits[[0, 3]], [[*fit.params.coefficients, *fit.params.cuts]] * 2, atol=1e-5)
