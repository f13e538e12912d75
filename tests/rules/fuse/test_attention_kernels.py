import numpy as np
import onnx
import pytest
from shorthand import model

from rewriter.testing import check_rule, operators

QKV = "float[B,2,S,8] q, float[B,2,S,8] k, float[B,2,S,8] v"
ONE_LENGTH = ["S >= 0"]  # to speak of a name makes its axes equal
LENGTH = "shape = Shape(q); n = Gather(shape, 2); square = Gather(shape, [2,2]);"
RANGES = LENGTH + "columns = Range(0, n, 1); rows = Unsqueeze(columns, [1]);"
HIDE = "mask = Where(seen, 0.0, -inf);"
ATTEND = "y = Attention(q, k, v, mask)"
CACHED = """sizes = Shape(past_k); p = Gather(sizes, 2); t = Add(p, n); columns = Range(0, t, 1);
    positions = Range(p, t, 1); rows = Unsqueeze(positions, [1]); mask = LessOrEqual(columns, rows);
    y, keys, values = Attention(q, k, v, mask, past_k, past_v)"""


def check(text, rule, fires=True, **options):
    options = {"sizes": [1, (2, 3)], "nonfinite": False, **options}
    return operators(check_rule(text, rule, fires, target="onnxruntime", **options))


def filled(number):
    return f"{LENGTH} full = ConstantOfShape<value=float[1] {{{number}}}>(square);"


@pytest.mark.parametrize(
    ("mask", "fires"),
    [
        (RANGES + "seen = LessOrEqual(columns, rows);" + HIDE, True),
        (RANGES + "mask = GreaterOrEqual(rows, columns);", True),
        (RANGES + "late = Less(rows, columns); f = Cast<to=1>(late); mask = Mul(f, -1e9);", True),
        (filled(-1e30) + "mask = Trilu(full, 1);", True),
        (filled(1) + "ones = Trilu<upper=0>(full); zeros = Sub(1.0, ones); mask = Mul(zeros, -1e30);", True),
        (filled(-1e30) + "mask = Trilu(full, 2);", False),
        (filled(-3) + "mask = Trilu(full, 1);", False),
        (RANGES + "mask = Less(columns, rows);", False),
        (RANGES + "mask = GreaterOrEqual(columns, rows);", False),
        (
            RANGES
            + "near = Sub(rows, 2); a = Greater(columns, near); b = LessOrEqual(columns, rows); mask = And(a, b);",
            False,
        ),
    ],
)
def test_only_a_causal_mask_becomes_the_attribute(mask, fires):
    left = check(model(QKV, mask + ATTEND, opset=23), "mark_attention_causal", fires, assume=ONE_LENGTH)
    assert (left.total() == 1) == fires


@pytest.mark.parametrize(("first", "fires"), [("p, t", True), ("0, n", False)])
def test_the_diagonal_starts_behind_the_cache(first, fires):
    inputs = QKV + ", float[B,2,P,8] past_k, float[B,2,P,8] past_v"
    text = model(inputs, LENGTH + CACHED.replace("p, t", first), "y, keys, values", opset=23)
    check(text, "mark_attention_causal", fires, assume=ONE_LENGTH, sizes=[1, (2, 3, 0), (2, 3, 4), (2, 1, 4)])


@pytest.mark.parametrize(("diagonal", "fires"), [(0, True), (1, False)])
def test_a_corner_of_a_stored_triangle_is_causal(diagonal, fires):
    text = model(QKV, LENGTH + "mask = Slice(stored, [0,0], square);" + ATTEND, opset=23)
    text.graph.initializer.append(onnx.numpy_helper.from_array(np.tri(9, 9, diagonal, bool), "stored"))
    check(text, "mark_attention_causal", fires, assume=["S <= 9"])


@pytest.mark.parametrize(
    ("length", "width", "options", "fires"),
    [(640, 8, {}, True), ("S", 8, {"assume": ["S >= 640"]}, True), ("S", 8, {}, False), (640, 4, {}, False)],
)
def test_attention_is_tiled_where_it_is_known_to_be_long(length, width, options, fires):
    inputs = f"float[1,{length},8] q, float[1,{length},8] k, float[1,{length},{width}] v"
    text = model(inputs, "y = Attention<q_num_heads=2, kv_num_heads=2, scale=0.3>(q, k, v)", opset=23)
    check(text, "tile_long_attention", fires, sizes=[640], **options)


@pytest.mark.parametrize(
    ("queries", "mask", "attributes", "fires"),
    [
        ("S", "B,1,S,T", "q_num_heads=6, softcap=2.0", True),
        ("S", "S,T", "q_num_heads=6, scale=0.3", True),
        ("S", "B,6,S,T", "q_num_heads=6", False),
        ("S", "S,T", "q_num_heads=6, is_causal=1", False),
        ("16", "16,T", "q_num_heads=6", False),
    ],
)
def test_heads_that_share_a_cache_are_stacked(queries, mask, attributes, fires):
    inputs = f"float[B,{queries},24] q, float[B,{queries},8] k, float[B,{queries},4] v, "
    inputs += f"float[B,2,P,4] past_k, float[B,2,P,2] past_v, float[{mask}] mask"
    body = f"y, keys, values = Attention<kv_num_heads=2, {attributes}>(q, k, v, mask, past_k, past_v)"
    steps = [(1, 1, 0), (2, 3, 2)] if queries == "S" else [(1, 16, 2)]
    sizes = [{"B": batch, "P": past, "T": new + past} | {queries: new} for batch, new, past in steps]
    named = [{name: size for name, size in each.items() if name.isalpha()} for each in sizes]
    text = model(inputs, body, "y, keys, values", opset=23)
    check(text, "stack_query_heads", fires, sizes=named, assume=ONE_LENGTH * (queries == "S"))
