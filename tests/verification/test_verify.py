import sys

import numpy as np
import onnx
import pytest

import rewriter
from rewriter import OptionError, Value, VerificationError, op, rule, verify
from rewriter.running.runtime import RunError, Staged
from rewriter.testing import parse


def unary(body, shape="batch, width"):
    return parse(f"g (float[{shape}] x) => (float[{shape}] y) {{ {body} }}")


def number(name, value):
    return f"{name} = Constant<value_float={value}>()"


def test_sizes_include_one_and_unequal_ones():
    result = verify(unary("y = Relu(x)"), unary("y = Relu(x)"))
    sizes = [tuple(run.sizes.values()) for run in result.runs]
    assert result and (1, 1) in sizes
    assert any(1 < batch != width > 1 for batch, width in sizes)


def test_a_fault_that_needs_a_batch_is_found():
    flipped = "s = Constant<value_ints=[0]>() y = CumSum(x, s)"
    result = verify(unary("y = Identity(x)"), unary(flipped))
    assert not result and result.status == "different" and "batch=2" in str(result)


def test_masks_have_left_padding():
    header = "g (int64[batch, seq] attention_mask) => (int64[batch, seq] y)"
    running_product = """one = Constant<value_int=1>()  zeros = Sub(one, attention_mask)
        seen = CumSum(zeros, one)  is_clear = Less(seen, one)  y = Cast<to=7>(is_clear)"""
    models = (parse(f"{header} {{ {body} }}") for body in ("y = Identity(attention_mask)", running_product))
    assert verify(*models).status == "different"  # they agree on every mask that is padded on the right


def test_indices_cover_their_table_and_no_more():
    text = """g (int64[batch, seq] ids) => (float[batch, seq] y) <float[5] table = {{1, 2, 3, 4, {}}}>
        {{ narrow = Cast<to=6>(ids)  y = Gather(table, narrow) }}"""
    assert verify(parse(text.format(5)), parse(text.format(5)))
    assert verify(parse(text.format(5)), parse(text.format(6))).status == "different"


def test_related_dims_get_sizes_that_fit():
    model = parse("""g (float[batch, seq] new, float[batch, past] old, float[batch, total] bias)
        => (float[batch, total] y) { all = Concat<axis=1>(old, new)  y = Add(all, bias) }""")
    result = verify(model, model)
    assert len(result.runs) == 3
    assert all(run.sizes["total"] == run.sizes["past"] + run.sizes["seq"] for run in result.runs)


def test_what_the_result_was_made_with_is_heeded():
    model = unary("y = Relu(x)")
    result = verify(model, rewriter.optimize(model, dims={"batch": 4}, assume=["width % 7 == 0"]))
    assert result and all(run.sizes["batch"] == 4 and run.sizes["width"] % 7 == 0 for run in result.runs)


def test_a_dim_that_could_not_be_varied_is_noted():
    model = parse("g (float[n] x) => (float[7, 11] y) <int64[2] s = {7, 11}> { y = Reshape(x, s) }")
    assert verify(model, model).notes == ["Checked at one size only: n=77."]


def test_random_models_draw_the_same_numbers_and_merged_draws_show():
    twice = unary("[a] p = RandomNormalLike(x)  [b] q = RandomNormalLike(x)  y = Add(p, q)")
    assert verify(twice, twice)
    assert verify(twice, unary("[a] p = RandomNormalLike(x)  y = Add(p, p)")).status == "different"


CHAOS = f"{number('big', 1e6)} phase = Mul(h, big)  y = Sin(phase)"
QUANTIZED = f"{number('big', 1e7)} fine = Mul(h, big)  steps = Floor(fine)  y = Cos(steps)"


@pytest.mark.parametrize("tail", [CHAOS, QUANTIZED])
def test_magnified_rounding_is_told_from_a_fault(tail):
    original = unary(f"{number('c', 3.0)} h = Div(x, c) {tail}")
    rounded = unary(f"{number('c', 1 / 3)} h = Mul(x, c) {tail}")
    result = verify(original, rounded)
    assert result and any("from rounding" in run.detail for run in result.runs)
    assert verify(original, rounded, tolerance=1e-4).status == "different"
    faulty = verify(original, unary(f"{number('c', 0.333)} h = Mul(x, c) {tail}"))
    assert faulty.status == "different" and "starts at 'h'" in faulty.reason


def test_a_mask_does_not_hide_a_fault_in_a_step():
    text = """g (float[n, 3] x) => (float[n, 3] y) <float[3] bias = {{0, 0, -1e30}}, float c = {{{}}}>
        {{ {name} = Mul(x, c)  masked = Add({name}, bias)  y = Softmax(masked) }}"""
    assert verify(parse(text.format(1, name="a")), parse(text.format(2, name="b"))).status == "different"


def test_a_step_that_is_all_noise_is_not_a_success():
    original = unary(f"{number('c', 3.0)} {number('k', 3e7)} a = Div(x, c)  b = Mul(a, k)  y = Sin(b)")
    other = unary(f"{number('k', 1e7)} d = Mul(x, k)  y = Sin(d)")
    assert verify(original, other).status == "unchecked"


def test_a_difference_that_no_step_shows_is_not_rounding():
    text = """g (float[n, 2, 3] x) => (float[n, 2, 3] y)
        <float[2] scale = {{1, 1}}, float[2] bias = {{0, 0}}, float[2] mean = {{0, 0}}, float[2] var = {{1, 1}}>
        {{ y, new_mean, new_var = BatchNormalization<training_mode = 1>(x, scale, bias, {}) }}"""
    original = parse(text.format("mean, var"), 15)
    assert verify(original, original)
    result = verify(original, parse(text.format("bias, scale"), 15))
    assert result.status == "different" and "noise in the last place" in result.reason


def test_float16_inside_a_float32_model_rounds_as_float16():
    text = """g (float[n, 64] x) => (float[n, 64] y) <float16 c = {{{}}}>
        {{ narrow = Cast<to=10>(x)  h = {}(narrow, c)  y = Cast<to=1>(h) }}"""
    three, third, wrong = (int(np.float16(c).view(np.uint16)) for c in (3, 1 / 3, 0.35))
    original = parse(text.format(three, "Div"))
    result = verify(original, parse(text.format(third, "Mul")))
    assert result and "from rounding" in result.runs[0].detail
    assert verify(original, parse(text.format(wrong, "Mul"))).status == "different"


def test_rounding_inside_a_branch_is_recognized():
    text = """g (float[n, 64] x) => (float[n, 64] y) <bool yes = {{1}}, float big = {{1e4}}, float c = {{{}}}> {{
        y = If(yes) <then_branch = a () => (t) {{ e = Exp(x)  h = {}(e, c)  p = Mul(h, big)  t = Sin(p) }},
            else_branch = b () => (e) {{ e = Neg(x) }}> }}"""
    original = parse(text.format(3, "Div"))
    assert verify(original, parse(text.format(1 / 3, "Mul")))
    assert verify(original, parse(text.format(0.3333, "Mul"))).status == "different"


def test_axes_of_one_name_are_varied_apart():
    text = "g (float[seq] source, float[seq] target) => (int64[1] y) {{ y = Shape({}) }}"
    result = verify(parse(text.format("source")), parse(text.format("target")))
    assert result.status == "different" and "target[0]=" in result.reason
    assert verify(parse(text.format("source")), parse(text.format("target")), assume=["seq >= 1"])


def test_axes_of_one_name_that_broadcast_stay_equal():
    text = (
        "g (float[seq] a, float[seq] b) => (float[seq] sum, int64[1] y) {{ sum = Add(a, b)  y = Shape({}) }}"
    )
    result = verify(parse(text.format("a")), parse(text.format("b")))
    assert result and not result.notes and all(list(run.sizes) == ["seq"] for run in result.runs)


def test_axes_of_one_name_that_cannot_be_equal():
    model = parse("""g (float[n] new, float[n] old, float[n] bias) => (float[?] y)
        { all = Concat<axis=0>(old, new)  y = Add(all, bias) }""")
    result = verify(model, model)
    assert result and len(result.runs) >= 3


@pytest.mark.parametrize("refuses", [True, False])
def test_a_result_that_only_a_default_session_gets_wrong(monkeypatch, refuses):
    def faulty(self, feeds, optimizing=False, genuine=Staged.run):
        if not optimizing or self.proto.graph.node[0].op_type != "Abs":
            return genuine(self, feeds, optimizing)
        if refuses:
            raise RunError("refused")
        return [{"y": -outputs["y"]} for outputs in genuine(self, feeds)]

    monkeypatch.setattr(Staged, "run", faulty)
    original, other = unary("n = Neg(x)  y = Max(x, n)"), unary("y = Abs(x)")
    result = verify(original, other)
    assert result.status == "different" and "default session" in result.reason
    assert verify(other, other)


CACHED = """<ir_version: 10, opset_import: ["": 18, "com.microsoft": 1]>
    g (float[batch, seq, 32] q, float[batch, 1, past, {head}] keys, float[batch, 1, past, {head}] values, {inputs})
        => (float[batch, seq, 32] y) <int64[1] one = {{1}}, int64 second = {{1}}, int64[1] half = {{16}}> {{
        {body}
        k = Slice(q, half, end, last)
        y, new_keys, new_values = com.microsoft.GroupQueryAttention<num_heads = 2, kv_num_heads = 1>(
            q, k, k, keys, values, positions, total)
    }}"""
FROM_MASK = """count = ReduceSum<keepdims = 0>(attention_mask, one)  less = Sub(count, one)
    positions = Cast<to = 6>(less)
    shape = Shape(attention_mask)  width = Gather(shape, second)  total = Cast<to = 6>(width)"""


@pytest.mark.parametrize(
    ("inputs", "head", "body"),
    [
        ("int32[batch] positions, int32 total", 16, ""),
        ("int64[batch, all] attention_mask", "size", FROM_MASK),
    ],
    ids=["lengths", "mask"],
)
def test_inputs_that_group_query_attention_takes(inputs, head, body):
    constants = "end = Constant<value_ints = [32]>()  last = Constant<value_ints = [2]>()"
    model = parse(CACHED.format(inputs=inputs, head=head, body=f"{constants} {body}"))
    result = verify(model, model)
    kinds = {(run.sizes["batch"] > 1, run.sizes["seq"] > 1, run.sizes["past"] > 0) for run in result.runs}
    assert result and kinds >= {(True, False, True), (True, True, False), (False, True, True)}


def test_the_inputs_to_supply_are_named():
    model = parse("""g (float[n] x, int64[1] rate, int64[1] other) => (float[n] y, int64[1] z)
        <float[1] table = {1}, int64[1] wanted = {16000}>
        { i = Sub(rate, wanted)  [look] gain = Gather(table, i)  y = Mul(x, gain)  z = Neg(other) }""")
    assert "Supply 'rate':" in verify(model, model).reason
    assert verify(model, model, feeds={"rate": [16000]})


def test_a_model_that_does_not_run_is_unchecked():
    unknown = parse("""<ir_version: 8, opset_import: ["": 18, "acme": 1]>
        g (float[batch, width] x) => (float[batch, width] y) { y = acme.Op(x) }""")
    for result in (verify(unknown, unknown), verify(unary("y = Relu(x)"), unknown)):
        assert not result and result.status == "unchecked" and "acme" in result.reason


def test_outputs_that_are_all_nan_prove_nothing():
    model = unary("z = Sub(x, x)  y = Div(z, z)")
    assert "all NaN" in verify(model, model).reason


def test_an_endless_loop_is_stopped(monkeypatch):
    monkeypatch.setattr("rewriter.running.runtime.MAX_SECONDS", 0.05)
    model = unary("""yes = Constant<value = bool {1}>()
        y = Loop("", yes, x) <body = b (int64 i, bool c, float[?, ?] v) => (bool d, float[?, ?] w)
            { d = Identity(c)  w = Neg(v) }>""")
    assert "was stopped" in verify(model, model).reason


def test_dims_whose_products_must_agree():
    model = parse("g (float[?, ?] x, float[?, ?] z) => (float[?, ?] y) { s = Shape(z)  y = Reshape(x, s) }")
    assert verify(model, model)


def test_a_missing_runtime_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    result = verify(unary("y = Relu(x)"), unary("y = Relu(x)"))
    assert result.status == "unchecked" and "pip install" in result.reason


def test_another_interface_is_a_difference():
    other = parse("g (float[batch, width] x) => (float[batch, width] z) { z = Relu(x) }")
    assert verify(unary("y = Relu(x)"), other).reason == "only one has the output 'y'."


def test_sequences_and_maps_are_compared():
    text = """<ir_version: 8, opset_import: ["": 18, "ai.onnx.ml": 1]>
        g (float[n, 2] x) => (seq(map(int64, float)) y)
        {{ p = {}(x)  y = ai.onnx.ml.ZipMap<classlabels_int64s=[3, 4]>(p) }}"""
    assert verify(parse(text.format("Erf")), parse(text.format("Erf")))
    assert verify(parse(text.format("Erf")), parse(text.format("Tanh"))).status == "different"


def test_files_and_the_users_inputs(tmp_path):
    paths = [tmp_path / "a.onnx", tmp_path / "b.onnx"]
    for path, body in zip(paths, ["y = Abs(x)", "y = Relu(x)"]):
        onnx.save(unary(body), path)
    np.savez(tmp_path / "positive.npz", x=np.ones((2, 9)))
    result = verify(*paths, feeds=tmp_path / "positive.npz")
    assert result and [run.sizes for run in result.runs] == [{"batch": 2, "width": 9}]
    assert not verify(*paths, feeds=[{"x": [[1]]}, {"x": [[-1]]}])


@pytest.mark.parametrize(
    ("feeds", "message"),
    [
        ({"id": [1]}, "Did you mean 'ids'"),
        ({"ids": [[1]]}, r"has the shape \['n'\], but is fed \[1, 1\]"),
        ({"ids": [[1], [1, 2]]}, "rows of unequal lengths"),
        ({"ids": [1.5]}, "is int32, which cannot hold the float64"),
        ({"ids": [2**40]}, "is int32, which cannot hold the int64"),
        ("absent.npz", "Cannot read absent.npz"),
        (__file__, "not an .npz file"),
    ],
)
def test_wrong_feeds_are_named(feeds, message):
    model = parse("g (int32[n] ids) => (int32[n] y) { y = Neg(ids) }")
    with pytest.raises(OptionError, match=message):
        verify(model, model, feeds=feeds)


@rule("Softsign(x)")
def careless(x: Value) -> Value:
    return op.Tanh(x)


def test_bisection_names_the_rule_and_the_node():
    model = unary("""a = Identity(x)  b = Erf(a)  c = Identity(b)  [culprit] d = Softsign(c)
        e = Identity(d)  f = Softsign(e)  y = Cast<to=1>(f)""")
    with pytest.raises(VerificationError) as caught:
        rewriter.optimize_and_verify(model, rules=iter([careless]))
    assert caught.value.verification.wrong_rewrite == ("careless", "Softsign node 'culprit'")


def test_a_cut_and_fixed_model_is_verified_against_the_same_cut():
    model = unary("a = Erf(x)  b = Identity(a)  c = Relu(b)  y = Neg(c)")
    result, verification = rewriter.optimize_and_verify(
        model, inputs=["a"], outputs=["c"], input_shapes={"a": [2, -1]}
    )
    assert verification and [node.op_type for node in result.graph.node] == ["Relu"]
