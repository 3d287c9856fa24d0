"""Round trips of regressions through files, copies and a subprocess."""

import copy
import io
import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal, assert_series_equal

import rocformula as rf

AT = {"X": [0.5, 1.5]}
LOAD_SCRIPT = """
import pickle, sys
with open(sys.argv[1], "rb") as file:
    results, models = pickle.load(file)
print(*(r.summary() for r in results), *(m.fit().summary() for m in models), sep="\\n", end="")
"""


def test_save_round_trip_preserves_tables(config, data, compute_tables):
    results, file = config.fit(data), io.BytesIO()
    expected = compute_tables(results)
    results.save(file)
    data[["T", "X"]] = 0.0
    for name, table in compute_tables(rf.ROCResults.load(io.BytesIO(file.getvalue()))).items():
        assert_frame_equal(table, expected[name], obj=name)
    assert str(copy.deepcopy(results).summary()) == str(results.summary())
    for model in (copy.deepcopy(results.model), pickle.loads(pickle.dumps(results.model))):
        assert_series_equal(model.fit(**config.fit_options).bse, results.bse)


@pytest.mark.slow
def test_load_in_subprocess_preserves_summary(configs, data, tmp_path):
    knots = [0.7, 1.2]
    splines = "np.log(T + 5) ~ bs(X, knots=knots) * D + center(w) + C(site, Sum)"
    models = [
        rf.CQR.from_formula(splines, data, eval_env={"knots": knots}),
        rf.LocationScale.from_formula("T ~ cr(X, df=3) * D", data, scale="~ standardize(X)"),
        configs["nonlinear"].build_model(data),
    ]
    results = [model.fit(cov_type="bootstrap", n_boot=5) for model in models]
    (tmp_path / "fits.pkl").write_bytes(pickle.dumps((results, models)))
    command = [
        sys.executable,
        "-X",
        "utf8",
        "-W",
        "error",
        "-c",
        LOAD_SCRIPT,
        tmp_path / "fits.pkl",
    ]
    output = subprocess.run(command, capture_output=True, encoding="utf-8", check=True).stdout
    assert output == "\n".join(str(r.summary()) for r in [*results, *(m.fit() for m in models)])


def test_model_mutated_inputs_preserve_fit(data):
    marker, exog, weights = (
        data["T"].to_numpy(copy=True),
        data[["X"]].to_numpy(copy=True),
        np.ones(120),
    )
    model = rf.CQR(marker, exog, data["D"], weights=weights)
    expected = model.fit().bse
    marker[:50] = exog[:50] = weights[:50] = 7
    assert_series_equal(model.fit().bse, expected)


class PrimitiveUnpickler(pickle.Unpickler):
    def find_class(self, module, name):
        is_primitive = module.partition(".")[0] in ("builtins", "numpy")
        assert is_primitive or (module, name) == ("rocformula._saving", "restore")
        return super().find_class(module, name)


def test_save_omits_unused_columns_and_classes(config, data):
    data = data.assign(name="Jane Doe", id="MRN" + data["id"].astype(str), secret=1234.5678)
    content = pickle.dumps(config.fit(data), protocol=4)
    for private in (b"Jane", b"MRN", b"secret", np.float64(1234.5678).tobytes()):
        assert private not in content
    assert PrimitiveUnpickler(io.BytesIO(content)).load().nobs == 120


def test_remove_data_drops_subjects_and_dependent_calls_raise(config, data):
    data.index = [f"patient{row}" for row in data.index]
    results, file = config.fit(data), io.BytesIO()
    results.save(file, remove_data=True)
    assert b"patient" not in file.getvalue()
    assert data["X"].to_numpy()[:2].tobytes() not in file.getvalue()
    # A quantile of the errors is an observed value only where there is no covariate.
    assert sum(np.float64(value).tobytes() in file.getvalue() for value in data["T"]) <= 18

    stripped = rf.load(io.BytesIO(file.getvalue()))
    assert_frame_equal(stripped.conf_int(), results.conf_int())
    if config.model is rf.TransformationModel:
        # Its baseline has a step at every subject's value.
        with pytest.raises(ValueError, match="remove_data"):
            stripped.predict(data)
    else:
        assert_frame_equal(
            pd.DataFrame(stripped.predict(data)), pd.DataFrame(results.predict(data))
        )
    assert "data were removed" in str(stripped.summary())
    for call in (
        stripped.auc,
        stripped.tests,
        stripped.diagnostics,
        stripped.predict,
        stripped.plot_roc,
    ):
        with pytest.raises(ValueError, match="remove_data"):
            call()
    for call in (stripped.plot_auc, stripped.plot_quantiles):
        with pytest.raises(ValueError, match="remove_data"):
            call("X")
    with pytest.raises(ValueError, match="removed"):
        stripped.model.fit()


def test_remove_data_preserves_sibling_fits(data):
    model = rf.CQR.from_formula("T ~ X + X:D", data)
    intact, stripped = model.fit(), model.fit()
    stripped.remove_data()
    assert len(stripped.model.endog) == 0
    assert_frame_equal(intact.auc(AT), model.fit().auc(AT))


def test_save_failure_preserves_existing_file(results, data, tmp_path):
    results.save(tmp_path / "fit.pkl")
    local = rf.CQR(
        data["T"], data["X"], data["D"], mean=lambda b, x, d: b * x[:, 0], start=[1]
    ).fit()
    with pytest.raises(TypeError, match="Cannot save"):
        local.save(tmp_path / "fit.pkl")
    assert_series_equal(rf.load(tmp_path / "fit.pkl").params, results.params)
    assert_series_equal(copy.deepcopy(local).params, local.params)
