"""The algebra, the proofs and the learning, held against plain integers."""

import itertools
import operator
import random

import pytest
import sympy
from dims.plain import Undefined, broadcast_numbers, floor_div_numbers, value_of

from rewriter.dims import (
    ContradictionError,
    Dim,
    Knowledge,
    TooComplexError,
    broadcast,
    divide_exactly,
    floor_div,
    maximum,
    minimum,
    spell,
    symbol,
)

POINTS = [dict(zip("abc", sizes)) for sizes in itertools.product([0, 1, 2, 3, 8], [0, 1, 2, 7], [0, 1, 4])]
OPERATIONS = [  # on dims, and on numbers
    *[(operator.add, operator.add), (operator.sub, operator.sub)] * 2,
    (operator.mul, operator.mul),
    *[(floor_div, floor_div_numbers)] * 2,
    (lambda a, b: a - floor_div(a, b) * b, lambda a, b: a - floor_div_numbers(a, b) * b),
    (minimum, min),
    (maximum, max),
    (broadcast, broadcast_numbers),
]
SEEDS = range(6)


class Term:
    """A dim, and its true value at each point where it has one."""

    def __init__(self, size, values):
        self.size, self.values = size, values


def random_term(r, depth):
    if depth == 0 or r.random() < 0.15:
        leaf = r.choice([*"aabbc", 0, 1, 2, 2, 3, 4, -1, -2])
        size = symbol(leaf) if isinstance(leaf, str) else leaf
        return Term(size, {index: point.get(leaf, leaf) for index, point in enumerate(POINTS)})
    a, b = random_term(r, depth - 1), random_term(r, r.randrange(depth))
    on_dims, on_numbers = r.choice(OPERATIONS)
    values = {}
    for index in a.values.keys() & b.values.keys():
        try:
            values[index] = on_numbers(a.values[index], b.values[index])
        except Undefined:
            continue
    try:
        return Term(on_dims(a.size, b.size), values) if values else a
    except (TooComplexError, ZeroDivisionError):  # what was learned may have made a divisor 0
        return a


def check_term(knowledge, term, allowed):
    resolved = knowledge.resolve(term.size)
    for index in allowed & term.values.keys():
        for size in (term.size, resolved):
            low, high = knowledge.bounds(size)
            assert low <= value_of(size, POINTS[index]) == term.values[index] <= high, (size, POINTS[index])


def check_order(knowledge, a, b, allowed):
    """Whether there was a proof to check."""
    is_proven = knowledge.at_most(knowledge.resolve(a.size), knowledge.resolve(b.size))
    for index in allowed & a.values.keys() & b.values.keys() if is_proven else ():
        assert a.values[index] <= b.values[index], (a.size, b.size, POINTS[index])
    return is_proven


@pytest.mark.parametrize("seed", SEEDS)
def test_dims_bounds_and_proofs_agree_with_integers(seed):
    r, everywhere, proofs = random.Random(seed), set(range(len(POINTS))), 0
    with (knowledge := Knowledge()).active():
        for _ in range(100):
            a, b = random_term(r, 3), random_term(r, 2)
            check_term(knowledge, a, everywhere)
            proofs += check_order(knowledge, a, b, everywhere) + check_order(knowledge, b, a, everywhere)
    assert proofs > 20


@pytest.mark.parametrize("seed", SEEDS)
def test_what_is_learned_holds_wherever_its_premises_do(seed):
    r, checked = random.Random(seed), 0
    for _ in range(60):
        allowed, terms = set(range(len(POINTS))), []
        with (knowledge := Knowledge()).active():
            for _ in range(3):
                a, b = random_term(r, 2), random_term(r, 1)
                holds, learn = r.choice(
                    [(operator.eq, knowledge.learn_equal), (operator.le, knowledge.learn_at_most)]
                )
                defined = allowed & a.values.keys() & b.values.keys()
                allowed = {index for index in defined if holds(a.values[index], b.values[index])}
                try:
                    learn(a.size, b.size)
                except ContradictionError:
                    assert not allowed, (a.size, b.size)
                    break
                terms += [a, b, random_term(r, 2)]
                for term in terms:
                    check_term(knowledge, term, allowed)
                    check_order(knowledge, term, r.choice(terms), allowed)
                checked += bool(allowed)
    assert checked > 30


@pytest.mark.parametrize("seed", SEEDS[:2])
def test_exact_division_undoes_multiplication(seed):
    r = random.Random(seed)
    with Knowledge().active():
        for _ in range(40):
            a, b = random_term(r, 2).size, random_term(r, 2).size
            assert b == 0 or divide_exactly(a * b, b) == a
            quotient = divide_exactly(a, b)
            assert quotient is None or quotient * b == a


def test_sympy_reads_the_spelling_as_the_same_numbers():
    r = random.Random(0)
    with Knowledge().active():
        terms = [term for _ in range(40) if isinstance((term := random_term(r, 2)).size, Dim)]
    for term in terms:
        expression = sympy.sympify(spell(term.size))
        for index in sorted(term.values)[::9]:
            assert expression.subs(POINTS[index]) == term.values[index], term.size
    assert len(terms) > 20
