import numpy as np
import onnx
import pytest
from narrowed import narrowed, normal, with_weight
from shorthand import model

import rewriter
from rewriter.files import read, write
from rewriter.precision import rounding, storing
from rewriter.testing import parse

LIMITS = {"int8": 0.03, "int4": 0.15}
each_precision = pytest.mark.parametrize("precision", LIMITS)
each_target = pytest.mark.parametrize("target", ["portable", "onnxruntime"])
TIED = """table = Identity(W[300,128]); e = Gather(table, ids); n = LayerNormalization(e, W[128])
    head = Transpose(table); y = MatMul(n, head)"""


@each_target
@each_precision
def test_products_at_several_sizes(precision, target):
    body = """n = LayerNormalization(x, W[128], W[128]); h = MatMul(n, W[128,70]); b = Add(h, W[70])
        a = Relu(b); y = MatMul(a, W[70,33])"""
    result = narrowed(model("float[B,S,128] x", body), precision, target=target)
    kernel = {"int8": "DynamicQuantizeMatMul", "int4": "MatMulNBits"}[precision]
    assert result.ops["DequantizeLinear" if target == "portable" else kernel] == 2
    assert result.model.ByteSize() < 0.45 * result.original.ByteSize()
    for sizes in [(2, 5), (1, 1), (0, 3), (3, 0)]:
        assert result.error(x=normal(*sizes, 128)) < LIMITS[precision]


@each_target
@pytest.mark.parametrize(
    ("shape", "body"),
    [
        ((5, 64), "y = Gemm<transB = 1>(x, W[40,64], W[40])"),
        ((64, 5), "y = Gemm<transA = 1, alpha = 0.5, beta = 3.0>(x, W[64,40], W[5,1])"),
        ((64,), "y = MatMul(x, W[64,40])"),
    ],
)
def test_each_form_of_product(shape, body, target):
    result = narrowed(model(f"float{list(shape)} x", body), "int8", target=target, only=[])
    assert result.stored("i1") == 64 * 40
    assert result.error(x=normal(*shape)) < LIMITS["int8"]


@each_precision
def test_a_float16_model_keeps_its_interface(precision):
    source = model("float16[N,64] x", "y = MatMul(x, W[64,64])", floats="float16")
    result = narrowed(source, precision, target="onnxruntime")
    assert result.stored("f2") == 0
    assert result.error(x=normal(3, 64).astype("f2")) < LIMITS[precision]


@each_precision
@pytest.mark.parametrize("ids", [[[3, -1], [0, 299]], 7])
def test_only_the_rows_that_are_looked_up_are_dequantized(precision, ids):
    inputs = "int64[B,S] ids" if np.ndim(ids) else "int64 ids"
    result = narrowed(model(inputs, "y = Gather(W[300,64], ids)"), precision)
    assert "DequantizeLinear" not in result.ops
    assert result.model.ByteSize() < 0.3 * result.original.ByteSize()
    assert result.error(ids=np.array(ids)) < LIMITS[precision]


@each_target
@each_precision
@pytest.mark.parametrize("is_copied", [False, True])
def test_a_tied_table_is_stored_once(precision, target, is_copied):
    source = model("int64[B,S] ids", TIED, "e, y")
    if is_copied:
        table = onnx.numpy_helper.to_array(source.graph.initializer[0])
        source.graph.initializer.append(onnx.numpy_helper.from_array(table.T, "head"))
        del source.graph.node[3]
    result = narrowed(source, precision, target=target)
    assert result.stored("i1") == 300 * 128 > result.stored("f4")
    assert "DequantizeLinear" not in result.ops
    assert result.error(ids=np.array([[1, 2, 299]])) < 0.03


@each_target
@each_precision
def test_branches_share_their_weights(precision, target):
    source = parse("""g (float[N,90] x, bool first) => (float[N,64] y) { y = If(first) <
        then_branch = t () => (float[N,64] a) { a = MatMul(x, w) },
        else_branch = e () => (float[N,64] c) { b = Neg(x)  r = Relu(b)  c = MatMul(r, w) }> }""")
    for branch in source.graph.node[0].attribute:
        branch.g.initializer.append(onnx.numpy_helper.from_array(normal(90, 64), "w"))
    result = narrowed(source, precision, target=target)
    assert result.model.ByteSize() < 0.2 * source.ByteSize()
    assert all(result.error(x=normal(2, 90), first=np.array(b)) < LIMITS[precision] for b in (True, False))


@each_precision
def test_two_products_share_a_weight(precision):
    body = "w = Identity(W[64,64]); h = MatMul(x, w); r = Relu(h); y = MatMul(r, w)"
    result = narrowed(model("float[N,64] x", body), precision)
    assert result.model.ByteSize() < 0.35 * result.original.ByteSize()
    assert result.error(x=normal(2, 64)) < LIMITS[precision]


@pytest.mark.parametrize(("columns", "is_int8"), [(32, True), (64, False)])
def test_the_smallest_layers_of_an_int4_model_are_int8(columns, is_int8):
    result = narrowed(
        model("float[N,64] x", f"y = MatMul(x, W[64,640]); z = MatMul(x, W[64,{columns}])", "y, z"), "int4"
    )
    assert result.stored("i1") == is_int8 * 64 * columns
    assert ("so it is int8" in result.reasons) == is_int8


def test_one_huge_row_leaves_the_others_their_digits():
    result = narrowed(model("float[N,64] x", "y = MatMul(x, W[64,64])"), "int8", target="onnxruntime")
    x = normal(4, 64) * np.float32([[1e4], [1], [0], [1e-3]])
    runner = rewriter.running.runtime.Runner
    expected, actual = (runner(each).run({"x": x})["y"] for each in (result.original, result.model))
    assert (np.linalg.norm(actual - expected, axis=1) <= 0.03 * np.linalg.norm(expected, axis=1)).all()


def test_outlying_channels_behind_a_norm():
    gain = np.ones(128, "f4")
    gain[[3, 77]] = 60
    source = model("float[N,128] x", "n = LayerNormalization(x, W[128]); y = MatMul(n, W[128,128])")
    source = with_weight(with_weight(source, "c0", gain), "c1", normal(128, 128) / gain[:, None])
    assert narrowed(source, "int8", target="onnxruntime").error(x=normal(64, 128, seed=2)) < 0.02


def test_a_norm_that_others_read_keeps_its_gain():
    body = "n = LayerNormalization(x, W[128]); h = MatMul(n, W[128,128]); y = Add(h, n)"
    result = narrowed(model("float[N,128] x", body, "y, n"), "int8", target="onnxruntime")
    assert result.error(x=normal(4, 128)) < 0.02


@pytest.mark.parametrize(
    ("body", "change", "why"),
    [
        ("y = MatMul(x, W[64,64])", lambda w: w[0].fill(np.inf), "infinity"),
        ("y = MatMul(x, W[64,64])", lambda w: w[::32].fill(1e4), "drown"),
        ("w = Identity(W[64,64]); h = MatMul(x, w); y = Add(h, w)", None, "also read"),
        ("w = Identity(W[64,64]); h = MatMul(x, w); y = Gemm<transB = 1>(h, w)", None, "also read"),
        ("h = Reshape(x, [8,512]); y = MatMul(h, W[512,4])", None, "narrow"),
        ("h = Reshape(x, [1,64,8,8]); y = Conv(h, W[32,64,1,1])", None, "convolution"),
    ],
)
def test_the_report_says_why_a_layer_stays(body, change, why):
    source = model("float[64,64] x", body)
    if change:
        change(weight := normal(64, 64))
        with_weight(source, "c0", weight)
    result = narrowed(source, "int8", only=["drop_identity"])
    assert why in result.reasons
    assert (result.stored("i1"), result.error(x=normal(64, 64))) == (0, 0)


@each_target
@each_precision
def test_a_quantized_model_is_not_quantized_again(precision, target):
    body = TIED + "; a = Relu(y); z = MatMul(a, W[300,64])"
    first = narrowed(model("int64[B,S] ids", body, "z"), precision, target=target)
    again = narrowed(first.model, precision, target=target)
    assert again.error(ids=np.array([[5, 6]])) < 1e-6


@pytest.mark.parametrize(
    ("precision", "target", "opset"),
    [("int4", "portable", 21), ("int8", "portable", 13), ("int4", "own", 11)],
)
def test_the_opset_is_raised_only_if_it_must_be(precision, target, opset):
    target = rewriter.Target("own", domains={"com.microsoft": 1}) if target == "own" else target
    result = narrowed(model("float[N,64] x", "y = MatMul(x, W[64,64])", opset=11), precision, target=target)
    assert result.model.opset_import[0].version == opset
    assert any(f"from 11 to {opset}" in line for line in result.report.limits) == (opset > 11)
    assert result.error(x=normal(2, 64)) < LIMITS[precision]


def test_weights_are_rounded_once_each_and_only_while_saving(tmp_path, monkeypatch):
    onnx.save(
        model("float[N,64] x", "h = MatMul(x, W[64,640]); r = Relu(h); y = MatMul(r, W[640,640])"),
        tmp_path / "a",
    )
    calls, report = [], rewriter.Report()
    monkeypatch.setattr(storing, "chunks", lambda *args: calls.append(report.stage) or rounding.chunks(*args))
    result = rewriter.optimize(read(tmp_path / "a"), precision="int8", report=report)
    assert not calls
    write(result, tmp_path / "b")
    assert calls == ["Quantizing: 1 of 2 weights", ""]


def test_no_pair_of_codes_saturates_sixteen_bits():
    codes = rounding.round_to_int8(normal(64, 500) + 1, is_for_integer_kernel=True).codes.astype(int)
    assert 127 <= np.abs(codes[::2] + codes[1::2]).max() <= np.iinfo(np.int16).max // 255


def test_scales_beat_the_largest_magnitude():
    weight = normal(512, 200)
    codes, scales, zeros = rounding.round_to_int4(weight)
    blocks = weight.reshape(codes.shape)
    ours = (codes.astype("f4") - zeros[:, None]) * scales[:, None]
    step = np.abs(blocks).max(1, keepdims=True) / 7
    assert np.linalg.norm(ours - blocks) < 0.85 * np.linalg.norm(np.rint(blocks / step) * step - blocks)


def test_the_rotation_is_orthogonal_and_spreads_what_channels_have_in_common():
    matrix = rounding.rotation()
    np.testing.assert_allclose(matrix @ matrix.T, np.eye(len(matrix)), atol=1e-6)
    assert np.abs(matrix.sum(0)).max() < 2.5
