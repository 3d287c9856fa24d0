import numpy as np
import pytest

import rocformula as rf
from rocformula._core.measures.volumes import compute_roc_surface


def test_roc_geometry_tied_scores_integrates_to_aucs_and_hum():
    class_codes = np.repeat(np.arange(3), 200)
    scores = (np.random.default_rng(0).normal(size=600) + class_codes).round()
    results = rf.accuracy(scores, class_codes)
    areas = [
        np.trapezoid(curve.tpr, curve.fpr) for _, curve in results.roc_curves().groupby("pair")
    ]
    np.testing.assert_allclose(areas, results.aucs)
    estimand = results._fit.get_estimand(None)
    first, third, height = compute_roc_surface(estimand.inference.model, estimand.grid.at)
    volume = np.trapezoid(np.trapezoid(height, third), first[:, 0])
    assert abs(volume) == pytest.approx(results.hum, abs=0.003)
