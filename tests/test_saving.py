import copy
import io
import os
import pickle

import numpy as np
import pytest

from rocformula import _saving
from rocformula._saving import Saveable, load
from rocformula._serialization.records import Field, define_record


@pytest.mark.slow
def test_save_and_load_with_lazy_imports_preserve_estimates(run_in_subprocess):
    script = """
lazy import numpy as np
lazy from numpy import sqrt
lazy from math import pi
import rocformula as rf
heart = rf.datasets.load_heart().eval("D = num > 0")
fit = rf.CQR.from_formula("np.log(thalach) ~ sqrt(age * pi)", heart).fit()
fit.save("fit")
rf.accuracy(heart.age, heart.D).save("accuracy")
print(fit.auc({"age": 50}).estimate[0], rf.load("accuracy").hum)
"""
    load_script = """
import rocformula as rf
print(rf.load("fit").auc({"age": 50}).estimate[0], rf.load("accuracy").hum)
"""
    assert run_in_subprocess(script) == run_in_subprocess(load_script, "-X", "lazy_imports=all")


class Mean(Saveable):
    __result_kind__ = "test-mean"

    def __init__(self, value, rows):
        self.value, self.rows = value, rows

    def __saved_state__(self):
        return self

    def remove_data(self):
        self.rows = None


class MeanSubclass(Mean):
    pass


MEAN_SCHEMA = define_record(Mean, "rows", mean=Field("value"))


@pytest.fixture
def result(monkeypatch):
    monkeypatch.setitem(_saving._SCHEMAS, "test-mean", f"{__name__}:MEAN_SCHEMA")
    return Mean(2.0, np.array([1.0, 3.0]))


def test_save_load_and_deepcopy_restore_state(result, tmp_path):
    result.save(tmp_path / "fit")
    result.save(file := io.BytesIO())
    file.seek(0)
    for restored in (Mean.load(str(tmp_path / "fit")), load(file), copy.deepcopy(result)):
        assert (type(restored), restored.value, restored.rows.tolist()) == (Mean, 2, [1, 3])
        assert not np.shares_memory(restored.rows, result.rows)
    assert b"Mean" not in pickle.dumps(result)


def test_save_remove_data_preserves_original(result, tmp_path):
    result.save(tmp_path / "fit", remove_data=True)
    assert load(tmp_path / "fit").rows is None
    assert result.rows.tolist() == [1, 3]


def test_save_failure_preserves_existing_file(result, tmp_path, monkeypatch):
    def raise_disk_full(_):
        raise OSError("No space left on device")

    result.save(tmp_path / "fit")
    with pytest.raises(TypeError, match="generator"):
        Mean(5.0, (row for row in ())).save(tmp_path / "fit")
    monkeypatch.setattr(os, "fsync", raise_disk_full)
    with pytest.raises(OSError, match="No space"):
        Mean(5.0, None).save(tmp_path / "fit")
    assert load(tmp_path / "fit").value == 2
    assert os.listdir(tmp_path) == ["fit"]


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX permissions")
def test_save_overwrite_preserves_file_mode(result, tmp_path):
    (path := tmp_path / "fit").touch(mode=0o600)
    result.save(path)
    assert path.stat().st_mode & 0o777 == 0o600


def test_load_newer_format_raises(result, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(_saving, "FORMAT_VERSION", _saving.FORMAT_VERSION + 1)
        saved = pickle.dumps(result)
    with pytest.raises(ValueError, match="Upgrade rocformula"):
        pickle.loads(saved)


def test_load_invalid_file_raises(result):
    for content in (b"", b"chol,age\n1,2\n", pickle.dumps([1]), pickle.dumps(result)[:-9]):
        with pytest.raises(ValueError, match="not a result saved by rocformula"):
            load(io.BytesIO(content))
    with pytest.raises(TypeError, match="holds a Mean"):
        MeanSubclass.load(io.BytesIO(pickle.dumps(result)))


def test_schema_field_maps_key_to_attribute(result):
    assert list(MEAN_SCHEMA.dump(result)) == ["rows", "mean"]
