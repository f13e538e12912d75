"""Input axes of one name are equal only where the graph or the caller says so."""

import numpy as np
import pytest
from onnx.helper import make_tensor_value_info
from tracker.probing import assert_close, parse, run, session, track

import rewriter
from rewriter.tracker.interface import input_axes

PAIR = "float[n, 4] a, float[n, 4] b"
CONSTANTS = (
    "int64[1] zero = {0}, int64[1] one = {1}, int64[1] last = {-1}, int64 first = {0}, int64 step = {1}"
)
DISTANCES = """
    keys = Transpose(a)  scores = MatMul(b, keys)
    sa = Shape(a)  sb = Shape(b)  la = Gather(sa, first)  lb = Gather(sb, first)
    columns = Range(first, la, step)  rows = Range(first, lb, step)  column = Unsqueeze(rows, one)
    distance = Sub(column, columns)  bias = Cast<to = 1>(distance)  y = Add(scores, bias)"""


def are_tied(inputs, body, **options):
    graph = track(parse(inputs, body, constants=CONSTANTS), **options).model.graph
    with graph.knowledge.active():
        sizes = {graph.knowledge.resolve(axis.symbol) for axis in input_axes(graph.proto) if axis.name == "n"}
    return len(sizes) == 1


def shapes(infos):
    return [[dim.dim_param or dim.dim_value for dim in info.type.tensor_type.shape.dim] for info in infos]


@pytest.mark.parametrize(
    ("inputs", "body"),
    [
        (PAIR, "y = Add(a, b)"),
        (PAIR, "y = Concat<axis = 1>(a, b)"),
        (PAIR, "s = Shape(b)  y = Expand(a, s)"),
        (f"{PAIR}, float[m, 4] c", "t = Add(a, c)  y = Add(t, b)"),
        (f"{PAIR}, float[m, 4] c", "p = Concat<axis = 0>(a, c)  q = Concat<axis = 0>(c, b)  y = Mul(p, q)"),
        (f"{PAIR}, float[m, 4] c", "t = Add(a, c)  y = Concat<axis = 1>(t, b)"),
        (f"float[?, 4] c, {PAIR}", "t = Concat<axis = 1>(c, b)  u = Slice(t, zero, one, one)  y = Add(u, a)"),
    ],
)
def test_the_graph_ties_axes_that_meet(inputs, body):
    assert are_tied(inputs, body)


@pytest.mark.parametrize(
    ("inputs", "body"),
    [
        (PAIR, "y = Concat<axis = 0>(a, b)"),
        (PAIR, DISTANCES),
        ("float[n, n] a", "y = Relu(a)"),
        (PAIR, "t = Slice(b, zero, one)  y = Add(a, t)"),
        (PAIR, "n = Shape<end = 1>(a)  t = Slice(b, zero, n)  y = Add(a, t)"),  # b may be longer
        (f"{PAIR}, float[m, 4] c", "t = Add(a, c)  y = Add(b, c)"),  # m may be 1
        (PAIR, "n = Shape<end = 1>(b)  s = Concat<axis = 0>(n, last)  y = Reshape(a, s)"),
        (
            f"{PAIR}, bool c",
            "y = If(c) <then_branch = t () => (p) { p = Add(a, b) }, else_branch = e () => (q) { q = Neg(a) }>",
        ),
    ],
)
def test_other_axes_stay_apart(inputs, body):
    assert not are_tied(inputs, body)


def test_axes_of_two_names_that_broadcast_stay_apart():
    graph = track(parse("float[n] a, float[m] b", "y = Add(a, b)")).model.graph
    assert [str(value.facts) for value in graph.inputs] == ["float[n]", "float[m]"]


def test_speaking_of_a_name_ties_its_axes():
    assert are_tied(PAIR, DISTANCES, assume=["n >= 0"])
    assert are_tied(PAIR, DISTANCES, dims={"n": 3})
    assert not are_tied(PAIR, DISTANCES, dims={"a[0]": 3})
    assert not are_tied(PAIR, DISTANCES, assume=["'a[0]' >= 1"])


@pytest.mark.parametrize("function", [rewriter.optimize, rewriter.infer_shapes])
@pytest.mark.parametrize("lengths", [(5, 3), (1, 4), (2, 0)])
def test_results_run_with_other_sizes_for_one_name(function, lengths):
    model = parse(PAIR, DISTANCES, constants=CONSTANTS)
    result = function(model)
    feed = {name: np.ones((length, 4), np.float32) for name, length in zip("ab", lengths)}
    assert_close(run(session(result), feed)["y"], run(session(model), feed)["y"])
    assert shapes(result.graph.output) == [["dim_0", "n"]]


@pytest.mark.parametrize(
    ("body", "given", "expected"),
    [
        ("y = Add(a, b)", {"a": [5, 4]}, [[5, 4], [5, 4]]),
        ("y = Relu(a)", {"a": [5, 4]}, [[5, 4], [5, 4]]),
        (DISTANCES, {"a": [5, 4]}, [[5, 4], ["n", 4]]),
        (DISTANCES, {"a": [5, 4], "b": [3, 4]}, [[5, 4], [3, 4]]),
    ],
)
def test_input_shapes_fix_the_axes_of_a_name_unless_it_is_reused(body, given, expected):
    result = rewriter.optimize(parse(PAIR, body, constants=CONSTANTS), input_shapes=given)
    assert shapes(result.graph.input) == expected


def test_tied_axes_cannot_get_two_sizes():
    with pytest.raises(rewriter.OptionError, match="cannot be both"):
        rewriter.optimize(parse(PAIR, "y = Add(a, b)"), input_shapes={"a": [5, 4], "b": [3, 4]})


def test_the_record_of_assumptions_outlasts_fixed_axes():
    model = parse(PAIR, DISTANCES, constants=CONSTANTS)
    result = rewriter.optimize(model, input_shapes={"a": [5, 4]}, assume=["n >= 1", "'b[0]' <= 9"])
    assert shapes(result.graph.input) == [[5, 4], [5, 4]]
    assert rewriter.optimize(result) == result


def test_an_output_keeps_a_name_that_only_some_axes_are_pinned_under():
    model = parse("float[n, n] a, float[4] b", "y = Concat<axis = 0>(a, a)  z = MatMul(b, a)")
    model.graph.output[0].CopyFrom(model.graph.input[0])
    model.graph.output[0].name = "y"
    model.graph.output.add(name="z")
    assert shapes(rewriter.optimize(model).graph.output)[0][1] == "n"


def test_onnxruntime_shares_no_buffer_between_axes_of_one_name():
    """The Reshapes, which go, hide the names from its inference."""
    tower = """s{0} = Shape({0})  t{0} = Abs(s{0})  v{0} = Reshape({0}, t{0})  p{0} = Sin(v{0})  q{0} = Cos(p{0})
        r{0} = ReduceSum(q{0}, zero) """
    model = parse(PAIR, f"{tower.format('a')} {tower.format('b')} y = Add(ra, rb)", constants=CONSTANTS)
    result = rewriter.optimize(model)
    assert "Reshape" not in [node.op_type for node in result.graph.node]
    for lengths in [(5, 3), (3, 5)]:
        feed = {name: np.ones((length, 4), np.float32) for name, length in zip("ab", lengths)}
        assert_close(run(session(result), feed)["y"], run(session(model), feed)["y"])
    assert rewriter.optimize(result) == result


@pytest.mark.parametrize(("width", "name"), [(5, "n"), (4, "dim_0")])
def test_infer_shapes_repeats_an_inputs_name_unless_that_gives_two_results_one_shape(width, name):
    model = parse(f"float[n, 4] a, float[n, {width}] b", "p = Sin(a)  y = Cos(p)  q = Sin(b)")
    assert shapes(rewriter.infer_shapes(model).graph.value_info) == [["n", 4], [name, width]]


def test_pinning_a_name_gives_no_false_size_to_an_output_that_a_node_reads():
    model = parse("float[n] a", "y = NonZero(a)  w = Concat<axis = 0>(a, a)  z = Gather(w, y)")
    del model.graph.output[:]
    model.graph.output.extend(map(make_tensor_value_info, "yzw", [7, 1, 1], [[1, "n"], [1, None], ["n"]]))
    assert shapes(rewriter.optimize(model, dims={"n": 5}).graph.output) == [[1, "n"], [1, "dim_0"], [10]]
