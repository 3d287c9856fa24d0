import numpy as np
import pytest

from rocformula._core.combination.objective import Objective


@pytest.mark.parametrize("criterion", ["pa", "pm", "hum"])
def test_objective_batch_of_scores_evaluates_each_row(brute_force, criterion):
    class_codes = np.repeat(np.arange(4), 3)
    scores = np.random.default_rng(0).integers(0, 4, (25, 12)) + class_codes * 1.0
    expected = [brute_force.compute_criterion(row.reshape(4, 3), criterion) for row in scores]
    objective = Objective(class_codes, np.bincount(class_codes), criterion, "fair")
    np.testing.assert_allclose(objective(scores, 0), expected)
