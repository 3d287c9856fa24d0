"""Paired comparisons match subjects by ID, regardless of row order and index."""

import copy

import numpy as np
import pandas as pd
import pytest

import rocformula as rf

MODELS = [rf.CQR, rf.LocationScale, rf.TransformationModel]


@pytest.fixture
def paired_data(binary_data):
    noise = np.random.default_rng(1).normal(size=200) / 2
    return binary_data.assign(z=binary_data["y"] + noise, id=range(200))


def compute_delong_std_err(first, second, status):
    credits = [(np.sign(m[status == 1, None] - m[status == 0]) + 1) / 2 for m in (first, second)]
    difference = credits[0] - credits[1]
    return np.sqrt(
        sum(difference.mean(axis=k).var(ddof=1) / difference.shape[1 - k] for k in (0, 1))
    )


def test_pairing_with_groups_uses_ids_over_index(paired_data, fit_cqr):
    first = fit_cqr("y ~ 1", paired_data.drop([1, 198]).reset_index(drop=True), groups="id")
    second = fit_cqr("z ~ 1", paired_data.drop([98, 101]).reset_index(drop=True), groups="id")
    shared = paired_data.drop([1, 98, 101, 198])
    expected = compute_delong_std_err(*(shared[name].to_numpy() for name in "yzD"))
    for row in (rf.compare(first, second), rf.compare(copy.deepcopy(second), first)):
        assert row["note"].item().startswith("paired on 196 subjects")
        assert row["std_err"].item() == pytest.approx(expected)


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("n_visits", [1, 2])
@pytest.mark.parametrize("convert_id", [float, "{:04d}".format])
def test_pairing_ignores_row_order_and_id_dtype(paired_data, model, n_visits, convert_id):
    data = paired_data.assign(id=paired_data["id"] // n_visits)
    other = data.drop([0, 1, 150])
    shuffled = other.sample(frac=1, random_state=0).reset_index(drop=True)
    shuffled["id"] = shuffled["id"].map(convert_id)
    first = model.from_formula("y ~ x * D", data, groups="id").fit()
    tables = [
        first.compare(model.from_formula("z ~ x * D", table, groups="id").fit(), {"x": 0})
        for table in (other, shuffled)
    ]
    pd.testing.assert_frame_equal(*tables, rtol=1e-5)
    assert f"paired on {other['id'].nunique()} subjects" in tables[0]["note"].item()


def test_pairing_different_visit_counts_keeps_all_rows(paired_data, fit_cqr, compute_pairwise_auc):
    data = paired_data.assign(id=paired_data["id"] // 4)
    subsample = data[::2].reset_index(drop=True)
    row = fit_cqr("y ~ 1", data, groups="id").compare(fit_cqr("z ~ 1", subsample, groups="id"))
    expected = compute_pairwise_auc(data["y"], data["D"]) - compute_pairwise_auc(
        subsample["z"], subsample["D"]
    )
    assert row["estimate"].item() == pytest.approx(expected)
    assert row["note"].item() == "paired on 50 subjects"


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"id": np.arange(200)[::-1]}, "differ in their status, for 200 of the 200 IDs in 'id'"),
        ({"x": np.linspace(0, 1, 200)}, "differ in their 'x'"),
        ({"id": np.arange(200, 400)}, "share too few subjects"),
    ],
)
def test_pairing_inconsistent_subjects_raises(paired_data, fit_cqr, overrides, message):
    first, second = fit_cqr("y ~ x", paired_data, groups="id"), paired_data.assign(**overrides)
    with pytest.raises(ValueError, match=message):
        first.compare(fit_cqr("z ~ x", second, groups="id"), {"x": 0})


def test_pairing_different_groups_raises(paired_data, fit_cqr):
    data = paired_data.assign(site=paired_data["id"] % 20)
    with pytest.raises(ValueError, match="same groups="):
        fit_cqr("y ~ 1", data, groups="id").compare(fit_cqr("z ~ 1", data, groups="site"))
