"""What the tracker concludes from a node that would fail, and what it makes of a computed 0."""

import numpy as np
import pytest
from tracker.probing import assert_close, facts_of, parse, run, session, track

import rewriter
from rewriter.dims import Knowledge, UnknownTruthError, symbol

CONSTANTS = "int64[1] two = {2}, int64[1] last = {-1}, int64[1] zero = {0}"
# As BLOOM splits and merges its heads. A length of 0 would copy another dim.
HEADS = """b = Shape<end = 1>(ids)  s = Shape<start = 1>(ids)  merged = Mul(b, two)
    t = Concat<axis = 0>(b, two, s, last)  y = Reshape(x, t) """
HEADS_INPUTS = "int64[b, s] ids, float[h, r, k] x"


def test_a_zero_that_a_later_node_fails_on_is_ruled_out():
    assume = ["h == 2 * b", "r == s"]
    back = "k = Shape<start = 2>(x)  u = Concat<axis = 0>(merged, s, k)  z = Reshape(y, u)"
    assert str(facts_of(parse(HEADS_INPUTS, HEADS + back, constants=CONSTANTS), assume=assume)) == (
        "float[b, 2, r, k]"
    )
    assert str(facts_of(parse(HEADS_INPUTS, HEADS, constants=CONSTANTS), assume=assume).shape[2]) != "r"


@pytest.mark.parametrize(
    ("inputs", "is_literal"),
    [("float[4, a, k] x, float[a, 4, a] like", True), ("float[4, k, k] x, float[a, 4, a] like", False)],
)
def test_a_computed_zero_is_literal_only_if_the_input_is_then_empty(inputs, is_literal):
    graph = track(parse(inputs, "t = Shape(like)  y = Reshape(x, t)"), assume=["a >= 0"]).model.graph
    assert (graph.names["y"].shape == graph.names["like"].shape) == is_literal


@pytest.mark.parametrize(("width", "stays"), [(5, False), (1, True)])
def test_a_branch_that_cannot_run_is_never_taken(width, stays):
    body = """y = If(c) <then_branch = t () => (p) { p = Relu(x) },
        else_branch = e () => (q) { column = Squeeze(x, last)  q = Unsqueeze(column, last) }>"""
    model = parse("float[2, n] x, bool c", body, constants=CONSTANTS)
    result = rewriter.optimize(model, dims={"n": width})
    assert ("If" in [node.op_type for node in result.graph.node]) == stays
    feed = {"x": -np.ones((2, width), np.float32), "c": np.array(True)}
    assert_close(run(session(result), feed)["y"], run(session(model), feed)["y"])


def test_rules_see_outer_values_in_the_terms_of_their_branch():
    seen = {}

    @rewriter.rule("a * b")
    def look(a, b, out):
        seen[out.name] = a.shape == b.shape

    body = """z = If(c) <then_branch = t () => (p) { p = Concat<axis = 1>(a, b)  }, else_branch = e () => (q) {
        both = Concat<axis = 1>(a, b)  inner = Mul(a, b)  q = Concat<axis = 1>(both, inner) }>
        outer = Mul(a, b)  y = Concat<axis = 1>(z, outer)"""
    rewriter.optimize(parse("float[m, 4] a, float[n, 4] b, bool c", body), rules=[look])
    assert seen == {"inner": True, "outer": False}


def test_a_broadcast_of_many_dims_keeps_its_rank():
    names = [f"x{index}" for index in range(12)]
    model = parse(", ".join(f"float[?, 4] {name}" for name in names), f"y = Sum({', '.join(names)})")
    assert facts_of(model).shape[1:] == (4,)


def test_a_dim_is_true_only_if_it_cannot_be_zero():
    with Knowledge().active():
        assert symbol("n") + 1
        with pytest.raises(UnknownTruthError, match="dim > 0"):
            bool(symbol("n"))
