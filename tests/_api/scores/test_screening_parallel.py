"""`screen` gives the same table on any joblib backend, and under several header rows."""

import joblib
import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import rocformula as rf

N_ROWS = 200
DESIGNS = [{}, {"adjust": "~ np.log(age)", "groups": "site"}, {"verification": "~ age"}]


def screen_markers(n_markers, **options):
    """Screen several batches of markers, among which are incomplete and invalid ones."""
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(N_ROWS, n_markers))).add_prefix("m")
    data.iloc[:3, 5:9] = np.nan
    data = data.assign(m0=1.0, m1=np.nan, m2="<1")
    markers = list(data)
    data = data.assign(D=np.arange(N_ROWS) % 2, age=rng.uniform(20, 80, N_ROWS))
    data["site"] = np.arange(N_ROWS) // 4
    data["D"] = data["D"].mask(data.index % 7 == 0)
    return rf.screen(data, "D", markers, **options)


@pytest.mark.parametrize("options", DESIGNS[:2], ids=str)
def test_screen_threads_preserve_table(options):
    with joblib.parallel_config(backend="threading"):
        actual = screen_markers(350, n_jobs=2, **options)
    assert_frame_equal(actual, screen_markers(350, **options), check_exact=True)
    assert set(actual.index[actual["note"] != ""]) == {"m0", "m1", "m2"}


@pytest.mark.slow
def test_screen_processes_preserve_table():
    assert_frame_equal(screen_markers(350, n_jobs=2), screen_markers(350), check_exact=True)


@pytest.mark.slow
def test_screen_dask_cluster_preserves_table():
    distributed = pytest.importorskip("distributed")
    expected = [screen_markers(250, **options) for options in DESIGNS]
    with (
        distributed.LocalCluster(
            n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
        ) as cluster,
        distributed.Client(cluster) as client,
        joblib.parallel_config(backend="dask"),
    ):
        for options, table in zip(DESIGNS, expected):
            assert_frame_equal(screen_markers(250, n_jobs=-1, **options), table, check_exact=True)
        task_counts = client.run(lambda dask_worker: dask_worker.state.executed_count)
    assert sum(task_counts.values()) >= len(DESIGNS)


def test_screen_several_header_rows_gives_multiindex():
    heart = rf.datasets.load_heart().eval("D = num > 0")
    expected = rf.screen(heart, "D", ["chol", "thalach"], weights="age")
    wide = pd.concat({"lab": heart[["chol", "thalach"]], "clinic": heart[["D", "age"]]}, axis=1)
    weights = wide["clinic", "age"]
    with_flat_names = wide.set_axis(
        pd.MultiIndex.from_tuples([*wide.columns[:2], ("D", ""), ("age", "")]), axis=1
    )
    for actual in (
        rf.screen(wide[["lab"]], heart["D"], weights=weights),
        rf.screen(wide, wide["clinic", "D"], weights=weights),
        rf.screen(with_flat_names, "D", weights="age"),
    ):
        assert_frame_equal(actual.loc["lab"], expected, check_names=False)
