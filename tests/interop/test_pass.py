"""The optimizer as an onnx-ir pass."""

import onnx_ir as ir
import pytest

from rewriter.passes import OptimizePass
from rewriter.testing import parse

MODEL = """g (float[n] x, float[m] z) => (int64[1] y) {
    same = Identity(x)  a = Shape(same)  b = Shape(z)  y = Add(a, b)
}"""


def test_it_works_in_place_and_tells_a_pass_manager_when_to_stop():
    model, optimizer = ir.from_proto(parse(MODEL)), OptimizePass()
    result = optimizer(model)
    assert result.modified and result.model is model
    assert [node.op_type for node in model.graph] == ["Shape", "Shape", "Add"]
    assert optimizer.report.nodes_before == 4
    assert not ir.passes.PassManager([optimizer], steps=3)(model).modified


def test_options_are_passed_on_and_checked_at_once():
    model = ir.from_proto(parse(MODEL))
    OptimizePass(dims={"n": 1, "m": 2})(model)
    assert len(model.graph) == 0
    with pytest.raises(TypeError, match="'dim'"):
        OptimizePass(dim={})
