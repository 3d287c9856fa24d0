"""The array interface gives the formula's results."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import rocformula as rf

X = np.array([0.5, 1.5])


def build_design(x, status):
    return np.column_stack([np.ones(len(x)), x, x * status])


@pytest.fixture(params=[rf.CQR, rf.LocationScale])
def model(request):
    return request.param


@pytest.mark.parametrize("has_options", [False, True])
def test_arrays_match_formula_in_every_table(model, data, has_options):
    x, status = data["X"].to_numpy(), data["D"].to_numpy()
    formula_options = {"scale": "~ X", "groups": "id", "weights": "w"} if has_options else {}
    array_options = (
        {"scale": x, "groups": data["id"], "weights": data["w"].tolist()} if has_options else {}
    )
    expected = model.from_formula("T ~ X + X:D", data, **formula_options).fit()
    actual = model(data["T"].to_numpy(), build_design(x, status), status, **array_options).fit()
    assert_allclose([actual.params, actual.bse], [expected.params, expected.bse])

    rows = (build_design(X, 0), build_design(X, 1), X)[: 2 + has_options]
    for call in (
        lambda r, at: r.roc(at, [0.1, 0.3], simultaneous=True),
        lambda r, at: r.auc(at, fpr_range=(0, 0.5)),
        lambda r, at: r.specificity(at, sensitivity=0.9),
        lambda r, at: r.threshold(at, criterion="youden"),
        lambda r, at: r.evaluate(2, at),
        lambda r, at: r.contrast(at, at),
        lambda r, at: r.compare(r, at, paired=False),
    ):
        actual_table, expected_table = (
            t.loc[:, "estimate":"ci_upper"] for t in (call(actual, rows), call(expected, {"X": X}))
        )
        assert_allclose(actual_table, expected_table)

    as_controls = build_design(x, 0)
    pd.testing.assert_frame_equal(
        actual.adjusted_auc(as_controls=as_controls), expected.adjusted_auc()
    )
    assert_allclose(actual.placement_values(as_controls=as_controls), expected.placement_values())
    predicted = actual.predict(
        build_design(x, status), status=status, scale=x if has_options else None
    )
    assert_allclose(predicted, expected.predict())
    assert "AUC" in str(actual.summary(rows))
    assert "pass at=" in str(actual.summary())
    assert "arrays" in str(actual.diagnostics())


def test_arrays_without_exog_give_pooled_auc(model, eight_subjects):
    results = model(eight_subjects["T"].tolist(), None, eight_subjects["D"] == 1).fit()
    assert results.auc()["estimate"].item() == 13 / 16
    assert "0.812" in str(results.summary())


def test_pandas_inputs_keep_names_and_drop_missing_rows(data):
    exog = pd.DataFrame({"age": data["X"], "age:ill": data["X"] * data["D"]})
    exog.loc[3, "age"] = np.nan
    results = rf.CQR(data["T"], exog, data["D"].map({0: "well", 1: "ill"}), positive="ill").fit()
    assert results.params.index[:2].tolist() == ["age", "age:ill"]
    assert results.resid.index.tolist() == data.index.drop(3).tolist()
    table = results.auc((exog[:1], pd.DataFrame({"age": data["X"][:1], "age:ill": data["X"][:1]})))
    expected = rf.CQR.from_formula("T ~ X + X:D", data.drop(3)).fit().auc(data[:1])
    assert_allclose(table[["age", "estimate"]], expected[["X", "estimate"]])


def test_predict_series_arguments_align_by_index(data):
    exog = data[["X"]].assign(XD=data["X"] * data["D"])
    results = rf.CQR(data["T"], exog, data["D"], scale=data["w"]).fit()
    predicted = results.predict(exog[::-1], status=data["D"], scale=data["w"])
    assert_allclose(predicted, results.predict()[::-1])
    with pytest.raises(ValueError, match="index of as_controls="):
        results.adjusted_auc(as_controls=exog.assign(XD=0)[::-1])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda r: r.auc({"x2": 1}), "rows as a control"),
        (lambda r: r.auc((build_design(X, 0), build_design(X[:1], 1))), "same number of rows"),
        (lambda r: r.adjusted_auc(), "as_controls="),
        (lambda r: r.curves((build_design(X, 0), build_design(X, 1))), "as_controls="),
        (lambda r: r.plot_auc("x2"), "from_formula"),
        (lambda r: r.predict(build_design(X, 0)), "status"),
    ],
)
def test_arrays_insufficient_arguments_raises(data, call, message):
    results = rf.CQR(data["T"], build_design(data["X"], data["D"]), data["D"]).fit()
    with pytest.raises(ValueError, match=message):
        call(results)
