"""The placement values of two classes, against a comparison of every pair."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from rocformula._core.design.sample import NO_LIMITS
from rocformula._core.distributions.errors import EmpiricalDistribution
from rocformula._core.distributions.location_scale import LocationScaleConditional
from rocformula._core.measures.class_pair import FULL_RANGE, ClassPair


@pytest.mark.parametrize("limits", [NO_LIMITS, (-1.0, 2.0)])
@pytest.mark.parametrize(("size", "decimals"), [(30, 0), (30, 12), (2_500, 3)])
def test_area_gradients_match_brute_force_placements(limits, size, decimals):
    rng = np.random.default_rng(size + decimals)
    shifts = np.arange(-10, 10)[:, None] / 2, np.zeros((20, 1))
    controls, cases = (
        LocationScaleConditional(
            0,
            EmpiricalDistribution(
                rng.normal(size=size).round(decimals), rng.uniform(1, 3, size), 1e-14
            ),
            shift,
            np.ones((1, 1)),
            np.full((20, 1), 1e-14),
            None,
            limits,
        )
        for shift in shifts
    )
    by_control, by_case = ClassPair(controls, cases).compute_area_gradients(FULL_RANGE)
    for row in (0, 9, 10, 13, 19):
        differences = (cases.get_atoms()[row] - controls.get_atoms()[row, :, None]).round(13)
        credits = (1 + np.sign(differences)) / 2
        assert_allclose(by_control[row], credits @ cases.mass, atol=1e-12)
        assert_allclose(by_case[row], controls.mass @ credits, atol=1e-12)
