import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from ..helpers import read_regression_data


@pytest.mark.parametrize(
    ("left_side", "forward", "increasing"),
    [
        ("y", lambda y: y, True),
        ("np.log(y)", np.log, True),
        ("np.sqrt(y + 1)", lambda y: np.sqrt(y + 1), True),
        ("I(y**2)", np.square, True),
        ("-y", np.negative, False),
        ("1 / y", np.reciprocal, False),
    ],
)
def test_response_monotone_transform_is_inverted(cohort, left_side, forward, increasing):
    data = read_regression_data(f"{left_side} ~ x", cohort)
    assert data.markers.is_increasing == increasing
    assert_array_equal(data.markers.to_marker_units(data.sample.marker), cohort.y)
    unobserved = np.array([[1e-4, 0.77], [2.5, 1e4]])
    for response in (data.markers, data.drop_rows().markers):
        assert_allclose(response.from_marker_units(unobserved), forward(unobserved))
        assert_allclose(response.to_marker_units(forward(unobserved)), unobserved, rtol=1e-10)


def test_response_value_outside_range_clips_or_raises(cohort):
    response = read_regression_data("np.sqrt(y) ~ x", cohort).markers
    assert response.to_marker_units([-1, np.inf]).tolist() == [0, np.inf]
    with pytest.raises(ValueError, match="not defined at y = -1"):
        response.from_marker_units(-1)


@pytest.mark.parametrize("left_side", ["I((y - 1) ** 2)", "np.round(y)", "y / x"])
def test_response_nonmonotone_transform_has_no_inverse(cohort, left_side):
    response = read_regression_data(f"{left_side} ~ z", cohort).markers
    assert not response.is_invertible
    with pytest.raises(ValueError, match="not a strictly monotone function"):
        response.to_marker_units([1.0])
