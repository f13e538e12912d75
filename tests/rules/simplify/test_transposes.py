import random

import pytest
from shorthand import model

from rewriter.testing import check_rule, operators

X = "float[B,2,S,4] x"
T = "Transpose<perm=[0,2,1,3]>"
THROUGH_RANK_3 = """s = Shape<start=2,end=3>(x); b = Shape<end=1>(x); t = Concat<axis=0>([-1], s, [4]);
    a = Reshape(x, t); m = Transpose<perm=[0,2,1]>(a); u = Concat<axis=0>(b, [2,4], s); y = Reshape(m, u)"""


@pytest.mark.parametrize(
    ("body", "outputs", "left"),
    [
        (f"a = {T}(x); b = {T}(a); y = Neg(b)", "y", {"Neg": 1}),
        (f"a = {T}(x); y = Transpose(a)", "y", {"Transpose": 1}),
        (f"a = {T}(x); y = Transpose(a)", "y, a", {"Transpose": 2}),
        (THROUGH_RANK_3, "y", {"Transpose": 1}),
        (
            "a = Unsqueeze(x, [0]); b = Transpose<perm=[1,3,0,2,4]>(a); y = Squeeze(b, [2])",
            "y",
            {"Transpose": 1},
        ),
    ],
)
def test_a_layout_run_shrinks(body, outputs, left):
    assert operators(check_rule(model(X, body, outputs), "merge_layout_run")) == left


@pytest.mark.parametrize(
    ("inputs", "body", "outputs"),
    [
        (
            "float[2,3] x",
            "a = Transpose(x); b = Reshape(a, [2,3]); y = Transpose(b)",
            "y",
        ),  # no clean boundary
        (X, f"a = {T}(x); y = Reshape(a, [0,0,8])", "y"),
        ("float[2,1,3] x", "a = Transpose(x); y = Reshape(a, [3,2])", "y, a"),
    ],
)
def test_a_layout_run_stays(inputs, body, outputs):
    check_rule(model(inputs, body, outputs), "merge_layout_run", fires=False)


@pytest.mark.parametrize("seed", range(40))
def test_random_layout_runs_keep_every_element_in_place(seed):
    rng, steps, rank = random.Random(seed), [], 3
    for index in range(6):
        if rng.random() < 0.5:
            steps.append(f"v{index + 1} = Transpose<perm={rng.sample(range(rank), rank)}>(v{index})")
        else:
            shape = [1] * (rank := rng.randint(1, 4))
            for prime in (2, 2, 2, 3, 3):
                shape[rng.randrange(rank)] *= prime
            steps.append(f"v{index + 1} = Reshape(v{index}, {str(shape).replace(' ', '')})")
    check_rule(model("float[4,3,6] v0", ";".join(steps), "v6"), "merge_layout_run", fires=None)


@pytest.mark.parametrize(("shape", "fires"), [("B,1,4", True), ("B,2,4", False), ("1,B,S", False)])
def test_a_transpose_of_unit_axes_is_a_view_if_that_is_static(shape, fires):
    check_rule(model(f"float[{shape}] x", "y = Transpose<perm=[1,0,2]>(x)"), "transpose_of_unit_axes", fires)


@pytest.mark.parametrize(
    ("body", "outputs", "fires"),
    [
        ("a = Reshape(x, [0,0,0,2,2]); b = Tanh(a); c = Mul(b, W[2]); y = Reshape(c, [0,0,0,4])", "y", False),
        (
            "a = Reshape(x, [0,0,0,2,2]); b = Tanh(a); c = Mul(b, W[2,2]); y = Reshape(c, [0,0,0,4])",
            "y",
            True,
        ),
        ("a = Reshape(x, [0,0,0,2,2]); b = Softmax(a); y = Reshape(b, [0,0,0,4])", "y", False),
    ],
)
def test_layout_cancels_across_elementwise_operators(body, outputs, fires):
    result = check_rule(model(X, body, outputs), "cancel_layout_across_elementwise", fires)
    assert fires == operators(result).keys().isdisjoint({"Transpose", "Reshape"})
