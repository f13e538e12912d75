import numpy as np
import pytest
from rule_tables import cases, check
from shorthand import model

from rewriter.testing import check_rule, operators

QKV = "float[2,3,S,4] q, float[2,3,T,4] k, float[2,3,T,4] v"
MERGE = """qm = Reshape(q, [6,-1,4]); km = Reshape(k, [6,-1,4]); vm = Reshape(v, [6,-1,4]);
    kt = Transpose<perm=[0,2,1]>(km); s = MatMul(qm, kt);"""
WEIGH = "p = Softmax(m); o = MatMul(p, vm); y = Reshape(o, [2,3,-1,4])"
PLAIN = "Transpose MatMul Softmax MatMul"
BLEND = "c = Cast<to=1>(keep); kept = Mul(s, c); n = Not(keep); d = Cast<to=1>(n); fill = Mul(d, -2e38); "
SUM = "y = Add(kept, fill)"
WIDE = "shape = Shape(s); keep = Expand(small, shape); c = Cast<to=1>(keep); kept = Mul(s, c); "
ONES = "size = Shape(x); ones = ConstantOfShape<value=int64[1] {1}>(size);"
GRID = """shape = Shape(x); n = Size(x); all = Range(0, n, 1); grid = Reshape<allowzero=1>(all, shape);
    rows = Gather(shape, 0); columns = Gather(shape, 1);"""
PREFIXES = (
    "m = And(a, b); p = Slice(m, [0], [1], [1]); q = Slice(m, [0], [3], [1]); r = Slice(m, [0], [4], [1]);"
    " u = Where(p, 0.0, -9.0); w = Where(q, 0.0, -9.0); z = Where(r, 0.0, -9.0); y = Add(u, w)"
)
POSITIONS = "n = Size(x); a = Range(0, n, 1); b = Unsqueeze(a, [1]);"


@cases(f"""
unmerge_attention_heads
+ {QKV} | {MERGE} m = Identity(s); {WEIGH} | {PLAIN}
+ {QKV}, float[6,1,T] bias | {MERGE} m = Add(s, bias); {WEIGH} | {PLAIN} Reshape Add
+ {QKV.replace("T", "5")}, bool[2,3,S,5] keep | {MERGE} flat = Reshape(keep, [6,-1,5]); f = Cast<to=1>(flat);
    m = Add(s, f); {WEIGH} | {PLAIN} Cast Add
- {QKV} | {MERGE} m = Identity(s); z = Neg(m); {WEIGH}
- {QKV} | {MERGE} m = Identity(s); {WEIGH.replace("Softmax", "Softmax<axis=0>")}
- {QKV.replace("2,3,T,4] k", "1,1,T,4] k")} | {MERGE.replace("k, [6", "k, [1")} m = Identity(s); {WEIGH}
choose_fill_of_mask
+ float[N,3] s, bool[N,3] keep | {BLEND} {SUM} | Cast Mul Where Add
- float[N,3] s, bool[N,3] keep | {BLEND.replace("-2e38", "-inf")} {SUM}
broadcast_blended_mask
+ float[N,3] s, bool[1,3] small | {WIDE} fill = Where(keep, 0.0, -9.0); {SUM} | Cast Mul Where Add
- float[3] s, bool[1] small | {WIDE.replace("small, shape", "small, [2,3]")} fill = Where(keep, 0.0, -9.0); {SUM}
convert_mask_before_slicing
+ bool[B,N] a, bool[N] b | {PREFIXES} | And Where Slice Slice Slice Add
- bool[B,N] a, bool[N] b | {PREFIXES.replace("And(a, b)", "Identity(a)")}
- bool[B,N] a, bool[N] b | {PREFIXES.replace("[0], [3]", "[1], [3]").replace("[0], [4]", "[2], [4]")}
- bool[B,N] a, bool[N] b | {PREFIXES.replace("q, 0.0", "q, 2.0").replace("r, 0.0", "r, 3.0")}
count_with_range
+ float[N] x | {ONES} y = CumSum(ones, 0)
+ float[N] x | {ONES} y = CumSum<exclusive=1>(ones, -1)
- float[N] x | {ONES} y = CumSum<reverse=1>(ones, 0)
- float[N] x | {ONES.replace("{1}", "{2}")} y = CumSum(ones, 0)
- float[N,2] x | {ONES} y = CumSum(ones, 0)
count_rows_or_columns
+ float[M,N] x | {GRID} y = Div(grid, columns); z = Mod(grid, columns)
- float[M,N] x | {GRID} y = Div(grid, rows)
- float[M,N] x | {GRID.replace("all = Range(0, n", "e = Add(n, 1); all = Range(1, e")} y = Mod(grid, columns)
compare_positions_directly
+ float[N] x | {POSITIONS} d = Sub(a, b); y = Greater(d, 0)
- int64[N] a, int64[N] b | d = Sub(a, b); y = Greater(d, 0)
""")
def test_spellings(case):
    check(case)


def fuses(inputs, body, fires=True, **options):
    options = {"sizes": [1, (2, 3, 4), (3, 1, 2)], "nonfinite": False, **options}
    left = operators(check_rule(model(inputs, body), "fuse_attention", fires, opset=23, **options))
    assert left.keys().isdisjoint({"Softmax", "Einsum"}) == fires


def einsums(scores, weighing, operands=("q, k", "p, v")):
    return f"""s = Einsum<equation="{scores}">({operands[0]}); p = Softmax(s);
        y = Einsum<equation="{weighing}">({operands[1]})"""


BY_TOKEN = "float[B,S,2,4] q, float[B,T,2,4] k, float[B,T,2,4] v"


@pytest.mark.parametrize(
    ("inputs", "body", "fires"),
    [
        (BY_TOKEN, einsums("...qhd,...khd->...hqk", "...hqk,...khd->...qhd"), True),
        (BY_TOKEN, einsums("aecd,abcd->acbe", "aecd,acbe->abcd", ("k, q", "v, p")), True),
        (BY_TOKEN, einsums("bqhd,bkhd->bhqk", "bhqk,bkhd->dhbq"), True),
        (BY_TOKEN.replace("S,2", "S,2,3"), einsums("bqhgd,bkhd->bhgqk", "bhgqk,bkhd->bqhgd"), True),
        (BY_TOKEN, einsums("bqhd,bkhd->bqkh", "bqkh,bkhd->bqhd"), False),  # over the heads
        (BY_TOKEN.replace("T", "S"), einsums("bqhd,bkhd->bhqk", "bhqk,bqhd->bkhd"), False),
        (BY_TOKEN, einsums("bqhd,bkhd->bhqk", "bhqk,bkhd->bqd"), False),
        (BY_TOKEN.replace("4] k", "1] k"), einsums("bqhd,bkhd->bhqk", "bhqk,bkhd->bqhd"), False),
    ],
)
def test_einsums(inputs, body, fires):
    fuses(inputs, body, fires)


SCORES = "kt = Transpose<perm=[0,1,3,2]>(k); s = MatMul(q, kt);"
WEIGHED = "p = Softmax(m); y = MatMul(p, v)"
STORED = "keep = Greater(W[3,2], 0.0);"


@pytest.mark.parametrize(
    ("masking", "fires"),
    [
        ("m = Where(keep, s, -1e9);", True),
        ("b = Add(s, W[3,1,1]); m = Where(keep, b, -1e9);", True),
        (BLEND + "m = Add(kept, fill);", True),
        ("m = Where(keep, s, -1e4);", False),
        ("w = Where(keep, s, -1e9); m = Add(w, other);", False),
        ("b = Add(s, other); m = Where(keep, b, -1e9);", False),
        (BLEND.replace("Not(keep)", "Greater(other, 0.0)") + "m = Add(kept, fill);", False),
    ],
)
def test_fills(masking, fires):
    fuses(QKV + ", bool[S,T] keep, float[S,T] other", SCORES + masking + WEIGHED, fires)


def test_large_scores_vanish_from_a_row_that_is_filled_throughout():
    feeds = {"q": np.full((2, 3, 1, 4), 500, "f4"), "keep": np.zeros((1, 2), bool)}
    fuses(
        QKV + ", bool[S,T] keep", SCORES + "m = Where(keep, s, -1e9);" + WEIGHED, feeds=feeds, sizes=[(1, 2)]
    )


@pytest.mark.parametrize(("number", "fires"), [("1.0", True), ("0.5", False)])
def test_a_stored_blend(number, fires):
    blend = BLEND.replace("kept = Mul(s, c)", f"e = Mul(c, {number}); kept = Mul(s, e)")
    inputs = QKV.replace("S", "3").replace("T", "2")
    fuses(inputs, SCORES + STORED + blend + "m = Add(kept, fill);" + WEIGHED, fires)


@pytest.mark.parametrize(("shape", "fires"), [("shape", True), ("[2,3,-1,1]", False)])
def test_a_view_to_the_products_shape_shows_that_a_mask_did_not_enlarge_it(shape, fires):
    viewed = f"shape = Shape(s); a = Add(s, other); m = Reshape<allowzero=1>(a, {shape});"
    sizes = [1, (3, 1, 3, 1)] + [(2, 3, 2, 3), (2, 3, 1, 3)] * fires
    fuses(QKV + ", float[M,N] other", SCORES + viewed + WEIGHED, fires, sizes=sizes)
