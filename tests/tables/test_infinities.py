"""Infinity in a table to learn from."""

import numpy as np
import pytest

import kb
from support.files import refused


def table(top):
    """The infinite rows go against the trend, so they need rules of their own."""
    x = np.r_[np.arange(240.0) % top, [np.inf] * 30, [-np.inf] * 30]
    return {"x": x, "y": np.where((x >= top / 2) == np.isfinite(x), "p", "q")}


@pytest.mark.parametrize("method", ["scorecard", "card", "list"])
@pytest.mark.parametrize("top", [4, 30])
def test_infinity_lies_beyond_the_largest_value(method, top):
    data = table(top)
    base = kb.learn(data, method=method, validate=False)
    assert "inf" not in base.text
    assert base.predict(data).tolist() == data["y"].tolist()


def test_a_declared_range_refuses_infinity():
    start = kb.parse("target y: p, q\nattribute x: number; from -10 to 100")
    assert "Left out 60 rows" in str(kb.learn(table(4), start=start, validate=False).notes)


def test_infinity_is_refused_where_no_finite_value_can_stand_in():
    with refused("`x` has infinite values, to which this method can measure no distance"):
        kb.learn(table(30), method="neighborhood", validate=False)
    with refused("row 241, column `x`: `inf` cannot be learned from through a `let`"):
        kb.learn(table(30), start=kb.parse("target y: p, q\nattribute x: number\nlet half = x / 2"))
