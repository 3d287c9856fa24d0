"""Which column cost which rows, and which class is the default reference."""

import numpy as np
import pandas as pd
import pytest

import rocformula as rf

ENTRY_POINTS = {
    "accuracy": lambda data, **k: (
        rf.accuracy("y", "D", data=data, adjust="~ x", **k).summary().notes
    ),
    "screen": lambda data, **k: [rf.screen(data, markers=["y"], adjust="~ x", **k).attrs["note"]],
    "regression": lambda data, **k: (
        rf.CQR.from_formula("y ~ x", data, **k).fit(curve="empirical").summary().notes
    ),
    "panel": lambda data, **k: (
        rf.MarkerCombination.from_formula("D ~ y + x", data, **k)
        .fit("normal")
        .validate(n_folds=2, n_repeats=1)
        .summary()
        .notes
    ),
}


@pytest.mark.parametrize("list_notes", ENTRY_POINTS.values(), ids=ENTRY_POINTS)
def test_notes_name_each_column_with_its_missing_rows(binary_data, list_notes):
    rows = binary_data.index
    data = binary_data.assign(
        x=binary_data["x"].mask(rows.isin([0, 4, 8])), id=pd.Series(rows // 4)
    )
    data["id"] = data["id"].where(rows % 4 == 0)
    with pytest.warns(RuntimeWarning, match="'id' is missing in 150 of 200 rows") as caught:
        notes = list_notes(data, groups="id")
    assert caught[0].filename == __file__
    assert "dropped: 'id' in 150 rows" in " ".join(notes)
    assert "'x' in 3 rows." in " ".join(notes)
    assert "dropped: 'x' in 3 rows." in " ".join(list_notes(data))


def test_reference_of_binary_status_is_zero_in_any_order():
    heart = rf.datasets.load_heart().eval("D = num > 0")
    options = {"data": heart, "adjust": "~ age"}
    expected = rf.accuracy("thalach", "D", direction="lower", **options).hum
    for order in [True, False], "search":
        assert rf.accuracy("thalach", "D", order, **options).hum == pytest.approx(expected)
    declared = pd.Categorical(heart["D"].astype(int), [1, 0], ordered=True)
    assert rf.accuracy("thalach", declared, **options).hum == pytest.approx(expected)
    assert rf.screen(markers=["thalach"], order=[1, 0], **options).attrs["reference"] == 0
    panel = rf.MarkerCombination.from_formula("D ~ thalach", order=[True, False], **options)
    assert panel.fit("normal").hum == pytest.approx(expected)

    def compute_adjusted_auc(**keywords):
        results = rf.CQR.from_formula("thalach ~ age * D", heart, **keywords).fit(curve="empirical")
        return results.adjusted_auc()["estimate"].item()

    assert np.isclose(compute_adjusted_auc(order=[1, 0]), compute_adjusted_auc(direction="lower"))
    # With positive=, the controls are the reference whatever their label.
    assert rf.screen(markers=["thalach"], positive=False, **options).attrs["reference"] == 1
