"""Curves, areas and cut-offs against brute force on the residuals."""

import operator
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import rocformula as rf

X = [0.25, 1.5]
RATES = np.r_[0.013, np.arange(1, 20) / 20, 0.987]
OPERATORS = {">=": operator.ge, ">": operator.gt, "<=": operator.le, "<": operator.lt}
# The left side, the data transform, the inverse of the left side, and the options.
CASES = {
    "default": ("T", lambda d: d, lambda y: y, {}),
    "tied": ("T", lambda d: d.assign(T=d["T"].round(), X=(2 * d["X"]).round()), lambda y: y, {}),
    "lower": ("T", lambda d: d.assign(T=-d["T"].round(1)), lambda y: y, {"direction": "lower"}),
    "log": ("np.log(T)", lambda d: d.assign(T=np.exp(d["T"])), np.exp, {}),
    "decreasing": (
        "I(-np.log(T))",
        lambda d: d.assign(T=np.exp(-d["T"])),
        lambda y: np.exp(-y),
        {},
    ),
    "weights": ("T", lambda d: d, lambda y: y, {"weights": "w"}),
    "scale": ("T", lambda d: d, lambda y: y, {"scale": "~ X"}),
}


class BruteForce:
    """An oracle that shifts every marker to X = x, with weights as repeated rows."""

    def __init__(self, name, data):
        left_side, transform_data, self.to_units, options = CASES[name]
        self.data = data = transform_data(data)
        self.results = rf.CQR.from_formula(f"{left_side} ~ X + X:D", data, **options).fit(
            curve="empirical"
        )
        self.sign = -1 if "direction" in options else 1
        self.repeats = data["w"].to_numpy() if "weights" in options else np.ones(len(data), int)
        self.marker = self.results.model.endog

    def shift_markers(self, x, status):
        b, rows = self.results.params, (self.data["D"] == status).to_numpy()
        observed = self.data["X"].to_numpy()[rows]
        slope, center = b["X"] + status * b["X:D"], b.get(f"center{status}", 0)
        scale_factor = np.exp(b.get(f"scale{status}[X]", 0) * (x - observed))
        values = center + slope * x + scale_factor * (self.marker[rows] - center - slope * observed)
        return np.repeat(values, self.repeats[rows])

    def get_class_markers(self, x):
        return [np.round(self.sign * self.shift_markers(x, status), 9) for status in (0, 1)]

    def compute_vertices(self, x):
        controls, cases = self.get_class_markers(x)
        cutoffs = np.r_[np.inf, np.unique(np.r_[controls, cases])[::-1]]
        return [(markers >= cutoffs[:, None]).mean(axis=1) for markers in (controls, cases)]

    def compute_rates(self, x, row):
        """Return the sensitivity and specificity of a reported cut-off."""
        controls, cases = (
            OPERATORS[row["inequality"]](
                self.to_units(self.shift_markers(x, status)), row["cutoff"]
            )
            for status in (0, 1)
        )
        return cases.mean(), 1 - controls.mean()

    def compute_placements(self):
        """Return the proportions of controls above, and at or above, each row at its covariate."""
        observed = np.round(self.sign * self.marker, 9)
        controls = np.array([self.get_class_markers(x)[0] for x in self.data["X"]])
        return (controls > observed[:, None]).mean(axis=1), (controls >= observed[:, None]).mean(
            axis=1
        )


@pytest.fixture(scope="module", params=CASES)
def oracle(request, simulate_data):
    return BruteForce(request.param, simulate_data())


def interpolate_roc(fpr, tpr, rate):
    """Return the polyline's height at `rate`; on a vertical segment, its minimum."""
    after = np.searchsorted(fpr, rate - 1e-12)
    return np.interp(rate, fpr[after - 1 : after + 1], tpr[after - 1 : after + 1])


def integrate_polyline(x, y, low, high):
    total = 0.0
    for x0, x1, y0, y1 in zip(x, x[1:], y, y[1:]):
        start, stop = max(x0, low), min(x1, high)
        if stop > start:
            total += (stop - start) * np.interp((start + stop) / 2, [x0, x1], [y0, y1])
    return total


def test_roc_matches_published_equation_3(results, data):
    b = results.params
    resid = data["T"] - b["X"] * data["X"] - b["X:D"] * data["X"] * data["D"]
    controls, cases = (resid[data["D"] == status].round(9) for status in (0, 1))
    for x in X:
        for rate in (Fraction(1, 20), Fraction(1, 5), Fraction(31, 100), Fraction(1, 2)):
            cutoff = min(y for y in controls if Fraction(int((controls > y).sum()), 60) < rate)
            actual = results.roc({"X": x}, float(rate))["estimate"].item()
            assert actual == pytest.approx((cases > cutoff - b["X:D"] * x).mean())


def test_roc_matches_brute_force(oracle):
    expected = [interpolate_roc(*oracle.compute_vertices(x), rate) for x in X for rate in RATES]
    assert_allclose(oracle.results.roc({"X": X}, RATES)["estimate"], expected, atol=1e-9)
    fpr, tpr = oracle.compute_vertices(1)
    assert_allclose(oracle.results.roc({"X": 1}, [0, 1])["estimate"], [tpr[fpr == 0].max(), 1])


def test_auc_matches_pair_count(oracle):
    pairs = [np.subtract.outer(*oracle.get_class_markers(x)[::-1]) for x in X]
    expected = [(np.sign(difference).mean() + 1) / 2 for difference in pairs]
    assert_allclose(oracle.results.auc({"X": X})["estimate"], expected)


@pytest.mark.parametrize("bounds", [(0, 0.2), (0.13, 0.57), (0.8, 1)])
def test_partial_auc_matches_brute_force(oracle, bounds):
    for x in X:
        fpr, tpr = oracle.compute_vertices(x)
        by_fpr = oracle.results.auc({"X": x}, fpr_range=bounds)["estimate"].item()
        by_tpr = oracle.results.auc({"X": x}, tpr_range=bounds)["estimate"].item()
        assert by_fpr == pytest.approx(integrate_polyline(fpr, tpr, *bounds))
        assert by_tpr == pytest.approx(integrate_polyline(tpr, 1 - fpr, *bounds))


def test_specificity_matches_brute_force(oracle):
    fpr, tpr = oracle.compute_vertices(1.5)
    expected = [interpolate_roc(1 - tpr[::-1], 1 - fpr[::-1], 1 - rate) for rate in RATES]
    actual = oracle.results.specificity({"X": 1.5}, sensitivity=RATES)
    assert_allclose(actual["estimate"], expected, atol=1e-9)


@pytest.mark.parametrize("rule", ["specificity", "sensitivity"])
def test_threshold_attains_target_rate(oracle, rule):
    table = oracle.results.threshold({"X": X}, **{rule: [0.5, 0.8, 0.93, 1]})
    for row in table.rename(columns={"estimate": "cutoff"}).to_dict("records"):
        assert oracle.compute_rates(row["X"], row) == pytest.approx(
            (row["sensitivity"], row["specificity"])
        )
        fpr, tpr = oracle.compute_vertices(row["X"])
        attainable = 1 - fpr if rule == "specificity" else tpr
        assert row[rule] == pytest.approx(attainable[attainable >= row["target"] - 1e-12].min())


@pytest.mark.parametrize(
    ("rule", "penalty"),
    [({"criterion": "youden"}, 1), ({"criterion": "cost", "prevalence": 0.1, "cost_ratio": 3}, 3)],
)
def test_threshold_criterion_selects_optimal_vertex(oracle, rule, penalty):
    table = oracle.results.threshold({"X": X}, **rule)
    for row in table.rename(columns={"estimate": "cutoff"}).to_dict("records"):
        fpr, tpr = oracle.compute_vertices(row["X"])
        best = np.argmax(np.round(tpr - penalty * fpr, 10))
        assert (row["sensitivity"], row["specificity"]) == pytest.approx((tpr[best], 1 - fpr[best]))
        assert oracle.compute_rates(row["X"], row) == pytest.approx((tpr[best], 1 - fpr[best]))


def test_evaluate_matches_brute_force(oracle):
    cutoff = oracle.data["T"].median() * 1.001
    table = oracle.results.evaluate(cutoff, {"X": 1.5}, prevalence=0.2)
    sens, spec = oracle.compute_rates(1.5, table.iloc[0])
    expected = {
        "sensitivity": sens,
        "specificity": spec,
        "lr_positive": sens / (1 - spec),
        "lr_negative": (1 - sens) / spec,
        "ppv": 0.2 * sens / (0.2 * sens + 0.8 * (1 - spec)),
        "npv": 0.8 * spec / (0.8 * spec + 0.2 * (1 - sens)),
    }
    assert table.set_index("measure")["estimate"].to_dict() == pytest.approx(expected)


def test_placement_values_match_brute_force(oracle):
    expected = np.mean(oracle.compute_placements(), axis=0)
    assert_allclose(oracle.results.placement_values(), expected, atol=1e-12)
    new = oracle.data.iloc[[7, 3]].drop(columns="D")
    pd.testing.assert_series_equal(
        oracle.results.placement_values(new), pd.Series(expected)[[7, 3]], check_names=False
    )


def test_adjusted_roc_matches_placement_distribution(oracle):
    cases = oracle.data["D"].to_numpy() == 1
    low, high = (np.repeat(p[cases], oracle.repeats[cases]) for p in oracle.compute_placements())
    credit = np.clip((RATES[:, None] - low - 1e-12) / np.maximum(high - low, 1e-15), 0, 1)
    assert_allclose(oracle.results.adjusted_roc(RATES)["estimate"], credit.mean(axis=1), atol=1e-9)
    assert oracle.results.adjusted_auc()["estimate"].item() == pytest.approx(
        1 - (low + high).mean() / 2
    )
    fine = oracle.results.adjusted_roc((np.arange(3000) + 0.5) / 10_000)["estimate"]
    partial = oracle.results.adjusted_auc(fpr_range=(0, 0.3))["estimate"].item()
    assert partial == pytest.approx(0.3 * fine.mean(), abs=1e-4)


def test_pooled_roc_matches_intercept_only_model(results, data):
    unconditional = rf.CQR.from_formula("T ~ 1", data).fit(curve="empirical")
    pd.testing.assert_frame_equal(results.pooled_roc(), unconditional.roc())
    pd.testing.assert_frame_equal(results.pooled_auc(), unconditional.auc())
    assert_allclose(
        unconditional.adjusted_roc()["estimate"], unconditional.roc()["estimate"], atol=1e-9
    )
    assert_allclose(unconditional.adjusted_auc()["std_err"], unconditional.auc()["std_err"])


def test_curves_stacks_pooled_adjusted_and_specific(results):
    table = results.curves({"X": X}, [0.1, 0.2])
    assert table["curve"].tolist() == 2 * ["pooled"] + 2 * ["adjusted"] + 4 * ["specific"]
    parts = results.pooled_roc, results.adjusted_roc, lambda fpr: results.roc({"X": X}, fpr)
    assert table["ci_lower"].tolist() == [v for part in parts for v in part([0.1, 0.2])["ci_lower"]]


def test_roc_integral_matches_auc(config, data):
    results = config.fit(data)
    at = {"X": 0.5} if results.df_model else None
    curve = results.roc(at, (np.arange(2000) + 0.5) / 2000)["estimate"]
    assert curve.is_monotonic_increasing
    assert curve.mean() == pytest.approx(results.auc(at)["estimate"].item(), abs=3e-4)


def test_simultaneous_band_contains_pointwise_interval(results):
    curve = results.roc({"X": 1}, np.arange(1, 10) / 20, simultaneous=True)
    areas = results.auc({"X": np.linspace(0.1, 1.9, 20)}, simultaneous=True)
    for table in (curve, areas):
        band, interval = (table[f"{n}_upper"] - table[f"{n}_lower"] for n in ("band", "ci"))
        assert (band / interval).between(1.05, 3).all()
        assert table[["band_lower", "band_upper"]].stack().between(0, 1).all()


def test_roc_table_has_tidy_columns_and_row_order(results):
    columns = ["X", "fpr", "estimate", "std_err", "ci_lower", "ci_upper", "note"]
    table = results.roc(pd.DataFrame({"X": [1.5, 0.5], "other": 1}, index=[9, 4]), [0.2, 0.1])
    assert table.columns.tolist() == columns
    assert table[["X", "fpr"]].to_numpy().tolist() == [
        [1.5, 0.2],
        [1.5, 0.1],
        [0.5, 0.2],
        [0.5, 0.1],
    ]
