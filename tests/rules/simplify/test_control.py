import pytest

from rewriter.testing import check_rule, operators


@pytest.mark.parametrize(
    ("first", "second", "fires"),
    [
        ("a = Identity(x)", "b = Identity(x)", True),
        ("p = Neg(x) a = Sub(p, w)", "q = Neg(x) b = Sub(q, w)", True),
        ("a = Sub(x, w)", "b = Sub(w, x)", False),
        ("a = Elu<alpha=2.0>(x)", "b = Elu(x)", False),
        ("a = RandomNormalLike<seed=1.0>(x)", "b = RandomNormalLike<seed=1.0>(x)", False),
    ],
)
def test_equal_branches_need_no_choice(first, second, fires):
    text = f"""g (bool c, float[N] x, float[N] w) => (float[N] y) {{
        r = If<then_branch = t () => (float[N] a) {{ {first} }},
               else_branch = e () => (float[N] b) {{ {second} }}>(c)
        y = Exp(r) }}"""
    assert ("If" in operators(check_rule(text, "drop_idle_choice", fires))) != fires


def test_other_results_of_one_operator_are_not_equal():
    text = """g (bool c, int64[N] x) => (int64[M] y) {
        y = If<then_branch = t () => (int64[M] a) { a = Unique(x) },
               else_branch = e () => (int64[M] b) { values, b = Unique(x) }>(c) }"""
    check_rule(text, "drop_idle_choice", fires=False, feeds={"c": False, "x": [7, 5, 9]})


def loop(trips="three", condition="yes", going="Identity(go)", step="Add(v, x)", scans=False):
    return f"""g (float[N] x, int64 n, bool c) => (float[N] y {", float[T,N] z" * scans})
        <int64 zero = {{0}}, int64 three = {{3}}, int64 many = {{99}}, bool yes = {{1}}, bool no = {{0}}> {{
        r {", z" * scans} = Loop<body = b (int64 i, bool go, float[N] v)
            => (bool on, float[N] next {", float[N] s" * scans}) {{
            on = {going} next = {step} {"f = Cast<to=1>(i) s = Sub(v, f)" * scans}
        }}>({trips}, {condition}, x)
        y = Exp(r) }}"""


@pytest.mark.parametrize(
    ("rule", "fires", "options"),
    [
        ("unroll_loop", True, {}),
        ("unroll_loop", True, {"condition": '""', "scans": True}),
        ("unroll_loop", False, {"trips": "n"}),
        ("unroll_loop", False, {"trips": "many"}),
        ("unroll_loop", False, {"condition": "c"}),
        ("unroll_loop", False, {"going": "Less(i, n)"}),
        ("unroll_loop", False, {"step": "RandomNormalLike<seed=1.0>(v)"}),
        ("bypass_idle_loop", True, {"trips": "zero"}),
        ("bypass_idle_loop", True, {"trips": "n", "condition": "no"}),
        ("bypass_idle_loop", True, {"trips": "n", "step": "Identity(v)"}),
        ("bypass_idle_loop", True, {"trips": "n", "step": "Identity(x)"}),
        ("bypass_idle_loop", False, {"trips": "n"}),
    ],
)
def test_loops(rule, fires, options):
    assert ("Loop" in operators(check_rule(loop(**options), rule, fires))) != fires


@pytest.mark.parametrize("is_inside", [True, False])
def test_work_ahead_of_a_loop_does_not_move_into_it(is_inside):
    product = "m = MatMul(x, w)"
    text = f"""g (float[N,3] x, float[3,3] w, int64 n) => (float[N,3] y) {{
        {product * (not is_inside)}
        y = Loop<body = b (int64 i, bool go, float[N,3] v) => (bool on, float[N,3] next) {{
            {product * is_inside} on = Identity(go) next = Add(m, v) }}>(n, "", x) }}"""
    check_rule(text, "fuse_gemm", fires=is_inside)


@pytest.mark.parametrize(
    ("collected", "index", "fires"), [("next", -1, True), ("next", 0, False), ("v", -1, False)]
)
def test_the_last_collected_state_is_the_final_one(collected, index, fires):
    text = f"""g (float[2] x, int64 n) => (float[2] y) <int64 index = {{{index}}}> {{
        r, all = Loop<body = b (int64 i, bool go, float[2] v) => (bool on, float[2] next, float[2] s) {{
            on = Identity(go) next = Sin(v) s = Identity({collected}) }}>(n, "", x)
        y = Gather(all, index) }}"""
    check_rule(text, "take_final_state", fires, feeds={"x": [1, 2], "n": 3})
