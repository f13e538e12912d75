"""A lane is right if picking indices from the operands picks the same ones from the results."""

import numpy as np
import pytest
from batching.items import made_up
from fuzz.runtime import session
from shorthand import model
from tracker.probing import track

from rewriter.lanes import lanes

X, IMAGE = "float[2,3,4] a", "float[2,4,3,3] a"
# The operands, the node, and the first result's axes that are lanes.
CASES = [
    (f"{X}, float[3,1] b", "y = Add(a, b)", [0, 1, 2]),
    (f"{X}, float[4] b", "y = PRelu(a, b)", [0, 1, 2]),
    (X, "y = Transpose<perm=[2,0,1]>(a)", [0, 1, 2]),
    (X, "y = Unsqueeze(a, [1,-1])", [0, 2, 3]),
    (X, "y = ReduceMax<keepdims=0>(a, [1])", [0, 1]),
    (X, "y = ReduceMax(a)", []),
    (X, "y = ArgMax<axis=-1>(a)", [0, 1]),
    (X, "y = Softmax<axis=1>(a)", [0, 2]),
    (X, "y, z = TopK(a, [2])", [0, 1]),
    (X, "y = CumSum(a, -2)", [0, 2]),
    (X, "y = Trilu(a)", [0]),
    (X, "y = Slice(a, [1], [3], [-2])", [0, 2]),
    (X, "y = Pad(a, [0,0,1,0,1,0])", [0]),
    (X, "y = Tile(a, [1,2,1])", [0, 2]),
    (f"{X}, float[2,1,4] b", "y = Concat<axis=1>(a, b)", [0, 2]),
    (f"{X}, float[3,4] b", "y = LayerNormalization<axis=1>(a, b)", [0]),
    (f"{X}, float[5,1,4,2] b", "y = MatMul(a, b)", [0, 1, 2, 3]),
    (f"{X}, float[4] b", "y = MatMul(a, b)", [0, 1]),
    ("float[3] a, float[2,3,4] b", "y = MatMul(a, b)", [0, 1]),
    ("float[3,2] a, float[4,3] b, float[4] c", "y = Gemm<transA=1, transB=1>(a, b, c)", [0, 1]),
    (f"{X}, float[2,5,4] b", 'y = Einsum<equation="...id,...jd->...ji">(a, b)', [0, 1, 2]),
    ("float[3,3] a, float[2] b", 'y = Einsum<equation="ii,j->ij">(a, b)', [1]),
    (f"{X}, int64[5,2] b", "y = Gather<axis=1>(a, b)", [0, 1, 2, 3]),
    (f"{X}, int64[2,5,3] b", "y = GatherElements<axis=1>(a, b)", [0]),
    (f"{X}, int64[2,5,1] b", "y = GatherND<batch_dims=1>(a, b)", [0, 1]),
    ("int64[2,3] a", "y = OneHot<axis=1>(a, 4, W[2])", [0, 2]),
    (IMAGE, "y = Conv(a, W[2,4,2,2])", [0]),
    (f"{IMAGE}, float[2,2,2,2] b", "y = GridSample(a, b)", [0, 1]),
    (f"{X}, float[1,3,2] h", 'y, z = RNN<hidden_size=2>(a, W[1,2,4], W[1,2,2], "", "", h)', [2]),
    (f"{IMAGE}, float[2,1,3,3] m", "y = Attention<is_causal=1>(a, a, a, m)", [0]),
    (f"{IMAGE}, float[2,4,5,3] k, float[3,5] m", "y = Attention(a, k, k, m)", [0, 2]),
    (X, "y = Reshape(a, [2,12])", []),
]


@pytest.mark.parametrize(("inputs", "body", "axes"), CASES)
def test_lanes(inputs, body, axes):
    proto = model(inputs, body, outputs=body.split(" = ")[0], opset=23 if "Attention" in body else 18)
    (node,) = track(proto).model.graph.nodes
    found = lanes(node)
    assert sorted(lane.results[0] for lane in found) == axes
    feed = {info.name: made_up(info, {}, np.random.default_rng(1)) for info in proto.graph.input}
    for info in proto.graph.input:
        info.type.tensor_type.ClearField("shape")
    runner = session(proto)
    for lane in found:
        picked = dict(feed)
        for index, (value, axis) in enumerate(zip(node.inputs, lane.operands)):
            if axis is not None and not (index in lane.broadcast and value.shape[axis] == 1):
                picked[value.name] = feed[value.name].take([1, 0, 1, 1, 0], axis)
        for whole, part, axis in zip(runner.run(None, feed), runner.run(None, picked), lane.results):
            np.testing.assert_allclose(part, whole.take([1, 0, 1, 1, 0], axis), atol=1e-5)
