"""A slip in a custom rule is loud, and gives no wrong model."""

import onnx
import pytest

from rewriter import Constant, RuleError, need, op, optimize, rule
from rewriter.testing import check_rule, operators, parse

RELU = "g (float[n, 3] x) => (float[n, 3] y) { y = Relu(x) }"


def test_a_value_of_another_dim_is_declined_with_a_warning():
    @rule("x + zeros")
    def drop_zeros(x, zeros: Constant):
        need(not zeros.array.any())
        return x

    text = (
        "g (float[%s] x) => (float[3] y) <float[3] zeros = {0, 0, 0}> { sum = Add(x, zeros)  y = Relu(sum) }"
    )
    with pytest.warns(UserWarning, match="drop_zeros.*not proven to have the shape"):
        assert "Add" in operators(optimize(parse(text % "n"), rules=[drop_zeros], only=["drop_zeros"]))
    check_rule(text % "3", drop_zeros)


@pytest.mark.parametrize("zero", [lambda: op.constant(0, onnx.TensorProto.INT64), lambda: [0.0, 0.0]])
def test_a_node_that_is_valid_at_no_opset_is_declined_with_a_warning(zero):
    @rule("Relu(x)")
    def as_max(x):
        return op.Max(x, zero())

    with pytest.warns(UserWarning, match="as_max.*not valid"):
        assert operators(optimize(parse(RELU), rules=[as_max])) == {"Relu": 1}


@pytest.mark.filterwarnings("error")
def test_what_only_this_opset_lacks_is_declined_in_silence():
    @rule("Abs(x)")
    def as_relus(x):
        return op.Add(op.Relu(x), op.Relu(op.Neg(x)))

    @rule("Neg(x)")
    def with_newer_attribute(x):
        return op.Reshape(x, [-1], allowzero=1)

    model = parse("g (int32[n] x) => (int32[n] y) { a = Abs(x)  y = Neg(a) }", 13)
    assert operators(optimize(model, rules=[as_relus, with_newer_attribute])) == {"Abs": 1, "Neg": 1}


def test_a_misspelt_attribute_is_an_error():
    @rule("Relu(x)")
    def misspelt(x):
        return op.Softmax(x, axsi=1)

    with pytest.raises(RuleError, match="no attribute 'axsi'"):
        optimize(parse(RELU), rules=[misspelt])


def test_the_truth_of_a_dim_that_may_be_zero_is_an_error():
    @rule("Relu(x)")
    def if_filled(x):
        return op.Abs(x) if x.shape[0] else None

    with pytest.raises(RuleError, match="if_filled"):
        optimize(parse(RELU), rules=[if_filled])


def test_check_rule_runs_a_custom_operator_as_the_model_defines_it():
    text = """<ir_version: 8, opset_import: ["": 18, "acme": 1]>
    g (float[n] a, float[n] b) => (float[n] y) { y = Sub(a, b) }
    <domain: "acme", opset_import: ["": 18]>
    Minus (left, right) => (result) { result = Sub(left, right) }"""

    @rule("a - b", as_function=True)
    def right(a, b):
        return op.domain("acme").Minus(a, b)

    @rule("a - b", as_function=True)
    def swapped(a, b):
        return op.domain("acme").Minus(b, a)

    check_rule(text, right)
    with pytest.raises(AssertionError, match="is wrong"):
        check_rule(text, swapped)


def test_a_users_spelling_stands_against_a_fusion():
    @rule("HardSwish(x)")
    def spell_out(x):
        return op.Mul(x, op.HardSigmoid(x, alpha=1 / 6))

    result = optimize(parse(RELU.replace("Relu", "HardSwish")), rules=[spell_out])
    assert operators(result) == {"HardSigmoid": 1, "Mul": 1}
