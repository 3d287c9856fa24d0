"""`pool_imputations` against R's mice, and Rubin's rules written out."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import rocformula as rf

INTERVAL = ["estimate", "ci_lower", "ci_upper"]


@pytest.fixture(scope="module")
def frames():
    rng = np.random.default_rng(0)
    status = np.repeat([0, 1], 60)
    x, y, z = rng.normal(size=(3, 120)) + [[0], [1], [0.5]] * status
    frame = pd.DataFrame({"D": status, "x": x, "y": y, "z": z, "site": np.arange(120) % 8})
    is_observed = np.arange(120) % 4 > 0
    draws = (rng.normal(size=120) + status for _ in range(4))
    return [frame.assign(y=np.where(is_observed, y, draw)) for draw in draws]


@pytest.fixture(scope="module")
def results(frames):
    return [rf.accuracy("y", "D", data=frame) for frame in frames]


def apply_rubins_rules(values, std_errs, complete_df=None):
    """Return the estimate, its limits and its degrees of freedom."""
    count = len(values)
    between = (1 + 1 / count) * np.var(values, ddof=1)
    total = np.mean(np.square(std_errs)) + between
    df = (count - 1) * (total / between) ** 2
    if complete_df:
        observed_df = (complete_df + 1) / (complete_df + 3) * complete_df * (1 - between / total)
        df = df * observed_df / (df + observed_df)
    margin = stats.t.ppf(0.975, df) * np.sqrt(total)
    return np.mean(values) + np.array([0, -margin, margin]), df


def get_rows(tables, position=0):
    rows = pd.DataFrame([table.iloc[position] for table in tables])
    return rows["estimate"].to_numpy(), rows["std_err"].to_numpy()


def test_nhanes_aucs_match_mice():
    estimates = [0.642339, 0.641664, 0.639424, 0.640461, 0.638415]
    std_errs = [0.007791, 0.007813, 0.00781, 0.007809, 0.007828]
    tables = [
        pd.DataFrame([row], columns=["estimate", "std_err"]) for row in zip(estimates, std_errs)
    ]
    pooled = rf.pool_imputations(tables).iloc[0]
    assert_allclose(pooled[INTERVAL], [0.640461848213, 0.624616993205, 0.656006225872], atol=1e-6)
    assert pooled["df"] == pytest.approx(1741.949, rel=0.002)


@pytest.mark.parametrize(("fpr_range", "width"), [(None, 1), ((0.1, 0.5), 0.4)])
def test_areas_pool_on_logit_scale_with_cluster_df(frames, fpr_range, width):
    tables = [rf.accuracy("y", "D", data=f, groups="site").auc(fpr_range=fpr_range) for f in frames]
    values, std_errs = np.divide(get_rows(tables), width)
    limits, df = apply_rubins_rules(special.logit(values), std_errs / (values * (1 - values)), 7)
    pooled = rf.pool_imputations(tables, df_complete=7 if fpr_range else None)
    assert_allclose(pooled[INTERVAL].iloc[0], width * special.expit(limits), rtol=0.003)
    assert pooled["df"].item() == pytest.approx(df, rel=0.02)
    if fpr_range:
        assert_allclose(pooled["standardized_lower"], (1 + (pooled["ci_lower"] - 0.12) / 0.28) / 2)


def test_each_measure_of_a_cutoff_gets_its_scale(results):
    tables = [result.evaluate(0.5) for result in results]
    pooled = rf.pool_imputations(tables, df_complete=100)
    rates, ratios = get_rows(tables)[0], get_rows(tables, 3)
    assert pooled["estimate"][0] == pytest.approx(special.expit(special.logit(rates).mean()))
    limits, _ = apply_rubins_rules(np.log(ratios[0]), ratios[1] / ratios[0], 100)
    assert_allclose(pooled.loc[3, INTERVAL].astype(float), np.exp(limits))
    assert pooled["tp"][0] == np.mean([table["tp"][0] for table in tables])


def test_cutoffs_within_unit_interval_pool_on_identity_scale(results):
    tables = [result.threshold(specificity=0.7) for result in results]
    values = get_rows(tables)[0]
    assert ((values > 0) & (values < 1)).all()
    assert rf.pool_imputations(tables)["estimate"].item() == pytest.approx(values.mean())


@pytest.mark.parametrize(
    "hypothesis", [{}, {"alternative": "larger", "margin": -0.05}, {"alternative": "smaller"}]
)
def test_differences_keep_their_hypothesis(frames, results, hypothesis):
    other = rf.accuracy("z", "D", data=frames[0])
    tables = [rf.compare(result, other, **hypothesis) for result in results]
    (estimate, lower, _), df = apply_rubins_rules(*get_rows(tables))
    statistic = (
        (estimate - hypothesis.get("margin", 0)) * stats.t.ppf(0.975, df) / (estimate - lower)
    )
    expected = {
        None: 2 * stats.t.sf(abs(statistic), df),
        "larger": stats.t.sf(statistic, df),
        "smaller": stats.t.cdf(statistic, df),
    }[hypothesis.get("alternative")]
    pooled = rf.pool_imputations(tables).iloc[0]
    assert pooled["pvalue"] == pytest.approx(expected)
    assert (pooled["ci_upper"] == 1) == (hypothesis.get("alternative") == "larger")


def test_coefficients_use_residual_df(frames):
    fits = [rf.LocationScale.from_formula("y ~ x", frame).fit() for frame in frames]
    slopes, std_errs = np.transpose([(fit.params["x"], fit.bse["x"]) for fit in fits])
    expected, df = apply_rubins_rules(slopes, std_errs, fits[0].df_resid_inference)
    pooled = rf.pool_imputations(fit.summary2().tables[1] for fit in fits).loc["x"]
    assert_allclose(pooled[["Coef.", "[0.025", "0.975]", "df"]], [*expected, df], rtol=1e-5)


def test_screen_rows_are_matched_by_marker(frames, results):
    tables = [rf.screen(frame, "D", ["x", "y", "z"]) for frame in frames]
    pooled = rf.pool_imputations([tables[0][::-1], *tables[1:]])
    expected = rf.pool_imputations([result.auc() for result in results])
    assert_allclose(pooled.loc["y", INTERVAL].astype(float), expected[INTERVAL].iloc[0])
    assert pooled["pvalue"].is_monotonic_increasing
    assert_allclose(pooled["qvalue"], stats.false_discovery_control(pooled["pvalue"]))


def test_boundary_estimates_keep_their_width():
    status = np.arange(20) // 10
    separated = rf.accuracy(np.arange(20), status).auc()
    assert_allclose(rf.pool_imputations([separated] * 3)[INTERVAL], separated[INTERVAL])
    overlapping = rf.accuracy(np.r_[12.5, 1:20], status).auc()
    pooled = rf.pool_imputations([separated, overlapping, separated]).iloc[0]
    assert pooled["estimate"] == pytest.approx(0.99)
    assert overlapping["ci_lower"].item() <= pooled["ci_lower"] < separated["ci_lower"].item()


def test_bad_input_raises(results):
    table = results[0].auc()
    cases = [
        (table, {}, "a list with a table per imputation"),
        (results, {}, r"tables\[0\] is a AccuracyResults.*auc\(\)"),
        ([table], {}, "at least 2"),
        ([results[0].roc(fpr=0.1), results[1].roc(fpr=0.2)], {}, "other values of 'fpr'"),
        ([table, results[1].roc(fpr=0.1)], {}, "has the columns"),
        ([table[["estimate"]]] * 2, {}, "needs the columns"),
        ([table.assign(estimate=-1.0)] * 2, {"scale": "log"}, "scale='identity'"),
        ([table] * 2, {"df_complete": 0}, "df_complete"),
    ]
    for tables, options, message in cases:
        with pytest.raises((TypeError, ValueError), match=message):
            rf.pool_imputations(tables, **options)
