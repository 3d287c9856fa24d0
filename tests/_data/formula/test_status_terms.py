"""An interaction with a boolean or text status spans what it spans in patsy."""

import numpy as np
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

import rocformula as rf


@pytest.fixture
def heart():
    data = rf.datasets.load_heart().eval("D = num > 0")
    return data.assign(gender=np.where(data["sex"], "male", "female"))


@pytest.mark.parametrize(
    ("convert", "positive"),
    [
        (lambda status: status, None),
        (lambda status: status.astype(int), None),
        (lambda status: status.map({False: "well", True: "ill"}), "ill"),
        (lambda status: status.astype("category"), None),
    ],
    ids=["boolean", "integer", "text", "categorical"],
)
@pytest.mark.parametrize(
    "terms", ["D/age", "age + D:chol", "age * D + D:I(age**2)", "age * D + age:D:gender", "D:ca"]
)
def test_status_interaction_matches_patsy_design(heart, terms, convert, positive):
    heart["D"] = convert(heart["D"])
    if terms == "D:ca" and heart["D"].dtype == int:
        heart = heart.dropna(subset="ca")  # a 0/1 status keeps the controls that lack the value
    model = rf.LocationScale.from_formula(f"thalach ~ {terms}", heart, positive=positive)
    expected = smf.ols(f"thalach ~ D + {terms}", heart)
    actual = np.column_stack([model.exog, model.status, np.ones(len(model.status))])
    assert actual.shape[1] == np.linalg.matrix_rank(expected.exog)
    fitted = actual @ np.linalg.lstsq(actual, model.endog)[0]
    assert_allclose(fitted, expected.fit().fittedvalues)


def test_nested_slopes_give_curves_of_full_interaction(heart):
    nested, crossed = (
        rf.CQR.from_formula(formula, heart, direction="lower").fit().auc({"age": [40, 70]})
        for formula in ("thalach ~ D/age", "thalach ~ D*age")
    )
    assert_allclose(nested["estimate"], crossed["estimate"], atol=0.005)
    assert nested["estimate"][0] - nested["estimate"][1] > 0.2


@pytest.mark.parametrize("placeholder", [np.nan, 0])
def test_covariate_missing_for_controls_stays_case_only(heart, placeholder):
    heart["stage"] = heart["num"].where(heart["D"], placeholder)
    model = rf.CQR.from_formula("thalach ~ D:age + stage:D", heart)
    assert model.exog_names == ["C(D)[0]:age", "C(D)[1]:age", "stage:D"]
    assert len(model.fit().auc({"age": 50, "stage": [1, 3]})) == 2
    assert len(model.endog) == 303
