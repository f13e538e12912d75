"""`explain`."""

import sys

import onnx_ir as ir
import pytest

from rewriter import OptionError, Phase, Unshared, Value, explain, need, op, rule
from rewriter.testing import parse


@rule("Relu(n := Neg(x))")
def shallow(x: Value, n: Unshared):
    need(x.shape[0] > 0, "x may be empty")
    return op.Abs(x)


def require_square(matrix):
    rows, columns = matrix.shape
    need(rows == columns, "it is not square")


@rule("Tanh(x)")
def deep(x):
    need(x.rank == 2, "it is not a matrix")
    require_square(x)
    need(x.shape[0] > 5, "it is small")
    return op.Sin(x)


MODEL = """g (float[n] x, float[3] z, float[3] w) => (other, shared, b, empty, fine) {
    a = Abs(x)  other = Relu(a)
    b = Neg(w)  shared = Relu(b)
    c = Neg(x)  [named] empty = Relu(c)
    d = Neg(z)  fine = Relu(d)
    dead = Relu(z)
}"""


def test_entries_come_nearest_first_with_their_reasons_and_facts():
    fired, empty, shared, other = explain(parse(MODEL), shallow, only=[shallow])
    assert fired.fired and str(fired).startswith("Relu node 'fine': the rule fired")
    assert str(empty).splitlines() == [
        "Relu node 'named': x may be empty",
        f"    at {__file__}:{shallow.function.__code__.co_firstlineno + 2}: "
        'need(x.shape[0] > 0, "x may be empty")',
        "    x: float[n] (input 'x', 2 users)",
        "    n: float[n] (from Neg node 'c')",
    ]
    assert "has other users" in shared.reason and shared.facts["n"].endswith("(from Neg node 'b', 2 users)")
    assert other.reason == "expected Neg, found Abs node 'a'" and not other.fired


def test_needs_in_helpers_rank_the_misses_and_show_their_variables():
    text = (
        "g (float[2] v, float[2, 2] s, float[n, 2] m) => (a, b, c) { a = Tanh(v)  b = Tanh(s)  c = Tanh(m) }"
    )
    misses = explain(parse(text), deep)
    assert [miss.reason for miss in misses] == ["it is small", "it is not square", "it is not a matrix"]
    assert (misses[1].facts["rows"], misses[1].facts["columns"]) == ("n", "2")
    assert {"matrix", "x"} <= misses[1].facts.keys()


@pytest.mark.parametrize(
    ("node", "reason"),
    [
        ("named", "x may be empty"),
        ("empty", "x may be empty"),
        ("a", "expected Relu, found Abs node 'a'"),
        ("dead", "it was unused, folded, merged or planned as dims before any rule saw it"),
    ],
)
def test_one_node(node, reason):
    assert [miss.reason for miss in explain(parse(MODEL), shallow, node)] == [reason]


def test_a_built_in_rule_that_fired_often_has_one_entry():
    model = ir.from_proto(parse("g (float[n] x) => (y) { a = Identity(x)  b = Identity(a)  y = Exp(b) }"))
    assert [str(miss) for miss in explain(model, "drop_identity")] == ["the rule fired at 2 nodes: 'a', 'b'"]
    assert len(model.graph) == 3


def test_a_rule_that_lost_its_node_or_has_none():
    @rule("Identity(x)", phase=Phase.FUSE)
    def late(x):
        return x

    model = parse("g (float[n] x) => (y) { a = Identity(x)  y = Exp(a) }")
    assert explain(model, late)[0].reason == "the pattern matches, but drop_identity replaced the node first"
    assert "no node has the operator" in explain(model, deep)[0].reason


def test_refusals_that_are_not_the_rules_own():
    @rule("Exp(x)")
    def reads_data(x):
        return op.constant(x.array)

    @rule("Exp(x)")
    def returns_itself(out):
        return out

    model = parse("g (float[n] x) => (y) { y = Exp(x) }")
    assert explain(model, reads_data)[0].reason == "a value is not a constant (x: float[n])"
    assert explain(model, returns_itself)[0].reason == "the replacement changes nothing"


def test_unknown_names_get_suggestions():
    with pytest.raises(OptionError, match="Did you mean 'drop_identity'"):
        explain(parse(MODEL), "drop_identiy")
    with pytest.raises(OptionError, match=r"That group has .*drop_identity"):
        explain(parse(MODEL), "idle")
    with pytest.raises(OptionError, match="Did you mean 'named'"):
        explain(parse(MODEL), shallow, "nammed")
    with pytest.raises(OptionError, match="name one: shallow, deep"):
        explain(parse(MODEL), [shallow, deep])


def test_the_callers_profiler_comes_back():
    before = sys.getprofile()
    explain(parse(MODEL), shallow)
    assert sys.getprofile() is before
