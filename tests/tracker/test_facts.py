"""What the tracker has to find out. That it is right is tested against onnxruntime."""

import numpy as np
import onnx
import pytest
from tracker.probing import check_run, exposed, facts_of, parse, run, session, track
from tracker.recipes import ones, scalar

from rewriter import InvalidModelError
from rewriter.tracker.overview import overview_of

CONSTANTS = """int64[1] zero = {0}, int64[1] one = {1}, int64[1] last = {-1}, int64[2] twice = {0, 0},
    int64[1] end = {9223372036854775807}, int64 first = {0}, int64 step = {1},
    float half = {0.5}, float[2] scales = {1, 1.5}"""


def model(body, inputs="float[a, b] x, float[c] z, int64[1] i", opset=21):
    return parse(inputs, body, opset, CONSTANTS)


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("s = Shape(x) y = ReduceProd<keepdims = 0>(s)", "int64[] = {a*b}"),
        ("y = Slice(x, one, end, last)", "float[a, b - Min(1, b)]"),
        ("y = Slice(x, zero, last, last)", "float[a, b - Min(1, b)]"),
        (
            "s = Shape<end = 1>(x) d = Add(s, s) t = Concat<axis = 0>(d, last) y = Reshape(x, t)",
            "float[2*a, floor((a*b)/(2*a))]",
        ),
        ("s = Shape(z) y = Slice(x, zero, s)", "float[Min(a, c), b]"),
        ("s = Size(z) r = Range(first, s, step) y = Less(r, first)", "bool[c] in 0..0"),
        ('y = Resize(x, "", scales)', "float[a, b + floor(b/2)]"),
        ("w = MatMul(x, z) y = Shape(z)", "int64[1] = {b}"),
        ("m = IsNaN(z) w = Where(m, half, half) y = IsNaN(w)", "bool[c] in 0..0"),
        (
            "s = Shape(z) f = Cast<to = 11>(s) k = CastLike(half, f) g = Mul(f, k) y = Cast<to = 7>(g)",
            "int64[1] = {floor(c/2)}",
        ),
        ("s = Shape(z) f = Cast<to = 1>(s) y = Cast<to = 7>(f)", "int64[1] in 0..1.15292e+18"),
        ('y = Einsum<equation = "ab,c->cba">(x, z)', "float[c, b, a]"),
        ("s = SequenceConstruct(x, z) y = SequenceAt(s, step)", "float[c]"),
        ("y = Unsqueeze(x, i)", "float[_1, _2, _3]"),
    ],
)
def test_facts(body, expected):
    assert str(facts_of(model(body))) == expected


@pytest.mark.parametrize(
    "body", ["Unsqueeze(x, twice)", "Squeeze(z, one)", "Slice(x, zero, one, zero, zero)"]
)
def test_a_node_that_cannot_run_is_named(body):
    with pytest.raises(InvalidModelError, match="node 'y' cannot run"):
        track(model(f"y = {body}"))


def test_a_dim_keeps_its_meaning_when_a_later_pass_knows_more():
    # The first pass gives the Resize two new dims, and the second only one.
    body = """s = Constant<value = float[2] {0.3, 0.3}>() y = Resize(x, "", s)
        k = Constant<value_floats = [1.0, 2.0, 3.0, 4.0]>() v = MatMul(k, x) u = MatMul(one_row, y)"""
    proto = model(ones("one_row", 1) + body, "float[a, b] x")
    feed = {"x": np.ones((4, 20), np.float32)}
    tracker = track(proto)
    check_run(tracker, feed, run(session(exposed(proto)), feed))
    assert tracker.model.graph.names["y"].shape[0] == 1


def test_inference_goes_on_behind_an_unknown_operator():
    proto = model("w = acme.Mystery(x) y = Transpose(w)")
    proto.graph.value_info.append(onnx.helper.make_tensor_value_info("w", onnx.TensorProto.INT32, [7, "a"]))
    assert str(facts_of(proto)) == "int32[_2, _1]"


def test_a_malformed_operator_of_onnxruntime_is_just_unknown():
    assert facts_of(model("y = com.microsoft.GroupQueryAttention(x)")).shape is None


def test_the_overview_says_where_knowledge_was_lost():
    overview = overview_of(track(model("n = NonZero(z) m = Neg(n) y = Tile(z, i)")))
    assert [(row.name, row.shape) for row in overview.rows if not row.is_resolved][:2] == [
        ("n", (1, "_1")),
        ("m", (1, "_1")),
    ]
    assert [(loss.op, loss.reason, loss.new_dims) for loss in overview.losses] == [
        ("NonZero", "the size depends on the data", ("0 <= _1 <= c",)),
        ("Tile", "the numbers in 'i' are known only at run time", ("0 <= _2",)),
    ]


def cast(name, source, code):
    return f"{name} = Cast<to = {code}>({source})\n"


HIDDEN = "float[b, s, 16] x"
CACHE = f"{HIDDEN}, float[b, 2, p, 8] past"
QUANTIZED = scalar("scale", 0.1, "float") + scalar("point", 0, "uint8") + cast("q", "x", 2)
LENGTHS = """n = Shape<start = 1, end = 2>(x) m = Shape<start = 2, end = 3>(past) t = Add(n, m)
    all = Cast<to = 6>(t) l = Sub(t, one) k = Cast<to = 6>(l)"""


QUANTIZED_X = "q, scale, point"
ONNXRUNTIME_NODES = [  # the inputs, the nodes that make the other operands, and the node itself
    (CACHE, "", 'y, k, v = MultiHeadAttention<num_heads = 2>(x, x, x, "", "", "", past, past)'),
    (
        CACHE,
        LENGTHS,
        "y, u, v = GroupQueryAttention<num_heads = 2, kv_num_heads = 2>(x, x, x, past, past, k, all)",
    ),
    (
        f"{HIDDEN}, float[2, b, 2, p, 4] past",
        ones("w", 16, 24) + ones("c", 24),
        'y, present = Attention<num_heads = 2>(x, w, c, "", past)',
    ),
    (
        HIDDEN,
        ones("w", 4, 1, 8) + cast("q", "w", 2) + ones("c", 4),
        "y = MatMulNBits<K = 16, N = 4, bits = 4, block_size = 16>(x, q, c)",
    ),
    (
        "int32[b, s] i",
        ones("w", 9, 4) + ones("g", 4),
        'y, mask = EmbedLayerNormalization(i, "", w, w, "", g, g)',
    ),
    (
        "int64[b, s] i",
        ones("w", 9, 16) + cast("q", "w", 2) + ones("c", 9, 2),
        "y = GatherBlockQuantized<block_size = 16>(q, i, c)",
    ),
    (HIDDEN, ones("c", 9, 4), "y = RotaryEmbedding<num_heads = 2>(x, zero, c, c)"),
    (HIDDEN, QUANTIZED, f"y = QLinearAdd({QUANTIZED_X}, {QUANTIZED_X}, scale, point)"),
    (HIDDEN, QUANTIZED, f"y = QLinearConcat<axis = 1>(scale, point, {QUANTIZED_X}, {QUANTIZED_X})"),
    (HIDDEN, QUANTIZED, f"y = QLinearGlobalAveragePool<channels_last = 1>({QUANTIZED_X}, scale, point)"),
    (HIDDEN, QUANTIZED + ones("w", 16, 3) + cast("v", "w", 2), "y = DynamicQuantizeMatMul(x, v, scale)"),
]


@pytest.mark.parametrize(("inputs", "before", "node"), ONNXRUNTIME_NODES)
def test_the_operators_of_onnxruntime_resolve(inputs, before, node):
    body = f"{before} {node.replace(' = ', ' = com.microsoft.', 1)}"
    proto, sizes, feed = model(body, inputs), {"b": 1, "s": 3, "p": 5}, {}
    for info in proto.graph.input:
        tensor = info.type.tensor_type
        shape = [sizes.get(dim.dim_param, dim.dim_value) for dim in tensor.shape.dim]
        feed[info.name] = np.ones(shape, onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type))
    tracker = track(proto)
    check_run(tracker, feed, run(session(exposed(proto)), feed))
    assert all(row.is_resolved for row in overview_of(tracker).rows)


def test_a_dim_that_grows_too_long_gets_a_new_name():
    step = "s{0} = Shape(v{0}) t{0} = Add(s{0}, n) v{1} = Tile(v{0}, t{0})\n"
    body = "".join(step.format(index, index + 1) for index in range(8))
    facts = facts_of(model(f"n = Shape(z) v0 = Identity(x) {body} y = Identity(v8)"))
    assert (facts.dtype, facts.rank) == (onnx.TensorProto.FLOAT, 2)
