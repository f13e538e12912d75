"""What `op` builds, and where it declines."""

import numpy as np
import pytest
from onnx import TensorProto, numpy_helper

from rewriter import RuleError, explain, op, optimize, rule
from rewriter.testing import check_rule, operators, parse

RELU = "g (float[n, 4] x) => (float[n, 4] y) { y = Relu(x) }"


def replacing_relu(build):
    return rule("Relu(x)")(lambda x: build(x))


def test_a_number_takes_the_type_of_its_peers():
    result = check_rule(
        RELU.replace("float", "double"), replacing_relu(lambda x: op.Max(x, 0)), only=["<lambda>"]
    )
    assert result.graph.initializer[0].data_type == TensorProto.DOUBLE


@pytest.mark.parametrize(("opset", "attributes", "operands"), [(10, ["min"], 1), (13, [], 2)])
def test_nodes_are_spelled_for_the_opset(opset, attributes, operands):
    clip = replacing_relu(lambda x: op.Clip(x, 0))
    (node,) = optimize(parse(RELU, opset), rules=[clip], only=[clip]).graph.node
    assert ([attribute.name for attribute in node.attribute], len(node.input)) == (attributes, operands)


def test_dims_are_computed_and_several_results_come_as_a_list():
    def in_halves(x):
        halves = op.Split(op.Reshape(x, [x.shape[0] * 2, 2], allowzero=1), [1, 1], axis=1, outputs=2)
        return op.Reshape(op.Concat(*(op.Max(half, 0) for half in halves), axis=1), x.shape, allowzero=1)

    result = check_rule(RELU, replacing_relu(in_halves), only=["<lambda>"])
    assert operators(result)["Split"] == 1 and operators(result)["Shape"] >= 1


def test_computed_constants_and_copies_of_a_node():
    @rule("-(product := Gemm(x, weight, **_))")
    def negate_weight(x, weight, product):
        return op.like(product.node, x, op.computed(np.negative, weight))

    text = """g (float[n, 2] x) => (float[n, 1] y) <float[1, 2] w = {1, 2}> {
        t = Gemm<transB=1>(x, w)  y = Neg(t)
    }"""
    result = check_rule(text, negate_weight, only=[negate_weight])
    assert numpy_helper.to_array(result.graph.initializer[0]).tolist() == [[-1, -2]]


@pytest.mark.parametrize(
    ("build", "reason"),
    [
        (lambda x: op.Gelu(x), "opset 18 has no Gelu"),
        (lambda x: op.ReduceSum(x, axes=1), "no attribute 'axes'"),
        (lambda x: op.Softmax(x, axis=x.shape[0]), "cannot be the dynamic dim n"),
        (lambda x: op.Add(x, op.constant(1)), "mixes float and int64"),
        (lambda x: op.Add(x, 1e300), "does not fit its type"),
        (lambda x: op.computed(np.negative, x), "not a constant"),
    ],
)
def test_what_cannot_be_said_declines(build, reason):
    assert reason in explain(parse(RELU), replacing_relu(build))[0].reason


@pytest.mark.parametrize(
    ("build", "complaint"),
    [
        (lambda x: op.Sigmiod(x), "Did you mean 'Sigmoid'"),
        (lambda x: op.domain("").Relu(x), "default domain"),
        (lambda x: op.domain("acme").Scale(x, factor=x), "Operands are positional"),
    ],
)
def test_mistakes_are_errors(build, complaint):
    with pytest.raises(RuleError, match=complaint):
        optimize(parse(RELU), rules=[replacing_relu(build)])
