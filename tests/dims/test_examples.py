"""What the algebra has to be strong enough for, and what it must not claim."""

import pytest

from rewriter.dims import Knowledge, TooComplexError, broadcast, ceil_div, maximum, minimum, spell, symbol

a, b, c = map(symbol, "abc")


@pytest.fixture(autouse=True)
def knowledge():
    with (knowledge := Knowledge()).active():
        yield knowledge


def test_nested_floor_divisions_collapse():
    size = a
    for _ in range(20):
        size = (size + 2 - 3) // 2 + 1
    assert size is ceil_div(a, 2**20)


def test_a_dim_may_be_zero_or_one():
    assert a >= 0
    assert not a > 0
    assert not a * b >= a
    assert not broadcast(a, b) >= a
    assert spell(broadcast(a, b)) == "Max(a, b)*Min(1, a, b)"


def test_extremes_simplify_by_proof():
    assert minimum(a, a + b) is a
    assert maximum(a // 2, a) is a
    assert minimum(a, 512) <= a


def test_divisibility_cancels(knowledge):
    knowledge.learn_equal(a % 32, 0)
    assert knowledge.resolve(a // 4 * 4) is knowledge.resolve(a)


def test_an_inner_graph_keeps_what_it_learns(knowledge):
    knowledge.learn_equal(c, a + b)
    inner = Knowledge(knowledge)
    inner.learn_equal(a, 3)
    assert inner.resolve(c) is b + 3
    assert knowledge.resolve(c) is a + b


def test_a_name_is_not_a_formula():
    assert symbol("a + b") is not a + b
    assert spell(symbol("batch-size")) == "batch-size"
    assert spell(symbol("batch-size") + 1) is None


def test_growth_is_limited():
    with pytest.raises(TooComplexError):
        size = a + b + c
        for _ in range(10):
            size *= size
