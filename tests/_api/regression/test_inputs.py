"""Malformed and edge-case inputs, tested end to end."""

import io

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

import rocformula as rf

AT = {"X": [0.5, 1.5]}


@pytest.fixture(params=[rf.CQR, rf.LocationScale])
def fit_model(request):
    def fit_model(data, formula="T ~ X + X:D", **options):
        return request.param.from_formula(formula, data, **options).fit()

    return fit_model


@pytest.mark.parametrize(("control", "case"), [("control", "case"), (2, 1)])
def test_status_nonstandard_coding_requires_positive(fit_model, eight_subjects, control, case):
    eight_subjects["D"] = eight_subjects["D"].map({0: control, 1: case})
    with pytest.raises(ValueError, match="positive=") as error_info:
        fit_model(eight_subjects, "T ~ 1")
    assert all(str(label) in str(error_info.value) for label in (control, case))
    assert fit_model(eight_subjects, "T ~ 1", positive=case).auc()["estimate"].item() == 13 / 16


def test_factor_case_variants_raises_unless_categorical(fit_model, data):
    data.loc[:20, "site"] = data["site"].str.title()
    with pytest.raises(ValueError, match="'North'"):
        fit_model(data, "T ~ site")
    assert fit_model(data.astype({"site": "category"}), "T ~ site").df_model == 5


@pytest.mark.parametrize("column", ["T", "X"])
def test_numeric_strings_are_parsed_or_raise(fit_model, data, column):
    text = data.assign(**{column: data[column].map(repr)})
    assert_frame_equal(
        fit_model(text).auc({"X": ["0.5", "1.5"]})[["estimate"]],
        fit_model(data).auc(AT)[["estimate"]],
    )
    for value in ("1,5", "<2", "n/a"):
        text.loc[3, column] = value
        with pytest.raises(ValueError, match=f"'{column}'.*{value}"):
            fit_model(text)


@pytest.mark.parametrize(
    "convert",
    [
        lambda d: d.convert_dtypes(),
        lambda d: pytest.importorskip("pyarrow") and d.convert_dtypes(dtype_backend="pyarrow"),
        lambda d: pytest.importorskip("polars").DataFrame(d.to_dict("list")),
        lambda d: d.to_dict("list"),
        lambda d: d.astype("float32"),
        lambda d: d.astype("int8"),
    ],
)
def test_any_dtype_gives_same_result(fit_model, data, convert):
    clean = data[["T", "X", "D"]].assign(T=(15 * data["T"]).round(), X=(60 * data["X"]).round())
    formula, at, before = "T ~ X * D + I(X * X)", clean[:3], clean.copy()
    expected, actual = fit_model(clean, formula), fit_model(convert(clean), formula)
    assert_allclose(actual.auc(convert(at[["X"]]))["ci_lower"], expected.auc(at)["ci_lower"])
    assert_allclose(actual.predict(convert(at)), expected.predict(at))
    assert_frame_equal(clean, before)


def test_missing_rows_are_dropped_and_counted(fit_model, data):
    expected = fit_model(data.drop([0, 1, 3])).auc(AT)
    perturbed = data.reindex(range(122)).assign(unused=np.nan)
    perturbed.loc[[0, 1, 3], "T"] = np.nan
    results = fit_model(perturbed)
    assert_frame_equal(results.auc(AT), expected)
    header = results.summary().tables[0]["value"]
    assert "59 used, 1 dropped" in header["Controls"]
    assert "58 used, 2 dropped" in header["Cases"]
    assert header["Unknown status"] == "2 dropped"
    with pytest.raises(ValueError, match="missing"):
        fit_model(perturbed, missing="raise")


@pytest.mark.parametrize("term", ["center(X)", "bs(X, df=4)", "I(X > 1)"])
def test_missing_value_under_transform_drops_one_row(fit_model, data, term):
    expected = fit_model(data.drop(5), f"T ~ {term} * D")
    data.loc[5, "X"] = np.nan
    assert_frame_equal(fit_model(data, f"T ~ {term} * D").auc(AT), expected.auc(AT))


def test_nonfinite_transform_raises(fit_model, eight_subjects):
    with pytest.raises(ValueError, match=r"np.log\(T\).* 2 rows"):
        fit_model(eight_subjects.assign(T=eight_subjects["T"] - 2), "np.log(T) ~ X")


def test_duplicate_index_aligns_rows(fit_model, data):
    expected = fit_model(data[data["site"] != "west"], weights="w", groups="id").auc(AT)
    perturbed = data.sample(frac=1, random_state=0).set_axis(np.arange(120) % 5)
    rows = {
        "subset": perturbed["site"] != "west",
        "weights": perturbed["w"],
        "groups": perturbed["id"].values,
    }
    assert_frame_equal(fit_model(perturbed, **rows).auc(AT), expected)


def test_unknown_or_single_class_level_raises_or_adds_note(fit_model, data):
    with pytest.raises(ValueError, match="'site'.*'east'"):
        fit_model(data, "T ~ site").auc({"site": "east"})
    data.loc[[1, 3, 5], "site"] = "east"
    with pytest.raises(ValueError, match="site.*east.*(case|control)"):
        fit_model(data, "T ~ site * D")
    assert (
        fit_model(data, "T ~ site").auc({"site": "east"})["note"].item()
        == "no controls have this site"
    )


def test_collinear_covariates_raises(fit_model, data):
    with pytest.raises(ValueError, match="months.*X"):
        fit_model(data.assign(months=12 * data["X"]), "T ~ X + months")


def test_constant_marker_raises(fit_model, eight_subjects):
    with pytest.raises(ValueError, match="constant"):
        fit_model(eight_subjects.assign(T=3), "T ~ 1")


def test_auc_rounding_noise_is_tied(fit_model, eight_subjects):
    eight_subjects["T"] = [0.1, 0.3, 0.3, 0.3, 0.1 + 0.2, 0.1 + 0.2, 0.1 + 0.2, 0.1]
    assert fit_model(eight_subjects, "T ~ 1").auc()["estimate"].item() == 0.5


def test_zero_slopes_preserve_marker_ties():
    data = rf.datasets.load_breast_cancer().assign(D=lambda d: d["Classification"] - 1)
    data["T"] = 50 * (data["Glucose"] / 50).round()
    results = rf.CQR.from_formula("T ~ Age + Age:D", data).fit(curve="empirical")
    assert results.params[:2].tolist() == [0, 0]
    assert set(results.auc({"Age": [21, 60]})["estimate"]) == set(results.pooled_auc()["estimate"])


@pytest.mark.slow
def test_auc_noise_marker_averages_half(eight_subjects):
    noise = np.random.default_rng(0).normal(size=(200, 8))
    areas = [rf.CQR(y, None, eight_subjects["D"]).fit().auc()["estimate"].item() for y in noise]
    assert np.mean(areas) == pytest.approx(0.5, abs=0.04)


def test_threshold_tied_optima_ignores_row_order(fit_model, eight_subjects):
    for rows in (eight_subjects, eight_subjects[::-1]):
        row = fit_model(rows, "T ~ 1").threshold(criterion="youden").squeeze()
        assert row[["estimate", "sensitivity", "specificity"]].tolist() == [6.5, 0.5, 1]


def test_threshold_rates_match_confusion_matrix(fit_model, eight_subjects):
    row = fit_model(eight_subjects, "T ~ 1").threshold(specificity=0.8).squeeze()
    assert row[["inequality", "sensitivity", "specificity"]].tolist() == [">=", 0.5, 1]
    assert (eight_subjects["T"] >= row["estimate"]).groupby(eight_subjects["D"]).sum().tolist() == [
        0,
        2,
    ]


def test_partial_auc_matches_mcclish_standardization(fit_model, eight_subjects):
    row = fit_model(eight_subjects, "T ~ 1").auc(fpr_range=(0, 0.25)).squeeze()
    assert (row["estimate"], row["standardized"]) == pytest.approx((0.125, 5 / 7))


def test_tables_extrapolated_covariate_adds_note(fit_model, data):
    results = fit_model(data.assign(X=20 + 15 * data["X"] + 20 * data["D"]))
    at = {"X": [25, 45, 65]}
    notes = ["outside the cases' range of X", "", "outside the controls' range of X"]
    for table in (results.auc(at), results.roc(at, 0.2), results.threshold(at, specificity=0.5)):
        assert table["note"].tolist() == notes


@pytest.mark.parametrize(
    ("term", "hint"),
    [
        ("X**2", r"I\(X ?\*\* ?2\)"),
        ("I(X^2)", r"\*\*"),
        ("I(X - X.mean())", r"center\("),
        ("C(C)", r"Q\('C'\)"),
    ],
)
def test_formula_common_mistake_raises_with_hint(fit_model, data, term, hint):
    with pytest.raises(ValueError, match=hint):
        fit_model(data.assign(C=data["w"]), f"T ~ {term}")


@pytest.mark.parametrize(
    ("write_csv", "hint"),
    [
        (lambda d: d.to_csv(sep=";", index=False), "sep="),
        (lambda d: d.to_csv(sep="\t", index=False), "sep="),
        (lambda d: d.to_csv(decimal=",", index=False), "decimal="),
        (lambda d: "Coimbra study" + "," * 9 + "\n" + d.to_csv(index=False), "header|skiprows"),
        (lambda d: d.rename(columns=str.upper).to_csv(index=False), "RESISTIN"),
        (lambda d: d.to_csv(index=False) + "," * 9 + "\n", None),
        (lambda d: d.map(" {} ".format).to_csv(index=False), None),
    ],
)
def test_spreadsheet_export_fits_or_raises_with_hint(fit_model, write_csv, hint):
    clean = rf.datasets.load_breast_cancer()
    saved = pd.read_csv(io.StringIO(write_csv(clean)))

    def compute_auc(data):
        results = fit_model(
            data, "Resistin ~ BMI * Classification", status="Classification", positive=2
        )
        return results.auc({"BMI": 25})

    if hint is None:
        assert_frame_equal(compute_auc(saved), compute_auc(clean))
    else:
        with pytest.raises(ValueError, match=hint):
            compute_auc(saved)
