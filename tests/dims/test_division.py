"""Exact division by a sum of dims."""

import pytest

from rewriter.dims import Knowledge, divide_exactly, symbol, terms

b, h, w = map(symbol, "bhw")


@pytest.mark.parametrize(
    ("dividend", "divisor", "quotient", "needs_sympy"),
    [
        (4 * b * h * (h + w), h + w, 4 * b * h, False),
        (b * (h + 1) * (w - 2), w - 2, b * (h + 1), False),
        (b * h + 1, h + 1, None, False),
        (h + 1, 2 * h + 2, None, False),
        (h * h - w * w, h - w, h + w, True),
    ],
)
def test_the_sizes_of_shapes_divide_without_importing_sympy(
    monkeypatch, dividend, divisor, quotient, needs_sympy
):
    if not needs_sympy:
        monkeypatch.delattr(terms, "_divided_by_sympy")
    with Knowledge().active():
        assert divide_exactly.__wrapped__(dividend, divisor) == quotient
