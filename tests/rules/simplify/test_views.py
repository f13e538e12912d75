import numpy as np
import onnx
import pytest
from shorthand import model

from rewriter.running.runtime import Runner
from rewriter.testing import check_rule, operators

SWAPPED = "s = Shape(x); t = Gather(s, [1,0]); y = Reshape(x, t)"


def target_of(result):
    (node,) = [node for node in result.graph.node if node.op_type == "Reshape"]
    stored = {tensor.name: tensor for tensor in result.graph.initializer}
    numbers = onnx.numpy_helper.to_array(stored[node.input[1]]).tolist() if node.input[1] in stored else None
    return numbers, any(attribute.i for attribute in node.attribute)


@pytest.mark.parametrize(
    ("inputs", "body", "left"),
    [
        ("float[B,6] x", "a = Reshape(x, [0,2,3]); y = Unsqueeze(a, [3])", {"Reshape": 1}),
        ("float[B,S] x", "a = Unsqueeze(x, [0]); y = Unsqueeze(a, [0])", {"Unsqueeze": 1}),
        ("float[1,1,B,S] x", "a = Squeeze(x, [0]); y = Squeeze(a, [0])", {"Squeeze": 1}),
        ("float[B,S] x", "a = Unsqueeze(x, [1]); b = Squeeze(a, [1]); y = Neg(b)", {"Neg": 1}),
    ],
)
@pytest.mark.parametrize("opset", [13, 18])
def test_a_run_of_views_is_one_operator_or_none(inputs, body, left, opset):
    assert operators(check_rule(model(inputs, body, opset=opset), "merge_reshapes")) == left


@pytest.mark.parametrize(
    ("inputs", "body", "opset"),
    [
        ("float[B,1,S] x", "a = Squeeze(x, [1]); y = Unsqueeze(a, [0])", 13),  # needs allowzero
        ("float[B,S] x", "a = Unsqueeze(x, [0]); y = Squeeze(a)", 18),  # the rank depends on the sizes
    ],
)
def test_views_stay_where_one_reshape_would_be_unsafe(inputs, body, opset):
    check_rule(model(inputs, body, opset=opset), "merge_reshapes", fires=False)


@pytest.mark.parametrize(("allowzero", "fires"), [(1, True), (0, False)])
def test_a_view_goes_ahead_of_a_run_time_target_only_if_that_copies_no_dim(allowzero, fires):
    text = model(
        "float[2,3] x, int64[2] t", f"a = Reshape(x, [3,2]); y = Reshape<allowzero={allowzero}>(a, t)"
    )
    check_rule(text, "skip_view_before_reshape", fires, feeds=[{"t": [6, 1]}, {"t": [0, 2]}])


@pytest.mark.parametrize(
    ("inputs", "body", "target"),
    [
        (
            "float[B,S,4] x",
            "s = Shape<end=2>(x); t = Concat<axis=0>(s, [2,2]); y = Reshape(x, t)",
            [0, 0, 2, 2],
        ),
        ("float[2,S] x", "s = Shape<start=1>(x); t = Concat<axis=0>(s, [2]); y = Reshape(x, t)", [-1, 2]),
        ("float[B,8] x", "s = Shape<end=1>(x); t = Concat<axis=0>(s, [2,-1]); y = Reshape(x, t)", [0, 2, 4]),
        ("float[B,8] x", "y = Reshape<allowzero=1>(x, [-1,4])", [-1, 4]),
    ],
)
def test_a_computed_target_becomes_constant(inputs, body, target):
    assert target_of(check_rule(model(inputs, body), "simplify_reshape_target")) == (target, False)


def test_a_dynamic_view_works_on_an_empty_tensor():
    result = check_rule(model("float[R,C] x", SWAPPED), "simplify_reshape_target", sizes=[(2, 3), 1, 0])
    assert target_of(result) == (None, True)
    assert Runner(result).run({"x": np.zeros((0, 3), "f4")})["y"].shape == (3, 0)


@pytest.mark.parametrize(
    ("inputs", "body", "opset"),
    [
        ("float[R,C] x", SWAPPED, 13),
        (
            "float[B,S,4] x",
            "s = Shape<start=1,end=2>(x); t = Concat<axis=0>([-1], s, s); y = Reshape(x, t)",
            18,
        ),
        ("float[B,6] x, float[K] z", "k = Shape(z); t = Concat<axis=0>([0], k, [2]); y = Reshape(x, t)", 18),
        ("float[B,3] x", "y = Reshape<allowzero=1>(x, [0,7])", 18),
    ],
)
def test_a_target_stays(inputs, body, opset):
    check_rule(
        model(inputs, body, opset=opset), "simplify_reshape_target", fires=False, sizes=[0, 1, (2, 3), 4]
    )


PIXEL_SHUFFLE = """lead = Shape<end=-3>(x); chw = Shape<start=-3>(x); t = Concat<axis=0>([-1], chw); r = Reshape(x, t);
    d = DepthToSpace<blocksize=2, mode="CRD">(r); rest = Shape<start=1>(d); u = Concat<axis=0>(lead, rest);
    y = Reshape(d, u)"""
PIXEL_UNSHUFFLE = PIXEL_SHUFFLE.replace('DepthToSpace<blocksize=2, mode="CRD">', "SpaceToDepth<blocksize=2>")
INSTANCE_NORM = """s = Shape(x); b = Shape<end=1>(x); c = Shape<start=1, end=2>(x); n = Mul(b, c);
    t = Concat<axis=0>([1], n, [4,2,2]); r = Reshape(x, t); e = Neg(r); d = Softmax<axis=1>(e); y = Reshape(d, s)"""


@pytest.mark.parametrize(
    ("body", "shape"),
    [
        (PIXEL_SHUFFLE, (3, 0, 1, 4, 4)),
        (PIXEL_UNSHUFFLE, (3, 0, 16, 1, 1)),
        (INSTANCE_NORM, (3, 0, 4, 2, 2)),
        ("u, first, inverse = Unique(x); s = Shape(x); y = Reshape(inverse, s)", (3, 0, 4, 2, 2)),
    ],
)
def test_exported_views_work_on_an_empty_tensor(body, shape):
    result = check_rule(model("float[A,B,4,2,2] x", body), "simplify_reshape_target", sizes=[1, (2, 3)])
    assert Runner(result).run({"x": np.zeros((3, 0, 4, 2, 2), "f4")})["y"].shape == shape


@pytest.mark.parametrize("allowzero", [0, 1])
def test_unflatten_never_has_allowzero_beside_a_minus_one(allowzero):
    body = f"""a = Shape<end=1>(x); c = Shape<start=2>(x); t = Concat<axis=0>(a, [2,-1], c);
        y = Reshape<allowzero={allowzero}>(x, t)"""
    sizes = [(1, 2, 3), (2, 0, 3), (0, 2, 3), (2, 4, 0)]
    result = check_rule(
        model("float[A,B,C] x", body), "simplify_reshape_target", bool(allowzero), sizes=sizes
    )
    numbers = [n for tensor in result.graph.initializer for n in onnx.numpy_helper.to_array(tensor).flat]
    assert (-1 in numbers) != target_of(result)[1]


@pytest.mark.parametrize("opset", [18, 23])
@pytest.mark.parametrize(
    ("floats", "fill", "is_kept"),
    [("float16", "-65504.0", True), ("float16", "-1.0", False), ("float32", "-65504.0", False)],
)
def test_two_views_that_round_masked_half_scores_stay(floats, fill, is_kept, opset):
    dtype = floats.removesuffix("32")
    body = f"""s = MatMul(q, k); m = Where(kept, 0.0, {fill}); a = Add(s, m); b = Reshape(a, [2,3,3]);
        c = Reshape(b, [1,2,3,3]); d = Add(c, bias); p = Softmax(d); y = MatMul(p, q)"""
    inputs = f"{dtype}[1,2,3,4] q, {dtype}[1,2,4,3] k, bool[3,3] kept, {dtype}[3,3] bias"
    original = model(inputs, body, opset=opset, floats=floats)
    result = check_rule(original, "merge_reshapes", not is_kept, feeds={"kept": np.zeros((3, 3), bool)})
    assert operators(result)["Reshape"] == 2 * is_kept
