import numpy as np
import onnxruntime
import pytest
from shorthand import model

from rewriter import Report, optimize
from rewriter.testing import check_rule, operators

SIZES = [1, 3, (2, 3, 4), (3, 1, 2)]  # onnxruntime's Attention refuses empty tensors
QKV = "float[B,4,S,8] q, float[B,4,T,8] k, float[B,4,T,8] v, bool[B,1,S,T] keep"
GROUPED = QKV.replace("4,T", "2,T")
PRODUCT = "kt = Transpose<perm=[0,1,3,2]>(k); s = MatMul(q, kt);"
WEIGH = "p = Softmax(m); y = MatMul(p, v)"
GUARDED = "p = Softmax(m); n = IsNaN(p); g = Where(n, 0.0, p); y = MatMul(g, v)"
LOWEST = "-3.4028235e38"


def masked(fill):
    return f"a = Where(keep, 0.0, {fill}); m = Add(s, a);"


def repeated(name, axis=2):
    counts = "[1,1,2,1,1]" if axis == 2 else "[1,2,1,1,1]"
    return f"""u{name} = Unsqueeze({name}, [{axis}]); e{name} = Expand(u{name}, {counts});
        b{name} = Shape<end=1>({name}); t{name} = Shape<start=2>({name});
        s{name} = Concat<axis=0>(b{name}, [4], t{name}); r{name} = Reshape<allowzero=1>(e{name}, s{name});"""


def grouped(axis=2, scale="0.5"):
    product = f"kt = Transpose<perm=[0,1,3,2]>(rk); ks = Mul(kt, {scale}); s = MatMul(q, ks);"
    return (
        repeated("k", axis) + repeated("v", axis) + product + masked(LOWEST) + WEIGH.replace(", v)", ", rv)")
    )


def heads(name, source):
    return f"""p{name} = MatMul({source}, W[16,16]); h{name} = Reshape(p{name}, [0,0,2,8]);
        {name} = Transpose<perm=[0,2,1,3]>(h{name});"""


def layer(guard=WEIGH, fill=LOWEST, source="x", values_source=None):
    projections = heads("q", source) + heads("k", source) + heads("v", values_source or source)
    merge = "; o = Transpose<perm=[0,2,1,3]>(y); z = Reshape(o, [0,0,16])"
    return "l = LayerNormalization(x, W[16], W[16]);" + projections + PRODUCT + masked(fill) + guard + merge


TOKENS = "float[B,S,16] x, bool[B,1,1,S] keep"


def check(text, rule, fires=True, **options):
    if text.opset_import[0].version >= 23:  # Attention comes only on request
        options.setdefault("opset", text.opset_import[0].version)
    return operators(check_rule(text, rule, fires, **{"sizes": SIZES, "nonfinite": False, **options}))


@pytest.mark.parametrize(
    "body",
    [
        PRODUCT + "m = Identity(s);" + WEIGH,
        PRODUCT + "m = Div(s, 2.5);" + WEIGH,
        "qs = Mul(0.5, q); kt = Transpose<perm=[0,1,3,2]>(k); ks = Mul(kt, 0.7); m = MatMul(qs, ks);" + WEIGH,
        PRODUCT
        + "d = Div(s, 3.0); t = Tanh(d); c = Mul(t, 3.0); a = Where(keep, 0.0, -1e9); m = Add(a, c);"
        + WEIGH,
        PRODUCT + masked(LOWEST) + WEIGH,
        PRODUCT + masked("-inf") + WEIGH,
        PRODUCT + masked("-inf") + GUARDED,
        PRODUCT + masked(LOWEST) + GUARDED,
        PRODUCT + f"m = Where(keep, s, {LOWEST});" + WEIGH,
        PRODUCT
        + f"b = Add(s, W[4,1,1]); w = Where(keep, b, {LOWEST}); a = Where(keep, 0.0, {LOWEST}); m = Add(w, a);"
        + WEIGH,
        PRODUCT + f"a = Where(keep, 0.0, -inf); b = Add(s, a); m = Max(b, {LOWEST});" + WEIGH,
    ],
)
@pytest.mark.parametrize("keep", ["B,1,S,T", "B,1,1,T", "T"])
def test_attention_is_fused_and_right_on_fully_masked_rows(body, keep):
    """Random masks over one to four keys leave many rows without any."""
    left = check(model(QKV.replace("B,1,S,T", keep), body, opset=23), "fuse_attention")
    assert left["Attention"] == 1
    assert "MatMul" not in left


@pytest.mark.parametrize("masking", [masked("-65504.0"), "m = Where(keep, s, -65504.0);", masked("-inf")])
def test_half_precision(masking):
    check(
        model(QKV.replace("float", "float16"), PRODUCT + masking + WEIGH, opset=23, floats="float16"),
        "fuse_attention",
    )


@pytest.mark.parametrize(
    ("values", "is_guarded"),
    [("Transpose<perm=[0,2,1,3]>(hv)", False), ("Reshape(hv, [0,2,-1,8])", True)],
)
def test_a_guard_stays_unless_a_nan_token_reaches_the_values_of_all_heads(values, is_guarded):
    body = layer(GUARDED).replace("Transpose<perm=[0,2,1,3]>(hv)", values)
    left = check(model(TOKENS, body, "z", opset=23), "fuse_attention", nonfinite=True, sizes=[(2, 4), 3])
    assert ("IsNaN" in left) == is_guarded


def test_a_table_of_positions_does_not_keep_the_guard():
    table = "n = Cast<to=1>(positions); f = Mul(n, W[2,1,8]); c = Cos(f); r = Mul(q, c);"
    body = layer(GUARDED.replace("n = ", "nan = ").replace("(n,", "(nan,"))
    body = body.replace("s = MatMul(q, kt)", table + "s = MatMul(r, kt)")
    original = model(TOKENS + ", int64[S,1] positions", body, "z", opset=23)
    assert "IsNaN" not in check(original, "fuse_attention", nonfinite=True)


def test_a_guard_still_hides_a_nan_among_unrelated_queries():
    q = np.full((1, 4, 1, 8), np.nan, "f4")
    check(
        model(QKV, PRODUCT + masked("-inf") + GUARDED, opset=23), "fuse_attention", feeds={"q": q}, sizes=[1]
    )


@pytest.mark.parametrize(
    ("inputs", "body", "outputs", "opset"),
    [
        (QKV, PRODUCT + masked(LOWEST) + WEIGH, "y", 22),
        (QKV, PRODUCT + masked(LOWEST) + WEIGH, "y", 25),
        (QKV, PRODUCT + masked(LOWEST) + WEIGH, "y, p", 23),
        (QKV, PRODUCT + masked(LOWEST) + WEIGH, "y, s", 23),
        (QKV, PRODUCT + masked(LOWEST) + WEIGH.replace("Softmax", "Softmax<axis=2>"), "y", 23),
        (QKV, PRODUCT + "m = Where(keep, s, -2.0);" + WEIGH, "y", 23),
        (QKV, PRODUCT + "m = Relu(s);" + WEIGH, "y", 23),
        (QKV, PRODUCT + "m = Mul(s, -1.5);" + WEIGH, "y", 23),
        (QKV, PRODUCT + "a = Mul(s, 1e-30); m = Mul(a, 1e-30);" + WEIGH, "y", 23),
        (QKV, PRODUCT + "b = Add(s, W[4,1,1]); m = Tanh(b);" + WEIGH, "y", 23),
        (QKV, PRODUCT + masked(LOWEST) + GUARDED.replace("0.0", "1.0"), "y", 23),
        (QKV.replace("float[B", "float[1"), PRODUCT + masked(LOWEST) + WEIGH, "y", 23),
        (QKV.replace("B,4,T", "1,4,T"), PRODUCT + masked(LOWEST) + WEIGH, "y", 23),
        (QKV.replace("B,", "0,"), PRODUCT + masked(LOWEST) + WEIGH, "y", 23),
        (QKV.replace(",4,", ",B,"), PRODUCT + masked(LOWEST) + WEIGH, "y", 23),
        (QKV.replace("float", "double"), PRODUCT + "m = Identity(s);" + WEIGH, "y", 23),
    ],
)
def test_what_attention_cannot_say_stays(inputs, body, outputs, opset):
    check(model(inputs, body, outputs, opset), "fuse_attention", fires=False)


@pytest.mark.parametrize(
    "inputs", ["float[B,S,8] q, float[B,T,8] k, float[B,T,8] v", "float[S,8] q, float[T,8] k, float[T,8] v"]
)
def test_attention_without_heads(inputs):
    perm = "0,2,1" if "B" in inputs else "1,0"
    check(
        model(inputs, f"kt = Transpose<perm=[{perm}]>(k); m = MatMul(q, kt);" + WEIGH, opset=23),
        "fuse_attention",
    )


@pytest.mark.parametrize(("axis", "fires"), [(2, True), (1, False)])
def test_only_neighbouring_copies_of_a_head_are_a_group(axis, fires):
    assert (
        "Expand" in check(model(GROUPED, grouped(axis), opset=23), "simplify_attention_operands", fires)
    ) != fires
    assert ("Expand" in check(model(GROUPED, grouped(axis)), "group_query_heads", fires, sizes=None)) != fires


def test_grouped_heads_are_fused_after_an_earlier_run():
    left = check(optimize(model(GROUPED, grouped())), "unfold_query_groups", opset=23)
    assert left.keys().isdisjoint({"Reshape", "Tile", "MatMul"})


def test_rows_that_are_not_folded_heads_stay():
    body = "f = Reshape(q, [0,2,-1,8]); y = Attention(f, k, v, mask)"
    inputs = "float[B,4,3,8] q, float[B,2,T,8] k, float[B,2,T,8] v, float[6,T] mask"
    check(model(inputs, body, opset=23), "unfold_query_groups", fires=False)


@pytest.mark.parametrize(
    ("extra", "order", "fires"),
    [("", "past_k, new_k", True), ("z = Neg(k);", "past_k, new_k", False), ("", "new_k, past_k", False)],
)
def test_the_cache_is_absorbed(extra, order, fires):
    inputs = "float[B,4,S,8] q, float[B,2,S,8] new_k, float[B,2,S,8] new_v, "
    inputs += "float[B,2,P,8] past_k, float[B,2,P,8] past_v"
    body = f"k = Concat<axis=2>({order}); v = Concat<axis=2>(past_v, new_v); {extra} y = Attention(q, k, v)"
    text = model(inputs, body, "y, k, v" + ", z" * bool(extra), opset=23)
    assert (
        "Concat" in check(text, "absorb_attention_cache", fires, sizes=[*SIZES, (2, 2, 0)], assume=["S >= 0"])
    ) != fires


def test_the_head_split_is_absorbed():
    left = check(model(TOKENS, layer(), "z", opset=23), "absorb_head_split")
    assert left.keys().isdisjoint({"Transpose", "Reshape"})


def test_heads_that_arrive_split_stay_split():
    check(model(QKV, "y = Attention(q, k, v)", opset=23), "absorb_head_split", fires=False)


@pytest.mark.parametrize(
    ("body", "fires"),
    [
        (layer(GUARDED, source="l"), True),
        (layer(GUARDED, source="x"), False),  # the scores may overflow
        (layer(GUARDED, source="l", fill="-inf"), False),
        (layer(GUARDED, source="l", values_source="x"), False),
        (layer(GUARDED, source="l").replace("Add(s, a)", "Add(s, s)"), False),
    ],
)
def test_the_nan_guard_goes_only_where_it_is_idle(body, fires):
    left = check(model(TOKENS, body, "z"), "drop_idle_nan_guard", fires, nonfinite=True, sizes=None)
    assert ("IsNaN" in left) != fires


@pytest.mark.parametrize(
    "body",
    [
        PRODUCT + masked(LOWEST) + WEIGH,
        "s = Mul(q, 0.5); y = Attention(s, k, v)",
        "ks = Concat<axis=2>(k, q); vs = Concat<axis=2>(v, q); y = Attention(q, ks, vs)",
    ],
)
def test_with_no_option_attention_is_neither_introduced_nor_changed(body):
    original, report = model(QKV, body, opset=23), Report()
    assert operators(optimize(original, report=report)) == operators(original)
    assert not report.limits


def test_the_report_states_what_the_kernel_cannot_do():
    optimize(model(QKV, PRODUCT + masked(LOWEST) + WEIGH), opset=23, report=(report := Report()))
    assert "empty batch" in "".join(report.limits)


@pytest.mark.parametrize(
    "masking",
    [
        masked(LOWEST),
        f"a = Where(keep, -1e31, {LOWEST}); m = Add(s, a);",
        f"c = Cast<to=1>(keep); n = Sub(1.0, c); a = Mul(n, {LOWEST}); m = Add(s, a);",
    ],
)
def test_no_row_of_the_mask_lies_where_the_gpu_kernel_gives_zeros(masking):
    original = model(QKV, PRODUCT + masking + WEIGH)
    fused = check_rule(original, "fuse_attention", opset=23, sizes=SIZES, nonfinite=False)
    fused.graph.output.add(name=next(n for n in fused.graph.node if n.op_type == "Attention").input[3])
    feed = dict.fromkeys("qkv", np.ones((1, 4, 2, 8), "f4")) | {"keep": np.array([[[[0, 0], [0, 1]]]], bool)}
    mask = onnxruntime.InferenceSession(fused.SerializeToString()).run(None, feed)[1]
    assert (mask.max(-1) > -1e30).all()


def test_a_scale_ahead_of_the_head_split_joins_the_operators_own():
    body = (
        "s = Mul(x, 0.5); h = Reshape(s, [0,0,4,8]); q = Transpose<perm=[0,2,1,3]>(h); y = Attention(q, k, v)"
    )
    text = model(QKV.replace("4,S,8] q", "S,32] x"), body, opset=23)
    assert "Mul" not in check(text, "simplify_attention_operands")


def test_a_branch_ties_the_dims_of_the_inputs_that_it_attends_to():
    block = (PRODUCT + "p = Softmax(s); o = MatMul(p, v)").replace("q,", "n,")
    body = f"""y = If<then_branch = a () => (o) {{ n = Neg(q); {block} }},
        else_branch = b () => (e) {{ e = Neg(q) }}>(flag)"""
    inputs = QKV.replace("bool[B,1,S,T] keep", "bool flag")
    text = f"g ({inputs}) => (float[?,?,?,?] y) {{ {body.replace(';', ' ')} }}"
    check_rule(text, "fuse_attention", opset=23, sizes=SIZES, nonfinite=False, feeds={"flag": np.array(True)})


@pytest.mark.parametrize(
    ("mask", "is_by_row"),
    [
        (f"c = Cast<to=1>(keep); a = Mul(c, {LOWEST}); w = Where(keep, a, {LOWEST});", False),
        (f"a = Where(keep, 0.0, {LOWEST}); w = Add(a, W[4,1,1]);", False),
        (f"a = Where(keep, 0.0, {LOWEST}); w = Add(a, a);", True),
        (f"w = Where(keep, -1e31, {LOWEST});", True),
    ],
)
def test_a_mask_with_one_low_number_is_only_clamped(mask, is_by_row):
    left = check(model(QKV, PRODUCT + mask + "m = Add(s, w);" + WEIGH, opset=23), "fuse_attention")
    assert ("ReduceMax" in left) == is_by_row
