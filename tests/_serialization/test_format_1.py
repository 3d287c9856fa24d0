"""Files saved by earlier releases still load, and give the numbers that they gave then."""

import json
from pathlib import Path

import pytest
from numpy.testing import assert_allclose

import rocformula as rf
from rocformula import accuracy, datasets, load

FORMAT_1_DIRECTORY = Path(__file__).parents[1] / "data" / "format_1"

RECORDS = sorted((Path(__file__).parents[1] / "data" / "format_1").glob("roc_*.json"))


def test_load_format_1_scores_preserves_hum():
    heart = datasets.load_heart().iloc[:80]
    fit, single = (
        load(FORMAT_1_DIRECTORY / "combination_v1.pickle"),
        load(FORMAT_1_DIRECTORY / "accuracy_v1.pickle"),
    )
    assert fit.validate(heart).hum == pytest.approx(fit.hum)
    assert single.hum == pytest.approx(accuracy(heart["oldpeak"], heart["num"]).hum)
    assert load(FORMAT_1_DIRECTORY / "cross_validation_v1.pickle").hum == fit.validate().hum


@pytest.mark.parametrize("record", RECORDS, ids=lambda record: record.stem)
def test_load_format_1_regression_preserves_estimates(record):
    stored, results = json.loads(record.read_text()), rf.load(record.with_suffix(".pickle"))
    at = stored["at"]
    assert results.params.to_dict() == pytest.approx(stored["params"])
    assert results.bse.to_dict() == pytest.approx(stored["bse"])
    assert_allclose(results.auc(at)["estimate"], stored["auc"])
    assert_allclose(results.roc(at, 0.21)["estimate"], stored["sensitivity"])
    # These are recomputed from the file, by methods that a release may refine.
    assert_allclose(results.auc(at)["std_err"], stored["auc_std_err"], rtol=0.1)
    assert_allclose(results.threshold(at, specificity=0.9)["estimate"], stored["cutoff"], rtol=0.01)
    assert "Area under the curve" in str(results.summary())
