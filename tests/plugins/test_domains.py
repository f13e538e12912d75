"""Operators of a plugin's own domain."""

import onnx
import pytest

from rewriter import Facts, Phase, explain, infer_shapes, infers, need, op, optimize, rule
from rewriter.testing import check_rule, operators, parse

HEADER = '<ir_version: 8, opset_import: ["": 18, "acme": 1]>'
SWISH = "g (float[n, 3] x) => (float[n, 3] y) { s = Sigmoid(x)  m = Mul(x, s)  y = Neg(m) }"


@rule("x * Sigmoid(x)")
def bare_swish(x):
    return op.domain("acme", 3).Swish(x, beta=1.5, mode="fast")


@rule("x * Sigmoid(x) | x * Sigmoid(x * _)", as_function=True)
def swish(x):
    return op.domain("acme").Swish(x, mode="fast")


def imports(model):
    return {entry.domain: entry.version for entry in model.opset_import}


def dims_of(model, name):
    (info,) = (info for info in (*model.graph.value_info, *model.graph.output) if info.name == name)
    return [dim.dim_param or dim.dim_value for dim in info.type.tensor_type.shape.dim]


def test_the_domain_is_imported_and_type_and_rank_are_stored():
    result = optimize(parse(SWISH), rules=[bare_swish])
    onnx.checker.check_model(result, full_check=True)
    assert imports(result) == {"": 18, "acme": 3}
    assert (result.graph.node[0].domain, result.graph.node[0].op_type) == ("acme", "Swish")
    assert {a.name: onnx.helper.get_attribute_value(a) for a in result.graph.node[0].attribute} == {
        "beta": 1.5,
        "mode": b"fast",
    }
    assert len(dims_of(result, "m")) == 2
    assert optimize(result, rules=[bare_swish]) == result


def test_a_declined_rule_imports_nothing_and_another_version_declines():
    @rule("Sigmoid(x)")
    def hesitant(x):
        need(not op.domain("acme").Gate(x))

    assert imports(optimize(parse(SWISH), rules=[hesitant])) == {"": 18}
    assert "imports version 1 of 'acme', not 3" in explain(parse(HEADER + SWISH), bare_swish)[0].reason


def test_later_rules_match_the_operator_and_see_the_replaced_values_facts():
    @rule("Neg(m := acme.Swish(x, **_))")
    def negated_swish(x, m):
        need(m.shape == x.shape and m.dtype == x.dtype)
        return op.domain("acme").NegatedSwish(x)

    assert operators(optimize(parse(SWISH), rules=[bare_swish, negated_swish])) == {"NegatedSwish": 1}


@pytest.mark.parametrize("opset", [9, 18])
def test_a_body_runs_anywhere_keeps_the_shapes_and_outlasts_later_runs(opset):
    result = check_rule(SWISH, swish, at_opset=opset)
    assert [node.op_type for node in result.graph.node] == ["Swish", "Neg"]
    assert dims_of(result, "m") == [0, 3]
    assert optimize(result).SerializeToString() == result.SerializeToString()


def test_distinct_bodies_get_distinct_names():
    text = """g (float[n] x) => (float[n] y) <float two = {2}, float three = {3}> {
        a1 = Mul(x, two)  a2 = Sigmoid(a1)  a = Mul(x, a2)
        b1 = Mul(a, three)  b2 = Sigmoid(b1)  b = Mul(a, b2)
        c1 = Mul(b, two)  c2 = Sigmoid(c1)  y = Mul(b, c2)
    }"""
    result = check_rule(text, swish)
    assert [node.op_type for node in result.graph.node] == ["Swish", "Swish_2", "Swish"]
    assert [function.name for function in result.functions] == ["Swish", "Swish_2"]


def test_an_operator_that_the_model_has_does_not_get_a_body():
    result = optimize(parse(HEADER + SWISH.replace("Neg", "acme.Swish")), rules=[swish])
    assert [node.op_type for node in result.graph.node] == ["Swish_2", "Swish"]


def test_a_body_inside_a_branch_and_in_an_old_spelling():
    @rule("Neg(ReduceMax(x, _))", as_function=True)
    def negated_max(x):
        return op.domain("acme").NegatedMax(x)

    text = """g (float[2, 3] x, bool c) => (float[2, 1] y) {
        y = If(c) <then_branch = t () => (float[2, 1] a) { m = ReduceMax<axes=[1]>(x)  a = Neg(m) },
                   else_branch = e () => (float[2, 1] b) { b = ReduceMin<axes=[1]>(x) }>
    }"""
    assert operators(check_rule(text, negated_max, at_opset=13))["NegatedMax"] == 1


def test_functions_nest_and_go_with_their_last_call():
    @rule("-acme.Swish(x, **_)", as_function=True)
    def nested(x):
        return op.domain("acme").NegatedSwish(x)

    @rule("acme.Swish(x, **_)", phase=Phase.POLISH)
    def dropped(x):
        return x

    assert [f.name for f in check_rule(SWISH, nested, rules=[swish]).functions] == ["Swish", "NegatedSwish"]
    assert not optimize(parse(SWISH), rules=[swish, dropped]).functions


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        ("t = Mul(x, z)  s = Sigmoid(t)  y = Mul(x, s)  w = Neg(x)", "not among the new node's operands"),
        ("w = RandomUniformLike(x)  t = Mul(x, w)  s = Sigmoid(t)  y = Mul(x, s)", "would run twice"),
    ],
)
def test_a_body_that_would_be_wrong_declines(body, reason):
    assert reason in explain(parse(f"g (float[n] x, float[n] z) => (y, w) {{ {body} }}"), swish)[0].reason


def test_each_call_has_its_own_data_dependent_dims():
    @rule("NonZero(Relu(x))", as_function=True)
    def positives(x):
        return op.domain("acme").Positives(x)

    text = """g (float[n] x, float[n] z) => (int64[1, ?] p, int64[1, ?] q) {
        a = Relu(x)  p = NonZero(a)  b = Relu(z)  q = NonZero(b)
    }"""
    result = check_rule(text, positives)
    assert dims_of(result, "p") != dims_of(result, "q")


def test_taught_shapes_reach_the_result_and_infer_shapes(write):
    path = write(
        "taught.py",
        """
        from rewriter import Facts, infers

        @infers("acme.Repeat")
        def repeat(node, x):
            return [Facts(x.dtype, [x.shape[0] * node.attrs["times"], 3]), Facts(7, [None])]
        """,
    )
    model = parse(HEADER + "g (float[n, 3] x) => (y, z) { r, z = acme.Repeat<times=2>(x)  y = Relu(r) }")
    for result in (optimize(model, plugins=[path]), infer_shapes(model, plugins=[path])):
        assert dims_of(result, "y") == ["2*n", 3]
        assert len(dims_of(result, "z")) == 1


@pytest.mark.parametrize(("pure", "count"), [(True, 1), (False, 2)])
def test_only_pure_operators_are_merged(pure, count):
    text = "g (float[n] x) => (y) { a = acme.Thing(x)  b = acme.Thing(x)  y = Max(a, b) }"
    lesson = infers("acme.Thing", pure=pure)(lambda node, x: None)
    assert operators(optimize(parse(HEADER + text), rules=[lesson]))["Thing"] == count


def test_returning_an_operands_facts_teaches_only_type_and_shape():
    text = "g () => (int64[1] y) <int64[1] c = {5}> { t = acme.Thing(c)  y = Abs(t) }"
    lesson = infers("acme.Thing", pure=True)(lambda node, x: x)
    assert operators(optimize(parse(HEADER + text), rules=[lesson])) == {"Thing": 1, "Abs": 1}


def test_an_inference_is_not_asked_about_unknown_ranks():
    lesson = infers("acme.Thing")(lambda node, x: Facts(x.dtype, x.shape[1:]))
    text = "g (float[n] x) => (y) { t = acme.Other(x)  y = acme.Thing(t) }"
    assert operators(optimize(parse(HEADER + text), rules=[lesson])) == {"Other": 1, "Thing": 1}
