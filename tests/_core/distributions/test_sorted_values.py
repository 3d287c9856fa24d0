"""The bucket table, compared with binary search."""

import numpy as np
import pytest

from rocformula._core.distributions.sorted_values import SortedValues

SAMPLERS = {
    "normal": lambda rng, n: rng.normal(size=n),
    "Cauchy": lambda rng, n: rng.standard_cauchy(n),
    "large offset": lambda rng, n: 1e9 + rng.normal(size=n),
    "integers": lambda rng, n: rng.integers(9_000, size=n).astype(float),
    "wide dynamic range": lambda rng, n: np.exp(rng.uniform(-300, 300, n)),
}


@pytest.mark.parametrize("draw_values", SAMPLERS.values(), ids=SAMPLERS)
def test_sorted_values_many_points_matches_searchsorted(draw_values):
    rng = np.random.default_rng(0)
    values = np.unique(draw_values(rng, 8_000))
    neighbors = [np.nextafter(values[::5], side) for side in (-np.inf, np.inf)]
    points = np.concatenate([draw_values(rng, 3_000), values, *neighbors, [-np.inf, np.inf]])
    points = np.array([points, points[::-1]])
    n_below, is_tied = SortedValues(values).locate_points(points, np.zeros(1))
    np.testing.assert_array_equal(n_below, values.searchsorted(points))
    np.testing.assert_array_equal(is_tied, np.isin(points, values))
