import numpy as np
import pandas as pd
import pytest


@pytest.mark.slow
def test_bootstrap_std_err_matches_sampling_distribution(simulate_panel, build_combination):
    fits = [
        build_combination(simulate_panel([60] * 3, seed=seed)).fit("normal") for seed in range(60)
    ]
    sampling_std = np.std([fit.params for fit in fits], axis=0)
    intervals = fits[0].conf_int(n_boot=60)
    np.testing.assert_allclose(intervals["std_err"], sampling_std, rtol=0.45)
    np.testing.assert_allclose(np.diag(fits[0].cov_params(n_boot=60)), intervals["std_err"] ** 2)


def test_bootstrap_constant_resamples_gives_finite_intervals(build_combination):
    frame = pd.DataFrame({"a": [0, 0, 0, 0, 0, 1], "grade": [0, 0, 0, 1, 1, 1]})
    for method in "regularized", "min-max":
        result = build_combination(frame).fit(method)
        assert np.isfinite(result.conf_int(n_boot=20)).all(axis=None)
        assert "nan" not in str(result.summary())
