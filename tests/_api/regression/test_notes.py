"""Notes and label columns in the tables and summary of a regression."""

import numpy as np
import pandas as pd
import pytest

import rocformula as rf

MODELS = [rf.CQR, rf.LocationScale, rf.TransformationModel]


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize(
    ("sign", "direction", "opposite"), [(-1, "higher", "lower"), (1, "lower", "higher")]
)
def test_summary_auc_below_half_suggests_direction(binary_data, model, sign, direction, opposite):
    data = binary_data.assign(y=sign * binary_data["y"])
    wrong, right = (
        model.from_formula("y ~ x", data, direction=d).fit() for d in (direction, opposite)
    )
    assert f'direction="{opposite}"' in str(wrong.summary())
    assert "direction=" not in str(right.summary())


@pytest.mark.parametrize("model", MODELS)
def test_partial_auc_tables_include_range_columns(binary_data, model):
    results, at = model.from_formula("y ~ x * D", binary_data).fit(), {"x": [0, 1]}
    for rate in ("fpr", "tpr"):
        area_range = {f"{rate}_range": (0.1, 0.25)}
        tables = [
            results.auc(at, **area_range),
            results.pooled_auc(**area_range),
            results.contrast(at, {"x": 2}, **area_range),
        ]
        tables.append(rf.compare(results, results, at, **area_range))
        if rate == "fpr":
            tables.append(results.adjusted_auc(**area_range))
        for table in tables:
            assert (table[[f"{rate}_low", f"{rate}_high"]] == [0.1, 0.25]).all(axis=None)
    assert "fpr_low" not in results.auc(at)


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("direction", ["higher", "lower"])
def test_threshold_note_reports_ties_iff_tied(model, direction):
    rng, status, outcomes = np.random.default_rng(0), np.repeat([0, 1], 6), set()
    for _ in range(12):
        y = rng.integers(0, 8, 12) + 2 * status
        youden_counts = [(y[6:] >= c).sum() - (y[:6] >= c).sum() for c in [*np.unique(y), np.inf]]
        data = pd.DataFrame({"y": y if direction == "higher" else -y, "D": status})
        results = model.from_formula("y ~ 1", data, direction=direction).fit()
        outcomes.add(tied := youden_counts.count(max(youden_counts)) > 1)
        for rule in ({"criterion": "youden"}, {"criterion": "cost", "prevalence": 0.5}):
            assert ("tie" in results.threshold(**rule)["note"].item()) == tied
    assert outcomes == {True, False}


def test_threshold_tied_optima_selects_highest_specificity(fit_cqr):
    data = pd.DataFrame({"D": [0] * 4 + [1] * 4, "y": [1, 2, 4, 6, 3, 5, 7, 8]})
    row = fit_cqr("y ~ 1", data).threshold(criterion="youden")
    assert row["estimate"].item() == 6.5
    assert "other cut-offs tie" in row["note"].item()
