"""A file without the data holds no subject ID that the formula uses."""

import io

import numpy as np
import pandas as pd
import pytest

import rocformula as rf

IDS = 7_000_001 + 13 * np.arange(60)
CONSTANTS = {
    "treated_ids": IDS[::3],
    "treated_set": set(IDS[::3].tolist()),
    "treated_codes": [f"P{number}" for number in IDS[::3]],
    "doses": {int(number): j % 4 for j, number in enumerate(IDS)},
    "northern_sites": [1, 2],
    "knots": [40, 50],
}


@pytest.fixture
def data():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"y": rng.normal(size=120), "D": np.arange(120) // 60})
    data["subject_id"] = data["number"] = IDS.repeat(2)
    data["code"] = [f"P{number}" for number in data["number"]]
    return data.assign(age=rng.integers(30, 70, 120), site_id=rng.integers(1, 5, 120))


def save_without_data(model):
    model.fit().save(file := io.BytesIO(), remove_data=True)
    return file.getvalue()


@pytest.mark.parametrize(
    "term",
    [
        "I(np.isin(subject_id, treated_ids))",
        "I(number.isin(treated_set))",
        "I(code.isin(treated_codes))",
        "number.map(doses)",
        f"I(np.isin(subject_id, {IDS[::3].tolist()}))",
    ],
    ids=range(5),
)
def test_save_remove_data_with_ids_in_formula_raises(data, term):
    with pytest.raises(ValueError, match="identify subjects. Compute that term as a column"):
        save_without_data(rf.CQR.from_formula(f"y ~ {term}", data, eval_env=CONSTANTS))


@pytest.mark.parametrize(
    ("model", "formula", "options"),
    [
        (rf.LocationScale, "y ~ 1", {"scale": "~ number.map(doses)"}),
        (rf.LocationScale, "I(y - number.map(doses)) ~ 1", {}),
        (rf.LocationScale, "y ~ a * np.isin(number, treated_ids)", {"start": {"a": 0}}),
        (rf.MarkerCombination, "D ~ y + number.map(doses)", {}),
        (rf.MarkerCombination, "D ~ y + age", {"adjust": "~ number.map(doses)"}),
    ],
)
def test_remove_data_of_loaded_result_with_ids_raises(data, model, formula, options):
    model.from_formula(formula, data, eval_env=CONSTANTS, **options).fit().save(f := io.BytesIO())
    results = rf.load(io.BytesIO(f.getvalue()))
    with pytest.raises(ValueError, match="'number', which identify subjects"):
        results.remove_data()
    results.save(after := io.BytesIO())
    assert len(after.getvalue()) == pytest.approx(len(f.getvalue()), rel=0.05)


def test_save_remove_data_with_term_as_column_omits_ids(data):
    data["treated"] = np.isin(data["subject_id"], CONSTANTS["treated_ids"])
    content = save_without_data(rf.CQR.from_formula("y ~ treated", data, groups="subject_id"))
    assert not any(int(number).to_bytes(4, "little") in content for number in IDS)


@pytest.mark.parametrize(
    "term", ["I(np.isin(site_id, northern_sites))", "cr(age, knots=knots)", "I(age == 40)"]
)
def test_save_remove_data_keeps_other_constants(data, term):
    model = rf.LocationScale.from_formula(f"y ~ {term}", data, eval_env=CONSTANTS)
    assert rf.load(io.BytesIO(save_without_data(model))).params.equals(model.fit().params)
