import pytest
from hypothesis import given
from hypothesis import strategies as st

from policies.money import DOLLAR, format_usd, parse_usd


@given(st.integers(-(10**27) + 1, 10**27 - 1))
def test_every_amount_survives_being_written_and_read(amount):
    assert parse_usd(format_usd(amount)) == amount


@pytest.mark.parametrize(
    ("amount", "text"),
    [(0, "0"), (100 * DOLLAR, "100"), (1, "0.000000000001"), (-DOLLAR // 2, "-0.5")],
)
def test_amounts_are_plain_decimals(amount, text):
    assert format_usd(amount) == text


@pytest.mark.parametrize("text", ["0.5", ".5", "$0.50", " 0.5\r\n", "0.5000000000000000"])
def test_amounts_are_read_as_people_type_them(text):
    assert parse_usd(text) == DOLLAR // 2


@pytest.mark.parametrize(
    "text", ["", ".", "1,5", "1,000", "1e3", "NaN", "1_0", "٣", "0.0000000000001", "9" * 5000]
)
def test_an_ambiguous_or_inexact_amount_is_refused(text):
    with pytest.raises(ValueError, match=r"US dollars|decimals"):
        parse_usd(text)
