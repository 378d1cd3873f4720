import decimal
from decimal import Decimal
from math import inf, nan

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from shunter import InvalidInputError
from shunter.model.quantity import MAX_AMOUNT, format_quantity, from_base, parse_quantity, to_base


@pytest.mark.parametrize(
    ("given", "amount"),
    [
        ("4Gi", 4 * 2**30),
        ("1.5Ki", 1536),
        ("500m", Decimal("0.5")),
        ("2000m", 2),
        ("1k", 1000),
        ("1E", 10**18),
        ("1E3", 1000),
        ("+.5", Decimal("0.5")),
        ("12e-1", Decimal("1.2")),
        ("9007199254740993", 2**53 + 1),
        ("1e-999999999", Decimal("1e-9")),
        ("1e999999999", MAX_AMOUNT),
        ("0e999999999", 0),
        ("-0", 0),
        (0.1, Decimal("0.1")),
        (3.0, 3),
        (np.int32(7), 7),
        (np.float32(0.1), Decimal("0.1")),
        (Decimal("1e999999999"), MAX_AMOUNT),
        pytest.param(10**5000, MAX_AMOUNT, id="10**5000"),
    ],
)
def test_parse(given, amount):
    assert (parse_quantity(given), type(parse_quantity(given))) == (amount, type(amount))


@pytest.mark.parametrize(
    "bad",
    [
        *("", "4GB", "1K", "1,5", "1 Gi", "1e", "1e3Gi", "\u0661", "-1", "-1n", "1" * 101),
        -1,
        True,
        None,
        [1],
        b"1",
        nan,
        inf,
    ],
)
def test_refused(bad):
    with pytest.raises(InvalidInputError, match=r"negative|not a quantity"):
        parse_quantity(bad)


def test_base_units_round_up_and_saturate():
    assert to_base("cpu", parse_quantity("100u")) == 1
    assert to_base("memory", parse_quantity("1500m")) == 2
    assert to_base("cpu", 9223372036854775) == 9223372036854775000
    assert to_base("cpu", 9223372036854776) == MAX_AMOUNT


def test_the_hosts_decimal_precision_changes_nothing():
    with decimal.localcontext(prec=2):
        assert to_base("cpu", parse_quantity("123456m")) == 123456
        assert from_base("cpu", 123456) == Decimal("123.456")


@given(st.sampled_from(["cpu", "memory", "gpu"]), st.integers(0, MAX_AMOUNT))
def test_spelling_loses_nothing(resource, base):
    assert to_base(resource, parse_quantity(format_quantity(resource, from_base(resource, base)))) == base


def test_spelling_suits_the_resource():
    cases = [("cpu", "0.25"), ("cpu", "2500m"), ("memory", "2048Mi"), ("memory", "3G"), ("gpu", "1Ki")]
    assert [format_quantity(name, parse_quantity(n)) for name, n in cases] == ["250m", "2.5", "2Gi", "3G", "1024"]
