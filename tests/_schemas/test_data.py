import copy
import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import patsy
import pytest
from numpy.testing import assert_array_equal
from scipy.special import expit

from rocformula._data.formula.namespace import is_primitive
from rocformula._data.formula.response import Response
from rocformula._schemas.data import PANEL_DATA, REGRESSION_DATA

from .._data.helpers import read_panel_data, read_regression_data

USER_MODULE_SOURCE = """
import patsy

def decades(age):
    return age / 10

class Shift:
    def memorize_chunk(self, x):
        self.lowest = float(x.min())
    def memorize_finish(self):
        pass
    def transform(self, x):
        return x - self.lowest

shifted = patsy.stateful_transform(Shift)
"""
LOAD_SCRIPT = """
import pickle, sys
from rocformula._schemas.data import REGRESSION_DATA
state, rows = pickle.load(sys.stdin.buffer)
pickle.dump(REGRESSION_DATA.load(state).design.build_matrix(rows), sys.stdout.buffer)
"""


def round_trip_dataset(data):
    schema = REGRESSION_DATA if isinstance(data.markers, Response) else PANEL_DATA
    state = schema.dump(data)
    assert is_primitive(state)
    return schema.load(pickle.loads(pickle.dumps(state)))


@pytest.mark.slow
def test_design_loaded_in_subprocess_builds_same_matrix(cohort, tmp_path, monkeypatch):
    (tmp_path / "user_transforms.py").write_text(USER_MODULE_SOURCE)
    monkeypatch.syspath_prepend(tmp_path)
    user_module = __import__("user_transforms")
    names = {
        "decades": user_module.decades,
        "shifted": user_module.shifted,
        "knots": [0.0],
        "numpy": np,
    }
    names |= {"expit": expit, "log": np.log, "zscore": patsy.standardize}
    right_side = (
        "bs(center(z), knots=knots) + cr(x, df=3):D + C(g, Sum) + flag:decades(x) + shifted(site)"
        " + numpy.sin(x) + expit(z) + zscore(log(x)) + pd.cut(x, [0, 40, 99])"
    )
    data = read_regression_data(f"y ~ {right_side}", cohort, eval_env=names)
    assert is_primitive(REGRESSION_DATA.dump(data))
    payload = pickle.dumps((REGRESSION_DATA.dump(data), cohort.head(5).to_dict("list")))
    script = f"import sys; sys.path.append({str(tmp_path)!r}){LOAD_SCRIPT}"
    process = subprocess.run(
        [sys.executable, "-c", script], input=payload, capture_output=True, check=True
    )
    np.testing.assert_allclose(pickle.loads(process.stdout), data.sample.exog[:5], rtol=1e-14)


def test_dump_lambda_in_formula_raises_on_pickle_only(cohort):
    data = read_regression_data("y ~ half(x)", cohort, eval_env={"half": lambda x: x / 2})
    restored = REGRESSION_DATA.load(copy.deepcopy(REGRESSION_DATA.dump(data)))
    assert restored.design.build_matrix({"x": [8]}).tolist() == [[4]]
    with pytest.raises(TypeError, match="Cannot save a model that uses 'half'"):
        pickle.dumps(REGRESSION_DATA.dump(data))


@pytest.mark.parametrize(
    "index",
    [
        pd.RangeIndex(120),
        pd.Index([f"P{i}" for i in range(120)], name="patient"),
        pd.date_range("2020-01-01", periods=120, tz="Europe/Lisbon"),
        pd.MultiIndex.from_product([range(60), ["left", "right"]], names=["id", "eye"]),
    ],
)
def test_regression_data_round_trip_preserves_fields(cohort, index):
    cohort.index = index
    cohort["g"] = pd.Categorical(cohort.g, ["c", "b", "a"], ordered=True)
    data = read_regression_data(
        "np.log(y) ~ x * D + g", cohort, scale="~ z", weights="site", groups="grade"
    )
    restored = round_trip_dataset(data)
    for name in ("values", "exog", "class_codes", "weights", "scale_exog"):
        assert_array_equal(getattr(restored.sample, name), getattr(data.sample, name))
    assert_array_equal(restored.sample.design.cluster_codes, cohort.grade)
    assert_array_equal(restored.row_mask, data.row_mask)
    assert (restored.labels.levels, restored.dropped_counts, restored.class_counts) == (
        (0, 1),
        (0, 0),
        (60, 60),
    )
    assert restored.index.equals(index)
    assert restored.index.names == index.names
    assert restored.covariates.to_dict("list") == cohort[["g", "x", "z"]].to_dict("list")
    assert_array_equal(restored.markers.to_marker_units(restored.sample.marker), cohort.y)


def test_expression_round_trip_preserves_modules(cohort):
    data = read_regression_data(
        "y ~ numpy.exp(a * x)", cohort, start={"a": 0.01}, eval_env={"numpy": np}
    )
    for expression in (
        pickle.loads(pickle.dumps(data.expression)),
        round_trip_dataset(data).expression,
    ):
        assert_array_equal(
            expression([0.1], data.sample.exog), np.exp(0.1 * data.sample.exog[:, 0])
        )


def test_dump_omits_unused_columns_and_namespace(cohort):
    cohort["name"] = "Jane Doe"
    data = read_regression_data(
        "y ~ np.log(x)", cohort, eval_env={"password": "swordfish", "np": np}
    )
    saved = pickle.dumps(REGRESSION_DATA.dump(data))
    assert cohort.x.to_numpy().tobytes() in saved
    for secret in (b"Jane", b"swordfish", cohort.z.to_numpy()[:1].tobytes()):
        assert secret not in saved


@pytest.mark.parametrize("read_dataset", [read_regression_data, read_panel_data])
def test_drop_rows_keeps_design_and_removes_subjects(cohort, read_dataset):
    cohort.index = [f"patient{i}" for i in range(120)]
    left_side = "np.log(y)" if read_dataset is read_regression_data else "grade"
    data = read_dataset(f"{left_side} ~ z + bs(x, df=4) + g", cohort)
    stripped = round_trip_dataset(data.drop_rows())
    assert (data.has_rows, stripped.has_rows, stripped.class_counts) == (
        True,
        False,
        data.class_counts,
    )
    designs = [
        d.design if read_dataset is read_regression_data else d.markers for d in (stripped, data)
    ]
    assert_array_equal(*(design.build_matrix(cohort) for design in designs))
    saved = pickle.dumps(
        (REGRESSION_DATA if read_dataset is read_regression_data else PANEL_DATA).dump(stripped)
    )
    assert b"patient" not in saved
    assert not any(value.tobytes() in saved for value in cohort[["x", "y", "z"]].to_numpy()[0])
