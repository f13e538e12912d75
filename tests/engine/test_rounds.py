"""A run ends with a round that gains nothing, so a second run changes nothing. `check_rule` asserts that."""

from shorthand import model

from rewriter import Report, optimize
from rewriter.testing import check_rule, operators, parse


def rounds(original):
    optimize(original, report=(report := Report()))
    return report.rounds


def test_an_optimal_model_takes_one_round_and_keeps_its_shape_arithmetic():
    original = model("float[A,B] x", "s = Shape(x); t = Gather(s, [1,0]); y = Tile(x, t)")
    assert rounds(original) == 1
    assert optimize(original).graph.node == original.graph.node


def test_constants_are_folded_ahead_of_arithmetic_that_cannot_be_planned():
    body = """a = Shape<start=1>(x); b = Shape<end=1>(x); r = Mod(a, b);
        c = Clip([3], 1, 2); y = Add(r, c)"""
    original = model("float[A,B] x", body)
    assert "Clip" not in operators(check_rule(original, "fold_constants", sizes=[(2, 3), (1, 0)]))
    assert rounds(original) == 2


def test_a_constant_that_a_loop_carries_is_folded_in_its_body():
    text = """g (int64 n) => (float[2] y, float[?,2] z) <float[2] ones = {1, 1}> {
        y, z = Loop(n, "", ones) <body = b (int64 i, bool go, float[2] v) => (bool on, float[2] w, float[2] u) {
            on = Identity(go)  w = Identity(v)  u = Identity(v) }> }"""
    check_rule(text, "fold_constants", feeds={"n": 3})


def test_a_plan_may_read_what_only_an_earlier_dim_kept_alive():
    body = """f = ConstantOfShape(sizes); s = Shape(f); a = Gather(s, [0]); t = Concat<axis=0>(a, [-1]);
        m = Reshape<allowzero=1>(f, t); w = Shape<start=1>(m); c = Cast<to=1>(w); d = Cast<to=7>(c);
        e = Squeeze(d, [0]); r = Range(1, e, 1); n = Shape(r); u = Concat<axis=0>(a, n); y = ConstantOfShape(u)"""
    check_rule(model("int64[3] sizes", body, opset=20), "reuse_known_dims", None, feeds={"sizes": [2, 3, 2]})


def test_an_unknown_result_that_becomes_an_output_has_its_stored_type_at_once():
    text = """<ir_version: 9, opset_import: ["": 18, "acme": 1]> g (float[N] x) => (float[N] y, float[N] z) {
        a = acme.Relu(x)  y = Identity(a)  b = Cast<to=1>(a)  z = Sin(b) }"""
    result = optimize(parse(text))
    assert operators(result) == {"Relu": 1, "Sin": 1}
    assert optimize(result) == result


def test_a_split_into_very_many_pieces_keeps_their_shapes():
    body = "s = SplitToSequence(x); y = SequenceAt(s, -1)"
    assert operators(check_rule(model("float[130] x", body), "split_instead_of_sequence")) == {"Slice": 1}


def test_merging_what_the_plan_repeats_is_no_gain():
    text = """g (int64[N] x, bool c) => (int64[?] y, int64[1] z) <int64 one = {1}, bool yes = {1}> {
        y = Loop(one, yes, x) <body = b (int64 i, bool go, int64[?] v) => (bool on, int64[?] w) {
            w = Add(v, one)  on = Less(i, one) }>
        s = Shape(y)
        r = If(c) <else_branch = e () => (int64[1] p) { p = Add(s, one) },
                   then_branch = t () => (int64[1] q) { q = Identity(s) }>
        z = Concat<axis=0>(r) }"""
    check_rule(text, "drop_empty_parts")
    assert rounds(parse(text)) == 2
