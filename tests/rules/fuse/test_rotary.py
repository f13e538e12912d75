import pytest
from shorthand import model

from rewriter import Target, optimize
from rewriter.testing import check_rule, operators

NEGATING = Target("negating", prefers=["move_negation_to_table"])
INPUTS = "float[B,2,S,8] x, float[1,1,S,4] f, float[1,1,S,4] g"
TABLES = "t = Concat<axis=-1>(f, f); cos = Cos(t); sin = Sin(t);"
SWAP = "a = Slice(x, [0], [4], [3]); b = Slice(x, [4], [8], [3]); n = Neg(b); r = Concat<axis=-1>(n, a);"
TURN = "p = Mul(x, cos); q = Mul(sin, r); y = Add(q, p)"
HALVES = TABLES + SWAP + TURN
PAIR_TABLES = (
    "u = Unsqueeze(f, [4]); e = Expand(u, [2]); t = Reshape(e, [0,0,0,8]); cos = Cos(t); sin = Sin(t);"
)
PAIR_SWAP = """a = Slice(x, [0], [8], [3], [2]); b = Slice(x, [1], [8], [3], [2]); n = Neg(b);
    na = Unsqueeze(n, [4]); ua = Unsqueeze(a, [4]); j = Concat<axis=4>(na, ua); r = Reshape(j, [0,0,0,8]);"""
PARTS = """a, b = Split<axis=3>(x, [4,4]); ac = Mul(a, f); bs = Mul(b, g); bc = Mul(b, f); as = Mul(a, g);
    l = Sub(ac, bs); h = Add(bc, as); y = Concat<axis=3>(l, h)"""
PARTIAL = (
    "x = Slice(w, [0], [8], [3]); rest = Slice(w, [8], [12], [3]);" + HALVES + "; z = Concat<axis=3>(y, rest)"
)


@pytest.mark.parametrize(
    "body", [HALVES, HALVES.replace("Neg(b)", "Mul(b, -1.0)"), PAIR_TABLES + PAIR_SWAP + TURN]
)
@pytest.mark.parametrize(
    "inputs",
    [INPUTS, INPUTS.replace("1,1,S", "B,1,S"), INPUTS.replace("B,2,S", "B,S,2").replace("1,1,S", "1,S,1")],
)
def test_a_rotation_is_fused_at_every_batch_size(inputs, body):
    left = operators(check_rule(model(inputs, body, opset=23), "fuse_rotary_embedding", opset=23))
    assert left["RotaryEmbedding"] == 1
    assert "Mul" not in left


@pytest.mark.parametrize(
    ("inputs", "body", "opset"),
    [
        (INPUTS, HALVES, 22),
        (INPUTS, HALVES.replace("(f, f)", "(f, g)"), 23),
        (INPUTS, HALVES.replace("Neg(b)", "Identity(b)"), 23),
        (INPUTS, HALVES.replace("Neg(b)", "Abs(b)"), 23),
        (INPUTS, HALVES.replace("Neg(b)", "Mul(b, -2.0)"), 23),
        (INPUTS, HALVES.replace("[4], [8]", "[3], [7]"), 23),
        (INPUTS, PAIR_TABLES + SWAP + TURN, 23),
        (INPUTS, TABLES + PAIR_SWAP + TURN, 23),
        (INPUTS.replace("1,1,S", "1,2,S"), HALVES, 23),
        (INPUTS.replace("B,2,S", "1,2,S").replace("1,1,S", "B,1,S"), HALVES, 23),
        (INPUTS.replace("float", "double"), HALVES, 23),
    ],
)
def test_what_is_not_a_rotation_stays(inputs, body, opset):
    check_rule(model(inputs, body, opset=opset), "fuse_rotary_embedding", fires=False, opset=opset)


@pytest.mark.parametrize(
    ("body", "fires"),
    [
        (PARTS, True),
        (PARTS.replace("a, b =", "b, a ="), False),
        (PARTS.replace("<axis=3>(l", "<axis=1>(l"), False),
    ],
)
def test_a_rotation_computed_in_parts(body, fires):
    check_rule(model(INPUTS, body, opset=23), "fuse_rotary_from_parts", fires, opset=23)


@pytest.mark.parametrize(
    ("body", "fires"), [(PARTIAL, True), (PARTIAL.replace("[8], [12]", "[7], [11]"), False)]
)
@pytest.mark.parametrize("inputs", [INPUTS, INPUTS.replace("B,2,S", "B,S,2").replace("1,1,S", "1,S,1")])
def test_a_partial_rotation(inputs, body, fires):
    check_rule(
        model(inputs.replace("8] x", "12] w"), body, "z", opset=23), "fuse_partial_rotary", fires, opset=23
    )


@pytest.mark.parametrize(("outputs", "fires"), [("y, sin", True), ("y", False), ("y, sin, r", False)])
def test_a_shared_table_takes_the_negation(outputs, fires):
    check_rule(model(INPUTS, HALVES, outputs), "move_negation_to_table", fires, target=NEGATING)


def test_by_default_a_rotation_keeps_the_spelling_that_runtimes_recognise():
    check_rule(model(INPUTS, HALVES, "y, sin"), "move_negation_to_table", fires=False)


def test_views_that_trade_heads_for_rows_around_a_partial_rotation_stay():
    body = """head, tail = Split<axis=3>(x, [4,4]); t = Reshape(head, [0,4,1,4]); r = RotaryEmbedding(t, cos, sin);
        u = Reshape(r, [0,1,4,4]); y = Concat<axis=3>(u, tail)"""
    inputs = "float[B,1,4,8] x, float[B,1,2] cos, float[B,1,2] sin"
    check_rule(model(inputs, body, opset=23), "fuse_partial_rotary", fires=False, opset=23)


def test_a_rotation_is_fused_after_an_earlier_run():
    check_rule(optimize(model(INPUTS, HALVES, "y, sin"), target=NEGATING), "fuse_rotary_embedding", opset=23)


@pytest.mark.parametrize(("table", "fires"), [("2,1,2", True), ("1,2,1,2", False)])
def test_interleaved_parts_whose_views_hide_the_rank_of_the_tables(table, fires):
    body = """a = Slice(x, [0], [4], [2], [2]); b = Slice(x, [1], [4], [2], [2]);
        ac = Mul(a, cos); bs = Mul(b, sin); l = Sub(ac, bs); bc = Mul(b, cos); as = Mul(a, sin); r = Add(bc, as);
        lv = Reshape(l, [2,1,2,1]); rv = Reshape(r, [2,1,2,1]); j = Concat<axis=-1>(lv, rv); y = Reshape(j, [2,1,4])"""
    inputs = f"float[2,1,4] x, float[{table}] cos, float[{table}] sin"
    check_rule(model(inputs, body, opset=23), "fuse_rotary_from_parts", fires, opset=23)
