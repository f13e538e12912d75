import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import helper

import rewriter
from rewriter.errors import OptionError
from rewriter.interop import from_bundle, to_bundle
from rewriter.opsets import convert_opset, newest_runnable_opset

X = "(float[2, 4, 4, 6] x) => (float[a, b, c, d] y)"
HALF = X.replace("float", "float16")


def parse(opset, text, ir_version=8):
    header = f'<ir_version: {ir_version}, opset_import: ["": {opset}, "local": 1, "com.microsoft": 1]>'
    return onnx.parser.parse_model(f"{header} main {text}")


def convert(model, opset):
    before = model.SerializeToString()
    result = from_bundle(convert_opset(to_bundle(model), opset), model)
    assert model.SerializeToString() == before
    assert result.opset_import[0].version == opset
    return result


def run(model):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 4
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    x = model.graph.input[0].type.tensor_type
    values = np.random.default_rng(0).standard_normal([dim.dim_value for dim in x.shape.dim])
    return session.run(None, {"x": values.astype(helper.tensor_dtype_to_np_dtype(x.elem_type))})[0]


def function(opset, text):
    return f'<domain: "local", opset_import: ["": {opset}]> {text}'


CASES = {
    "softmax over several axes": (11, f"{X} {{ y = Softmax(x) }}"),
    "softmax of nothing": (11, "(float[2, 3, 0] x) => (float[2, 3, 0] y) { y = LogSoftmax<axis = 1>(x) }"),
    "hardmax": (9, f"{X} {{ y = Hardmax<axis = 2>(x) }}"),
    "stale rank": (11, f"{X} <float[2, 4] r> {{ r = Relu(x)  y = Softmax<axis = 1>(r) }}"),
    "upsample 7": (7, f"{X} {{ y = Upsample<scales = [1.0, 1.0, 1.5, 2.0]>(x) }}"),
    "upsample 9": (9, f'{X} <float[4] s = {{1, 1, 2, 2.5}}> {{ y = Upsample<mode = "linear">(x, s) }}'),
    "resize up": (10, f"{X} <float[4] s = {{1, 1, 1.5, 3}}> {{ y = Resize(x, s) }}"),
    "resize down": (10, f"{X} <float[4] s = {{1, 1, 0.75, 0.6}}> {{ y = Resize(x, s) }}"),
    "resize both ways": (10, f"{X} <float[4] s = {{1, 1, 1.5, 0.6}}> {{ y = Resize(x, s) }}"),
    "resize linear": (10, f'{X} <float[4] s = {{1, 1, 1.5, 0.6}}> {{ y = Resize<mode = "linear">(x, s) }}'),
    "resize to sizes": (
        11,
        f"{X} <float[0] e = {{}}, int64[4] s = {{2, 4, 7, 3}}> {{ y = Resize(x, e, e, s) }}",
    ),
    **{
        f"resize by tf_half_pixel_for_nn with {rounding}": (
            11,
            f"""{X} <float[0] e = {{}}, float[4] s = {{1, 1, 2.5, 0.5}}> {{ y = Resize<nearest_mode = "{rounding}",
                coordinate_transformation_mode = "tf_half_pixel_for_nn">(x, e, s) }}""",
        )
        for rounding in ("floor", "round_prefer_floor")
    },
    "image scaler": (8, f"{X} {{ y = ImageScaler<scale = 0.5, bias = [0.1, 0.2, 0.3, 0.4]>(x) }}"),
    "other experiments": (
        9,
        f"""{X} <int64[1] i = {{1}}, int64[1] j = {{3}}> {{ p = Affine<alpha = 2.0, beta = 0.5>(x)
            q = ScaledTanh<alpha = 3.0, beta = 0.2>(p)  r = ParametricSoftplus<alpha = 0.5, beta = 2.0>(q)
            s = Scale<scale = 3.0>(r)  y = DynamicSlice(s, i, j, i) }}""",
    ),
    "clip in half": (9, f"{HALF} {{ y = Clip<max = 0.5>(x) }}"),
    "pad in half": (9, f"{HALF} {{ y = Pad<pads = [0, 0, 1, 0, 0, 0, 0, 2], value = 1.5>(x) }}"),
    "pad by reflection": (9, f'{X} {{ y = Pad<pads = [0, 0, 1, 0, 0, 0, 0, 2], mode = "reflect">(x) }}'),
    "even split": (11, f"{X} {{ y, z = Split<axis = 1>(x) }}"),
    "split by sizes": (11, f"{X} {{ y, z = Split<axis = 1, split = [1, 3]>(x) }}"),
    "split with omitted sizes": (13, f'{X} {{ y, z = Split<axis = 1>(x, "") }}'),
    "reductions": (11, f"{X} {{ s = ReduceSum<axes = [1]>(x)  m = ReduceMean(x)  y = Add(s, m) }}"),
    "slice and top": (
        9,
        f"{X} {{ s = Slice<starts = [1], ends = [3], axes = [2]>(x)  y, i = TopK<k = 2>(s) }}",
    ),
    "scatter": (
        9,
        f"{X} <int64[1, 1, 1, 1] i = {{2}}, float[1, 1, 1, 1] u = {{9}}>{{ y = Scatter<axis = 3>(x, i, u) }}",
    ),
    "dft": (17, "(float[2, 4, 6, 1] x) => (float[a, b, c, d] y) { y = DFT(x) }"),
    "grid sample": (
        16,
        '(float[1, 3, 3, 2] x) => (float[a, b, c, d] y) { y = GridSample<mode = "bicubic">(x, x) }',
    ),
    "unused dropout mask": (7, f"{X} {{ y, mask = Dropout(x) }}"),
    "contrib operator": (11, f"{X} {{ g = com.microsoft.Gelu(x)  y = Softmax<axis = 2>(g) }}"),
    "onnxruntime's own in the default domain": (
        14,
        f"{X} <float[6] s = {{1, 2, 3, 4, 5, 6}}> {{ y = SimplifiedLayerNormalization(x, s) }}",
    ),
    "branches": (
        11,
        f"""{X} <bool c = {{1}}> {{ m = ReduceMax<axes = [0]>(x)  y = If(c) <
            then_branch = t () => (float[a, b, c, d] r) {{ r = ReduceSum<axes = [1]>(m) }},
            else_branch = e () => (float[a, b, c, d] r) {{ r = Softmax(x) }}> }}""",
    ),
    "function": (
        10,
        f"{X} {{ y = local.F(x) }}" + function(10, "F (p) => (q) { c = Clip<min = 0.0>(p)  q = Softmax(c) }"),
    ),
    "function with the caller's axes": (
        13,
        f"{X} {{ m = local.F<over = [1]>(x)  y = local.F<over = [2]>(m) }}"
        + function(13, "F <over> (p) => (q) { q = ReduceMean<axes: ints = @over>(p) }"),
    ),
    "function with default axes": (
        13,
        f"{X} {{ y = local.F(x) }}"
        + function(13, "F <over: ints = [2]> (p) => (q) { q = ReduceMean<axes: ints = @over>(p) }"),
    ),
}


@pytest.mark.parametrize(("opset", "text"), CASES.values(), ids=CASES)
def test_results_stay(opset, text):
    model = parse(opset, text)
    actual, expected = run(convert(model, 23)), run(model)
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
    np.testing.assert_allclose(actual, expected, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("opset", [11, 12, 13, 17, 18])
@pytest.mark.parametrize("name", ["resize both ways", "pad in half", "hardmax", "slice and top"])
def test_results_stay_at_opsets_on_the_way(name, opset):
    model = parse(*CASES[name])
    np.testing.assert_array_equal(run(convert(model, opset)), run(model), strict=True)


def test_group_normalization_gets_a_scale_for_each_channel():
    model = parse(
        18,
        f"{X} <float[2] s = {{2, 3}}, float[2] b = {{5, 7}}>"
        "{ y = GroupNormalization<num_groups = 2>(x, s, b) }",
    )
    groups = run(convert(model, 23)).reshape(2, 2, -1)
    np.testing.assert_allclose(groups.mean(-1), [[5, 7]] * 2, rtol=1e-4)
    np.testing.assert_allclose(groups.std(-1), [[2, 3]] * 2, rtol=1e-4)


def test_softmax_on_the_last_axis_of_a_computed_shape_stays_one_node():
    model = parse(11, f"{X} {{ s = Shape(x)  r = Reshape(x, s)  y = Softmax<axis = 3>(r) }}")
    assert [node.op_type for node in convert(model, 23).graph.node] == ["Shape", "Reshape", "Softmax"]


def test_nothing_else_changes_and_no_weight_is_copied(model):
    model.graph.node[0].metadata_props.add(key="trace", value="line 1")
    model.graph.value_info.append(helper.make_tensor_value_info("a", onnx.TensorProto.FLOAT, ["stale"]))
    model.graph.sparse_initializer.add(dims=[3]).values.name = "sparse"
    bundle = convert_opset(to_bundle(model), 23)
    assert bundle.proto.ByteSize() < 1024
    assert any(tensor.proto is model.graph.initializer[1] for tensor in bundle.held.values())
    result = from_bundle(bundle, model)
    model.ir_version = 11
    model.opset_import[0].version = model.functions[0].opset_import[0].version = 23
    assert result == model


def test_a_respelled_node_keeps_its_name_and_metadata():
    model = parse(11, f"{X} {{ y_0 = Relu(x)  [total] y = ReduceSum<axes = [1]>(y_0) }}")
    model.graph.node[1].metadata_props.add(key="trace", value="line 1")
    result = convert(model, 23)
    onnx.checker.check_model(result, full_check=True)
    assert (result.graph.node[-1].name, result.graph.node[-1].metadata_props[0].value) == ("total", "line 1")


def test_initializers_of_ir_3_stay_constants():
    model = parse(8, "(float[2] x, float[2] w = {1, 2}) => (float[2] y) { y = Add(x, w) }", ir_version=3)
    result = convert(model, 23)
    assert [value.name for value in result.graph.input] == ["x"]
    assert [tensor.name for tensor in result.graph.initializer] == ["w"]


@pytest.mark.parametrize(
    ("old", "new", "body", "message"),
    [
        (11, 23, "d, mask = Dropout(x)  y = Where(mask, d, x)", "mask is used"),
        (9, 23, "y = Pad(x)", "not valid at opset 9"),
    ],
)
def test_refusals(old, new, body, message):
    with pytest.raises(OptionError, match=message):
        convert(parse(old, f"{X} {{ {body} }}"), new)


def test_a_default_behind_an_omitted_attribute_is_refused():
    outer = function(13, "Outer <over> (p) => (q) { q = local.Inner<over: ints = @over>(p) }")
    inner = function(13, "Inner <over: ints = [2]> (p) => (q) { q = ReduceMean<axes: ints = @over>(p) }")
    model = parse(13, f"{X} {{ y = local.Outer(x) }} {outer} {inner}")
    model.functions[0].opset_import.add(domain="local", version=1)
    with pytest.raises(OptionError, match="function 'Inner'"):
        convert(model, 23)


def test_no_conversion_past_the_last_kernel():
    model = parse(15, f"{X} {{ y = RandomNormalLike(x) }}")
    assert newest_runnable_opset(to_bundle(model)) == (21, "RandomNormalLike")
    result = convert(model, 21)
    assert run(result).shape == (2, 4, 4, 6)
    result.opset_import[0].version = 22
    with pytest.raises(Exception, match="NOT_IMPLEMENTED"):  # once this runs, the limit can go
        run(result)


PAIR = "q = QuantizeLinear(x, s, z)  d = DequantizeLinear(q, s, z)  y = Transpose(d)"
TF_RESIZE = (
    'y = Resize<coordinate_transformation_mode = "tf_half_pixel_for_nn", nearest_mode = "ceil">(x, e, s)'
)


@pytest.mark.parametrize(
    ("opset", "text", "limit"),
    [
        (13, "{ y = Relu(x) }", 28),
        (13, f"<float s = {{0.05}}, int8 z = {{0}}> {{ {PAIR} }}", 20),
        (13, f"<float s = {{0.05}}, uint8 z = {{9}}> {{ {PAIR} }}", 27),
        (13, "<float s = {0.5}, int8[1] w = {3}> { d = DequantizeLinear(w, s)  y = Add(x, d) }", 27),
        (11, f"<float[0] e = {{}}, float[4] s = {{1, 1, 2, 2}}> {{ {TF_RESIZE} }}", 12),
        (8, "{ y = Crop<border = [1, 1, 1, 1]>(x) }", 9),
        (8, "{ y = MeanVarianceNormalization<across_channels = 1>(x) }", 8),
    ],
)
def test_the_newest_opset_stops_where_a_default_session_does(opset, text, limit):
    if limit >= onnx.defs.onnx_opset_version():
        pytest.skip("the installed onnx has no newer opset")
    model = parse(opset, f"{X} {text}")
    with pytest.warns(UserWarning, match=f"at opset {limit},"):
        result = rewriter.optimize(model, opset=onnx.defs.onnx_opset_version())
    onnxruntime.InferenceSession(result.SerializeToString())
    np.testing.assert_allclose(run(result), run(model), rtol=1e-5)


def test_a_default_session_refuses_int8_pairs_from_opset_21():
    model = parse(21, f"{X} <float s = {{0.05}}, int8 z = {{0}}> {{ {PAIR} }}", ir_version=10)
    with pytest.raises(Exception, match="output_dtype"):  # once this loads, the limit can go
        onnxruntime.InferenceSession(model.SerializeToString())


@pytest.mark.parametrize(
    ("dtype", "op", "limit"),
    [("double", "LeakyRelu", 18), ("double", "HardSwish", 18), ("int64", "Relu", 18), ("double", "Relu", 23)],
)
@pytest.mark.filterwarnings("ignore:The result is at opset 18")
def test_a_type_that_runs_through_a_function_body_keeps_its_opset(dtype, op, limit):
    model = parse(18, f"({dtype}[2] x) => ({dtype}[2] y) {{ n = Neg(x)  y = {op}(n) }}")
    result = rewriter.optimize(model, opset=23)
    assert result.opset_import[0].version == limit
    assert rewriter.verify(model, result).status == "equal"


def test_an_omitted_bound_of_a_half_precision_clip_stays_infinite():
    model = parse(10, "(float16[2] x) => (float16[2] y) { y = Clip<max = 0.5>(x) }")
    feed = {"x": np.array([-np.inf, np.inf], "f2")}
    session = onnxruntime.InferenceSession(convert(model, 13).SerializeToString())
    assert session.run(None, feed)[0].tolist() == [-np.inf, 0.5]
