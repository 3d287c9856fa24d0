"""Row numbers pair two results only if their tables agree on what those numbers mean."""

import io

import numpy as np
import pandas as pd
import polars as pl
import pytest

import rocformula as rf

ANALYSES = {
    "regression": lambda name, data, **design: rf.CQR.from_formula(
        f"{name} ~ 1", data, **design
    ).fit(),
    "accuracy": lambda name, data, **design: rf.accuracy(name, "D", data=data, **design),
    "panel": lambda name, data, **design: rf.MarkerCombination.from_formula(
        f"D ~ {name}", data, **design
    ).fit("equal"),
}
MARKERS = "Insulin", "HOMA"


@pytest.fixture
def incomplete():
    frame = rf.datasets.load_breast_cancer().eval("D = Classification == 2")
    frame.loc[[53, 54], "Insulin"] = np.nan
    frame.loc[[110, 114], "HOMA"] = np.nan
    return frame


@pytest.mark.parametrize("analysis", ANALYSES)
@pytest.mark.parametrize("renumber", [lambda frame: frame.reset_index(drop=True), pl.from_pandas])
def test_renumbered_tables_raise(incomplete, analysis, renumber):
    results = [
        ANALYSES[analysis](name, renumber(incomplete.dropna(subset=name))) for name in MARKERS
    ]
    with pytest.raises(ValueError, match="differ in 'Age', first at row 53.*groups="):
        rf.compare(*results)


def test_renumbered_tables_advice_gives_paired_result(incomplete):
    analyze = ANALYSES["regression"]
    with_ids = incomplete.reset_index(names="id")
    by_ids = [
        analyze(name, with_ids.dropna(subset=name).reset_index(drop=True), groups="id")
        for name in MARKERS
    ]
    by_labels = [analyze(name, incomplete.dropna(subset=name)) for name in MARKERS]
    for results in by_ids, by_labels, [analyze(name, incomplete) for name in MARKERS]:
        row = rf.compare(*results).iloc[0]
        assert row["pvalue"] == pytest.approx(0.00006, abs=0.00006)
        assert "paired on 112" in row["note"]


@pytest.mark.parametrize("row_count", [100, 20_000])
def test_table_sorted_within_classes_raises(row_count):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(row_count, 2)), columns=["a", "b"])
    frame["D"] = np.arange(row_count) >= row_count // 2
    other = frame.sort_values(["D", "b"], ignore_index=True)
    with pytest.raises(ValueError, match="paired by their numbers"):
        rf.compare(rf.accuracy("a", "D", data=frame), rf.accuracy("b", "D", data=other))


def test_arrays_of_different_lengths_raise(incomplete):
    marker, status = incomplete["Glucose"].to_numpy(), incomplete["D"].to_numpy()
    shorter = rf.accuracy(np.delete(marker, 60), np.delete(status, 60))
    with pytest.raises(ValueError, match="have 116 and 115 rows"):
        rf.compare(rf.accuracy(marker, status), shorter)


def test_tables_of_the_same_subjects_are_paired(incomplete):
    first = rf.accuracy("Glucose", "D", data=incomplete)
    expected = rf.compare(first, rf.accuracy("BMI", "D", data=incomplete))
    tables = [
        pl.from_pandas(incomplete),
        incomplete.sample(frac=1, random_state=0),
        incomplete.assign(Age=incomplete["Age"] + 1, tags=[[1]] * 116),
        incomplete[["BMI", "D"]],
    ]
    for table in tables:
        pd.testing.assert_frame_equal(
            rf.compare(first, rf.accuracy("BMI", "D", data=table)), expected
        )
    head = rf.accuracy("BMI", "D", data=incomplete.head(100))
    assert (rf.compare(first, head)["n_paired"] == 100).all()


def test_saved_file_omits_unused_columns(incomplete):
    result = rf.accuracy("Glucose", "D", data=incomplete.assign(surname="Nightingale"))
    result.save(file := io.BytesIO())
    assert b"Nightingale" not in file.getvalue()
