"""A new row with a missing covariate gets NaN, and does not affect the other rows."""

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import rocformula as rf

CONFIGS = {
    "empirical": (rf.CQR, {"scale": "~ x"}, {"curve": "empirical"}),
    "flexible": (rf.CQR, {}, {"curve": "flexible"}),
    "binormal": (rf.LocationScale, {}, {"curve": "binormal"}),
    "transformation": (rf.TransformationModel, {}, {}),
    "latent": (rf.TransformationModel, {"baseline": "shared"}, {}),
}
TABLES = {
    "auc": lambda results, at: results.auc(at, simultaneous=True),
    "roc": lambda results, at: results.roc(at, [0.1, 0.5]),
    "specificity": lambda results, at: results.specificity(at, sensitivity=0.8),
    "threshold": lambda results, at: results.threshold(at, specificity=[0.8, 0.9]),
    "youden": lambda results, at: results.threshold(at, criterion="youden"),
    "evaluate": lambda results, at: results.evaluate(1, at),
    "contrast": lambda results, at: results.contrast(at, {"x": 0, "site": "A"}),
    "versus": lambda results, at: results.contrast(at.assign(x=0, site="A"), at),
    "compare": lambda results, at: results.compare(results, at, fpr=0.2, paired=False),
}
NEW_ROWS = pd.DataFrame(
    {"x": [np.nan, 1, 0.5, -1], "site": ["A", "B", " ", "A"], "D": 1}, index=list("pqrs")
)


@pytest.fixture(params=CONFIGS)
def results(request, binary_data):
    model, options, fit_options = CONFIGS[request.param]
    data = binary_data.assign(site=["A", "B"] * 100)
    return model.from_formula("y ~ x * D + site", data, **options).fit(**fit_options)


def test_tables_missing_covariate_gives_nan_row(results):
    for name, compute_table in TABLES.items():
        actual, expected = (
            compute_table(results, NEW_ROWS),
            compute_table(results, NEW_ROWS.loc[["q", "s"]]),
        )
        is_incomplete = np.repeat([True, False, True, False], len(actual) // 4)
        assert (
            actual.loc[is_incomplete, ["estimate", "std_err", "ci_lower"]].isna().all(axis=None)
        ), name
        assert actual["note"][is_incomplete].str.endswith("is missing").all()
        assert_frame_equal(actual[~is_incomplete], expected, check_dtype=False)
    assert results.roc({"x": None, "site": "A"}, 0.1)[["fpr", "note"]].values.tolist() == [
        [0.1, "x is missing"]
    ]


def test_predict_missing_covariate_preserves_index(results):
    new = NEW_ROWS.assign(D=[1, 1, 0, None])
    for predict in (results.predict, lambda rows: results.get_prediction(rows).summary_frame()):
        expected = pd.DataFrame(predict(new.loc[["q"]])).reindex(new.index)
        assert_frame_equal(pd.DataFrame(predict(new)), expected)


def test_array_rows_missing_value_gives_nan(binary_data):
    x, status = binary_data["x"], binary_data["D"]
    results = rf.CQR(binary_data["y"], np.c_[x, x * status], status, scale=x.to_numpy()).fit(
        curve="empirical"
    )
    controls, cases, scale = [[0, 0], [1, 0], [1, 0]], [[0, 0], [1, np.nan], [1, 1]], [np.nan, 1, 1]
    areas = results.auc((controls, cases, scale))["estimate"]
    assert areas[:2].isna().all()
    expected = results.auc((controls[2:], cases[2:], scale[2:]))["estimate"].item()
    assert areas[2] == pytest.approx(expected, rel=1e-12)
    assert results.predict(cases, status=1, scale=scale)[0.5].isna().tolist() == [True, True, False]


def test_predict_missing_case_only_covariate_affects_cases_only(binary_data, fit_cqr):
    results = fit_cqr(
        "y ~ x + stage:D", binary_data.assign(stage=[np.nan] * 100 + [1, 2, 3, 4] * 25)
    )
    new = pd.DataFrame({"x": 0, "stage": [np.nan, np.nan, 2], "D": [0, 1, 1]})
    assert results.predict(new)[0.5].isna().tolist() == [False, True, False]
    assert results.adjusted_auc(at={"stage": [np.nan, 2]})["estimate"].isna().tolist() == [
        True,
        False,
    ]


def test_plots_missing_covariate_raises(results):
    with pytest.raises(ValueError, match="lacks values of 'x'"):
        results.plot_roc(NEW_ROWS)
    with pytest.raises(ValueError, match="lacks values of 'site'"):
        results.plot_quantiles("x", {"site": None})
