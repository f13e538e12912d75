"""What `optimize` promises beside equal results."""

import numpy as np
import onnx
import pytest
from shorthand import model

from rewriter import InvalidModelError, Report, optimize
from rewriter.testing import check_rule, operators, parse


def stored_bytes(result):
    return sum(onnx.numpy_helper.to_array(tensor).nbytes for tensor in result.graph.initializer)


def test_the_callers_model_is_untouched_and_the_result_repeats():
    original = model("float[N,4] x", "a = MatMul(x, W[4,4]); b = Mul(a, 2.0); y = Identity(b)")
    before = original.SerializeToString()
    assert optimize(original).SerializeToString() == optimize(original).SerializeToString() != before
    assert original.SerializeToString() == before


def test_names_and_metadata_stay():
    original = model("float[N,4] x", "s = Shape<end=1>(x); r = Relu(x); i = Identity(r); y = Neg(i)", "y, s")
    original.doc_string = "about"
    original.metadata_props.add(key="licence", value="free")
    for node in original.graph.node:
        node.name = node.op_type.lower()
    original.graph.node[1].metadata_props.add(key="layer", value="first")
    result = optimize(original)
    assert {node.name for node in result.graph.node} == {"shape", "relu", "neg"}
    assert result.graph.node[0].metadata_props == original.graph.node[1].metadata_props
    assert (result.doc_string, result.metadata_props) == (original.doc_string, original.metadata_props)


def test_a_tied_weight_is_not_copied():
    body = "w = Identity(W[128,64]); e = Gather(w, x); t = Transpose(w); m = MatMul(e, t); y = Mul(m, 3.0)"
    original = model("int64[2,N] x", body)
    assert stored_bytes(check_rule(original, "fold_constants", None)) < stored_bytes(original) + 100


def test_pieces_of_one_weight_are_folded_together():
    body = """w = Identity(W[128,64]); a = Slice(w, [0], [64]); b = Slice(w, [64], [128]);
        c = Concat<axis=0>(b, a); y = Add(x, c)"""
    assert operators(check_rule(model("float[1] x", body), "fold_constants")) == {"Add": 1}


def test_a_large_step_on_the_way_to_a_small_constant_is_folded():
    body = "r = Range(0, 20000, 1); s = Mul(r, r); t = ReduceMax(s); y = Add(x, t)"
    assert operators(check_rule(model("int64[1] x", body), "fold_constants")) == {"Add": 1}


def test_many_small_folds_do_not_add_up():
    count = 20
    ramps = ";".join(f"r{i} = Range({i}, {i + 400}, 1); y{i} = Mul(x, r{i})" for i in range(count))
    original = model("int64[1] x", ramps, ", ".join(f"y{i}" for i in range(count)))
    assert stored_bytes(check_rule(original, "fold_constants", None)) <= stored_bytes(original) + (16 << 10)


def test_a_huge_constant_is_never_computed():
    assert "ConstantOfShape" in operators(
        optimize(model("float[1] x", "y = ConstantOfShape([1000000,1000000])"))
    )


@pytest.mark.parametrize("twin", ["Identity", "Neg"])
def test_a_constant_that_doubles_again_and_again_is_given_up(twin):
    steps = ";".join(f"t{i} = {twin}(d{i}); d{i + 1} = Concat<axis=0>(d{i}, t{i})" for i in range(60))
    result = optimize(model("float[1] x", f"d0 = Identity(W[64]); {steps}; y = Add(x, d60)"), fold_limit=4096)
    assert stored_bytes(result) <= 16 << 10


def test_equal_nodes_merge_in_either_operand_order_and_into_subgraphs():
    text = """g (float[N] a, float[N] b, bool c) => (float[N] y, float[N] z) {
        s = Add(a, b)
        y = Exp(s)
        z = If(c) <then_branch = t () => (float[N] p) { u = Add(b, a)  p = Sin(u) },
                   else_branch = e () => (float[N] q) { q = Cos(a) }> }"""
    assert operators(check_rule(text, "merge_duplicates"))["Add"] == 1


def test_a_branch_is_inlined_when_dims_decide_it():
    text = """g (float[N] x) => (float[N] y) <int64[1] zero = {0}> {
        n = Shape(x)
        c = GreaterOrEqual(n, zero)
        y = If(c) <then_branch = t () => (float[N] p) { p = Sin(x) },
                   else_branch = e () => (float[N] q) { q = Cos(x) }> }"""
    assert operators(check_rule(text, "inline_branches")) == {"Sin": 1}


def test_an_if_whose_one_branch_cannot_run_becomes_the_other():
    text = """g (float[2] x, bool c) => (float[?] y) <int64[1] three = {3}> {
        y = If(c) <then_branch = t () => (float[?] p) { p = Neg(x) },
                   else_branch = e () => (float[?] q) { s = Shape(x)  d = Sub(s, three)  q = ConstantOfShape(d) }> }"""
    assert operators(check_rule(text, "inline_branches", feeds={"c": True})) == {"Neg": 1}


def test_an_unknown_operator_passes_through_and_the_rest_is_optimized():
    text = """<ir_version: 9, opset_import: ["": 18, "acme": 1]> g (float[N] x) => (float[N] y) {
        a = Identity(x)  b = acme.Relu(a)  c = acme.Relu(a)  d = Add(b, c)  y = Identity(d) }"""
    assert operators(optimize(parse(text))) == {"Relu": 2, "Add": 1}


def test_nodes_may_come_in_any_order():
    assert operators(optimize(model("float[N] x", "y = Exp(b); b = Identity(a); a = Sin(x)"))) == {
        "Sin": 1,
        "Exp": 1,
    }


def test_inner_names_that_are_not_utf8_do_no_harm():
    original = model("float[N] x", "QQQQ = Neg(x); b = Identity(QQQQ); y = Sin(b)")
    original.graph.node[0].name = "QQQQ"
    damaged = onnx.load_from_string(original.SerializeToString().replace(b"QQQQ", b"\xff\xfeab"))
    assert operators(optimize(damaged)) == {"Neg": 1, "Sin": 1}


def test_a_long_chain_does_not_recurse():
    original = model("float[N] v0", ";".join(f"v{i + 1} = Sin(v{i})" for i in range(3000)), "v3000")
    assert operators(optimize(original)) == {"Sin": 3000}


def test_an_optimal_model_reports_no_hits():
    report = Report()
    optimize(model("float[N] x", "y = Shape(x); z = Identity(x)", "y, z"), report=report)
    assert not report.hits
    assert report.nodes_before == report.nodes_after == 2


@pytest.mark.parametrize(
    ("body", "complaint"),
    [
        ("a = Neg(y); y = Neg(a)", "Neg node '[ay]' is part of a cycle"),
        ("y = Add(x, ghost)", "Add node 'y' reads 'ghost'"),
        ("y = Neg(x); y = Abs(x)", "'y', which is already defined"),
        ("z = Neg(x)", "output 'y' is produced by no node"),
        ("y = Add(x, 1)", "Add node 'y' cannot run: it mixes float and int64"),
        ("y = MatMul(x, W[5,2])", "MatMul node 'y' cannot run"),
        ("y = Slice(x, [0], [1], [0], [0])", "Slice node 'y' cannot run: a step is 0"),
        ("y = Concat(x, x)", "the attribute 'axis' is missing"),
    ],
)
def test_an_invalid_model_is_named_with_node_and_cause(body, complaint):
    with pytest.raises(InvalidModelError, match=complaint):
        optimize(model("float[N,4] x", body))


def test_short_data_is_refused():
    original = model("float[N,64] x", "y = MatMul(x, W[64,64])")
    original.graph.initializer[0].raw_data = np.zeros(5, "f4").tobytes()
    with pytest.raises(InvalidModelError, match="does not fit its shape"):
        optimize(original)


def test_a_function_that_calls_itself_is_refused():
    text = """<ir_version: 9, opset_import: ["": 18, "local": 1]> g (float[N] x) => (float[N] y) { y = local.F(x) }
        <domain: "local", opset_import: ["": 18, "local": 1]> F (a) => (b) { b = local.F(a) }"""
    with pytest.raises(InvalidModelError, match="calls itself"):
        optimize(parse(text))
