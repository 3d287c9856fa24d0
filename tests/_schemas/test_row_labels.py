"""Row labels keep their type and time zone through saving and loading."""

import pickle
import uuid
from datetime import date, datetime, time, timedelta, timezone
from decimal import Decimal

import dateutil.tz
import numpy as np
import pandas as pd
import pytest

import rocformula as rf
from rocformula._data.formula.namespace import is_primitive
from rocformula._schemas.row_labels import dump_index, load_index

CEST = timezone(timedelta(hours=2), "CEST")
DAYS = pd.date_range("2020-03-25", periods=8)
INDEXES = {
    "dates": pd.Index(DAYS.date),
    "uuids": pd.Index([uuid.UUID(int=i) for i in range(8)]),
    "decimals": pd.Index([Decimal(i) / 10 for i in range(8)]),
    "times": pd.Index([time(i) for i in range(8)]),
    "bytes": pd.Index([bytes([248 + i]) for i in range(8)]),
    "periods": pd.period_range("2020-01", periods=8, freq="M"),
    "intervals": pd.interval_range(0, 8),
    "durations": pd.to_timedelta(range(8), unit="D"),
    "tuples": pd.Index([(i, "a") for i in range(8)], tupleize_cols=False),
    "long integers": pd.Index([None, *range(2**56, 2**56 + 7)], dtype="Int64"),
    "mixed": pd.Index(
        [None, 1.5, " a", DAYS[0], datetime(2021, 1, 1, tzinfo=CEST), timedelta(1), 2, date.min]
    ),
    "levels": pd.MultiIndex.from_arrays([DAYS.date, DAYS.tz_localize(CEST)], names=["a b ", 0]),
}


def fit_with_index(index):
    score = pd.Series([1, 2, 4, 6, 3, 5, 7, 8], index)
    return rf.MarkerCombination(pd.Series([0] * 4 + [1] * 4, index), score).fit("equal")


@pytest.mark.parametrize("index", INDEXES.values(), ids=INDEXES)
def test_index_round_trip_preserves_label_types(index):
    loaded = pickle.loads(pickle.dumps(fit_with_index(index))).predict().index
    assert [(type(v), v) for v in loaded.tolist()] == [(type(v), v) for v in index.tolist()]
    assert loaded.names == index.names
    assert is_primitive(dump_index(index))


@pytest.mark.parametrize("name", ["dates", "uuids", "periods", "levels"])
def test_loaded_fit_pairs_with_original(binary_data, fit_cqr, name):
    result = fit_cqr("y ~ 1", binary_data[96:104].set_axis(INDEXES[name]))
    assert rf.compare(result, pickle.loads(pickle.dumps(result))).estimate.tolist() == [0]


@pytest.mark.parametrize(
    "zone",
    ["UTC", "Europe/Paris", "dateutil/Europe/Paris", CEST, "-03:30", dateutil.tz.tzoffset("X", 60)],
)
def test_index_round_trip_preserves_timezone(zone):
    index = DAYS.tz_localize(zone)
    loaded = pickle.loads(pickle.dumps(fit_with_index(index))).predict().index
    assert [v.isoformat() for v in loaded] == [v.isoformat() for v in index]


@pytest.mark.parametrize(
    "zone",
    ["CEST", "tzfile('/usr/share/zoneinfo/Europe/Paris')", "dateutil/No/Where", "tzstr('X')"],
)
def test_load_index_unknown_timezone_falls_back_to_utc(zone):
    assert list(load_index([(None, np.array(DAYS), zone)])) == list(DAYS.tz_localize("UTC"))
