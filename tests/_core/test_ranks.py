import numpy as np
import pytest

from rocformula._core.ranks import find_tie_starts, merge_ties, sort_with_order


def test_find_tie_starts_rounding_error_keeps_tie():
    assert find_tie_starts(np.array([0.3, 0.1 + 0.2, 0.3 + 1e-12])).tolist() == [0, 2]


def test_merge_ties_within_atol_equalizes_in_input_order():
    merged = merge_ties(np.array([1.0, 1e-17, -2.0, -1e-17]), atol=1e-15)
    assert merged.tolist() == [1.0, -1e-17, -2.0, -1e-17]


@pytest.mark.parametrize("offset", [0, 1e9, 1e15, np.inf])
def test_sort_with_order_low_bit_differences_sorts_exactly(offset):
    rng = np.random.default_rng(0)
    values = offset + np.concatenate([rng.normal(size=5000), np.zeros(9), [-0.0, 5e-324, -5e-324]])
    order, sorted_values = sort_with_order(values)
    np.testing.assert_array_equal(sorted_values, np.sort(values))
    np.testing.assert_array_equal(values[order], sorted_values)
    assert len(set(order)) == len(values)
