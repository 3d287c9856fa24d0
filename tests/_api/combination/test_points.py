import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import rocformula as rf


def look_up_probabilities(table, frame):
    """Read the two tables as a spreadsheet would."""
    totals = np.zeros(len(frame))
    for marker, rows in table.points.groupby("marker"):
        known = rows.dropna(subset="value")
        if pd.api.types.is_numeric_dtype(frame[marker]):
            points = np.interp(frame[marker], known["value"].astype(float), known["points"])
        else:
            points = frame[marker].astype(object).map(known.set_index("value")["points"])
        missing_points = rows.loc[rows["value"].isna(), "points"].sum()
        totals += np.where(frame[marker].isna(), missing_points, points)
    probabilities = table.probabilities
    return np.transpose(
        [np.interp(totals, probabilities.index, probabilities[label]) for label in probabilities]
    )


@pytest.fixture
def laboratory_data():
    heart = rf.datasets.load_heart().query("num < 3")
    return heart.assign(
        pain=heart["cp"].map(dict(enumerate("wxyz", 1))).mask(heart.index % 20 == 0),
        slope=pd.Categorical.from_codes(heart["slope"] - 1, ["up", "flat", "down"], ordered=True),
        chol=heart["chol"].mask(heart.index % 9 == 0) * 1e-7,
        thalach=heart["thalach"] + 1e6,
    )


@pytest.mark.parametrize(
    ("missing", "options", "prevalence"),
    [
        ("impute", {}, None),
        ("drop", {"max_markers": 3}, [0.9, 0.07, 0.03]),
        ("impute", {"method": "normal"}, None),
    ],
)
def test_points_table_reproduces_probabilities(laboratory_data, missing, options, prevalence):
    formula = "num ~ thalach + oldpeak + chol + pain + slope"
    fit = rf.MarkerCombination.from_formula(formula, laboratory_data, missing=missing).fit(
        **options
    )
    fit.remove_data()
    table = fit.get_points_table(prevalence=prevalence)
    expected = fit.predict_proba(laboratory_data, prevalence=prevalence).dropna()
    actual = look_up_probabilities(table, laboratory_data.loc[expected.index])
    assert_allclose(actual, expected, atol=2e-3)
    by_marker = table.points.groupby("marker")["points"]
    assert (by_marker.min().max(), by_marker.max().max()) == (0, 100)
    assert ("missing" in repr(table)) == (missing == "impute")


def test_points_table_adjusted_panel_lists_z_scores_and_covariates(laboratory_data):
    model = rf.MarkerCombination.from_formula(
        "num ~ thalach + chol", laboratory_data, adjust="~ age"
    )
    fit = model.fit("normal", transform="auto")
    rows = laboratory_data.dropna(subset="chol")
    z = fit._fit.combination.adjust_markers(rows[fit.selected].to_numpy(), rows[["age"]].to_numpy())
    inputs = rows.assign(**{"z(thalach)": z[:, 0], "z(chol)": z[:, 1]})
    actual = look_up_probabilities(fit.get_points_table(), inputs)
    assert_allclose(actual, fit.predict_proba(rows), atol=2e-3)


def test_points_table_escapes_labels(simulate_panel):
    frame = simulate_panel()
    markers = frame[["a", "b"]].set_axis(["=A1", "<b>"], axis=1)
    summary = (
        rf.MarkerCombination(frame["grade"], markers).fit("equal").get_points_table().summary()
    )
    assert "<b>" not in summary.as_html()
    assert "'=A1" in summary.as_csv()


def test_points_table_min_max_raises(simulate_panel, build_combination):
    with pytest.raises(ValueError, match="no points table"):
        build_combination(simulate_panel()).fit("min-max").get_points_table()
