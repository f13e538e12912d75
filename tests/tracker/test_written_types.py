"""The types that `optimize` and `infer_shapes` write."""

import numpy as np
import onnx
from onnx import TypeProto
from tracker.probing import run, session

import rewriter
import rewriter.testing

LOOP = """<ir_version: 8, opset_import: ["": 18]>
g (float[rows, 4] x, int64 count, bool flag) => (float[rows, 4] y, float[?, ?] twice) {
  a = Sin(x)
  twice = Concat<axis = 0>(a, a)
  b = If(flag) <
    then_branch = t () => (float[rows, 4] t2) { t1 = Cos(a) t2 = Tanh(t1) },
    else_branch = e () => (float[rows, 4] e1) { e1 = Exp(a) }>
  y = Loop(count, , b) <body = l (int64 i, bool go, float[rows, 4] v) => (bool on, float[rows, 4] w) {
    on = Identity(go) u = Sin(v) w = Cos(u) }>
}"""


def dims_of(declared: TypeProto):
    return [dim.dim_param or dim.dim_value or None for dim in declared.tensor_type.shape.dim]


def inner_shapes(graph):
    """Of all matrices but the model's own inputs and outputs."""
    bodies = [attribute.g for node in graph.node for attribute in node.attribute if attribute.HasField("g")]
    infos = [*graph.value_info, *(i for g in bodies for i in (*g.input, *g.value_info, *g.output))]
    return [dims for info in infos if (dims := dims_of(info.type))]


def test_optimize_names_only_the_dims_of_the_interface():
    graph = rewriter.optimize(onnx.parser.parse_model(LOOP)).graph
    assert inner_shapes(graph) == [[None, 4]] * 8
    assert dims_of(graph.input[0].type) == ["rows", 4]
    assert [dims_of(info.type) for info in graph.output] == [["rows", 4], ["2*rows", 4]]


def test_infer_shapes_names_all_dims():
    assert inner_shapes(rewriter.infer_shapes(onnx.parser.parse_model(LOOP)).graph) == [["rows", 4]] * 8


def test_slices_at_opset_10_get_names_so_that_onnxruntime_tells_them_apart():
    model = onnx.parser.parse_model("""<ir_version: 5, opset_import: ["": 10]>
    g (float[n] x) => (float[1] y) <int64[1] one = {1}, int64[1] two = {2}, int64[1] end = {99}> {
        a = Slice(x, two, end)  b = Sin(a)  c = Cos(b)  d = ReduceSum(c)
        e = Mul(x, d)  f = Slice(e, one, end)  g = Sin(f)  y = ReduceSum(g)
    }""")
    feed = {"x": np.ones(5, np.float32)}
    assert run(session(model), feed) is None  # it takes each Slice to be as long as x
    assert run(session(rewriter.optimize(model)), feed) is not None


def test_a_float16_result_is_not_confused_with_a_float32_one_of_the_same_names():
    """onnxruntime computes the first in a float32 buffer."""
    text = """g (float16[length, 2] a, float[length, 2] b) => (float16[?, ?] y, float[?, ?] z) {
        s = Sin(a)  y = Cos(s)  t = Sin(b)  z = Cos(t)
    }"""
    graph = rewriter.optimize(rewriter.testing.parse(text)).graph
    assert len({dims_of(info.type)[0] for info in graph.value_info}) == 2
