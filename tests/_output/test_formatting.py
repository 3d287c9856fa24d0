import pytest

from rocformula._output.formatting import (
    format_interval,
    format_number,
    format_numbers,
    format_probability,
    format_pvalue,
)


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (-0.0, "0"),
        (0.12195122, "0.1220"),
        (-5150.96, "-5151"),
        (9.99996, "10.00"),
        (123456.7, "123457"),
        (1.2196e-9, "1.220e-09"),
        (2.5e9, "2.500e+09"),
        (float("inf"), "inf"),
    ],
)
def test_format_number_any_magnitude_keeps_four_digits(value, expected):
    assert format_number(value) == expected


def test_format_numbers_large_offset_stay_distinct():
    assert format_numbers([1e9 + 1.2, 1e9 + 7.5]) == ["1000000001.2", "1000000007.5"]
    assert format_numbers([0.3, 0.1 + 0.2]) == ["0.3000", "0.3000"]
    assert format_interval(-1, 20) == "[-1.000, 20.00]"


def test_format_probability_small_value_is_nonzero():
    assert format_interval(2.8e-7, 0.8125, format_probability) == "[2.8e-07, 0.812]"
    assert [format_pvalue(p) for p in (1e-9, 0.0432)] == ["<0.001", "0.043"]
