"""A saved state with an unknown or a missing key raises `ValueError`, at any depth."""

import io
import pickle
import zipfile
from dataclasses import dataclass
from pathlib import Path

import pytest

import rocformula as rf
from rocformula._saving import restore

from . import format_cases

FORMAT_2 = zipfile.Path(Path(__file__).parents[1] / "data" / "format_2.zip")
# Together these have every type of record.
CASE_NAMES = [
    "regression/b-spline",
    "regression/tensor spline",
    "regression/nonlinear",
    "regression/flexible bootstrap",
    "regression/verification",
    "regression/latent",
    "accuracy/adjust",
    "accuracy/verification bootstrap",
    "panel/cached",
    "validation/partial area",
    "comparison/accuracies",
]
# Dicts under these keys are data, such as one entry per column, and have no fixed set of keys.
MAPPING_KEYS = {
    "chosen",
    "functions",
    "labelled",
    "namespace",
    "other_covariates",
    "outcome_description",
    "selection_frequency",
    "start",
    "validations",
}


@dataclass
class SavedResult:
    """The arguments of `restore` in a file. It pickles to an equivalent file."""

    version: int
    kind: str
    state: dict

    def __reduce__(self):
        return restore, (self.version, self.kind, self.state)


class StateUnpickler(pickle.Unpickler):
    def find_class(self, module, name):
        return SavedResult if name == "restore" else super().find_class(module, name)


def read_saved_result(file_format, name):
    if file_format == "current":
        content = pickle.dumps(format_cases.CASES[name]())
    else:
        content = (FORMAT_2 / f"{name}.pickle").read_bytes()
    return StateUnpickler(io.BytesIO(content)).load()


def is_mapping(path, value):
    is_frame = "index_names" in value
    is_panel_cache = path == ("replicates",) and "coefficients" not in value
    return is_frame or is_panel_cache or not MAPPING_KEYS.isdisjoint(path[-1:])


def iter_records(value, path=()):
    """Yield the path and the dict of each record in a state."""
    if isinstance(value, SavedResult):
        yield from iter_records(value.state, path)
    elif isinstance(value, list | tuple):
        for item in value:
            yield from iter_records(item, path)
    elif isinstance(value, dict):
        if not is_mapping(path, value):
            yield path, value
        for key, item in value.items():
            yield from iter_records(item, (*path, key))


def is_rejected(saved):
    try:
        rf.load(io.BytesIO(pickle.dumps(saved)))
    except ValueError as error:
        return "keys" in str(error)
    return False


@pytest.fixture(scope="module", params=["2", "current"])
def file_format(request):
    return request.param


@pytest.mark.parametrize("name", CASE_NAMES)
def test_load_unknown_key_raises(file_format, name):
    saved, accepted_paths = read_saved_result(file_format, name), []
    for path, record in list(iter_records(saved)):
        record["unknown"] = 0
        if not is_rejected(saved):
            accepted_paths.append(path)
        del record["unknown"]
    assert not is_rejected(saved)
    assert not accepted_paths


@pytest.mark.parametrize("name", CASE_NAMES)
def test_load_missing_key_raises(file_format, name):
    saved, accepted_paths = read_saved_result(file_format, name), []
    for path, record in list(iter_records(saved)):
        for key in list(record):
            value = record.pop(key)
            if not is_rejected(saved):
                accepted_paths.append((*path, key))
            record[key] = value
    assert not is_rejected(saved)
    assert not accepted_paths


def test_load_renamed_spline_key_names_both_keys(file_format):
    saved = read_saved_result(file_format, "regression/b-spline")
    (spline_state,) = (record for _, record in iter_records(saved) if "_all_knots" in record)
    spline_state["knots"] = spline_state.pop("_all_knots")
    with pytest.raises(ValueError, match="unknown: 'knots'; missing: '_all_knots'"):
        rf.load(io.BytesIO(pickle.dumps(saved)))
