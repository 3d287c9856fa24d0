"""Peak memory does not scale with the number of subjects times the number of rates."""

import tracemalloc

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest

import rocformula as rf
from rocformula._core.measures.adjusted import AdjustedSensitivity

RATES = np.linspace(0.001, 0.999, 500)


@pytest.fixture(scope="module")
def large_data():
    x, error, noise = np.random.default_rng(0).normal(size=(3, 6000))
    status = np.arange(6000) % 2
    return pd.DataFrame({"y": x + status + error, "z": status + noise, "x": x, "D": status})


@pytest.mark.slow
@pytest.mark.parametrize("curve", ["empirical", "flexible"])
@pytest.mark.parametrize("method", ["contrast", "compare"])
def test_differences_many_rates_use_bounded_memory(large_data, curve, method):
    first, second = (rf.CQR.from_formula(f"{y} ~ x * D", large_data).fit(curve=curve) for y in "yz")

    def compute_differences(fpr):
        if method == "contrast":
            return first.contrast({"x": 1}, {"x": 0}, fpr=fpr)
        return rf.compare(first, second, at={"x": 0}, fpr=fpr)

    coarse = compute_differences(RATES[::99])
    tracemalloc.start()
    try:
        fine = compute_differences(RATES)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 50e6
    pd.testing.assert_frame_equal(fine[::99].reset_index(drop=True), coarse)


def test_plot_roc_adjusted_curve_skips_interval(large_data, monkeypatch):
    results = rf.CQR.from_formula("y ~ x * D", large_data).fit(curve="empirical")
    area = results.adjusted_auc()["estimate"][0]
    monkeypatch.setattr(
        AdjustedSensitivity, "compute_interior_interval", lambda *_: pytest.fail("not drawn")
    )
    ax = results.plot_roc({"x": 0}, adjusted=True)
    plt.close(ax.figure)
    assert np.trapezoid(*ax.lines[2].get_xydata().T[::-1]) == pytest.approx(area)
