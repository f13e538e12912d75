import pytest

from rewriter.testing import check_rule, operators


def loop(
    going="Less(u, m)", start="0", step="1", use="Gather(xs, t)", weight="Identity(k)", result="Relu(r)"
):
    """As TensorFlow writes a recurrence: with a counter of its own, and with the weights carried along."""
    return f"""g (float[T,3] xs, float[3] w, float[3] h) => (y)
        <int32 first = {{{start}}}, int32 step = {{{step}}}, bool yes = {{1}}, int64 zero = {{0}}> {{
        shape = Shape(xs)  n = Gather(shape, zero)  m = Cast<to=1>(n)
        count, r, q, all = Loop<body = b (int64 i, bool go, int32 t, float[3] v, float[3] k)
            => (bool on, int32 t2, float[3] v2, float[3] k2, float[3] each) {{
            t2 = Add(t, step)  u = Cast<to=1>(t2)  on = {going}  k2 = {weight}
            x = {use}  p = Mul(v, k)  v2 = Add(p, x)  each = Neg(v2)
        }}>(n, yes, first, h, w)
        y = {result} }}"""


@pytest.mark.parametrize(
    ("options", "carried", "tests"),
    [
        ({}, 1, False),
        ({"going": "Less(m, u)"}, 2, True),
        ({"start": "1", "use": "Neg(h)"}, 2, True),
        ({"step": "2"}, 2, True),
        ({"use": "Cast<to=1>(t)"}, 2, False),
        ({"weight": "Neg(k)"}, 2, False),
        ({"result": "Neg(count)"}, 2, False),
    ],
)
def test_a_loop_keeps_only_what_it_needs(options, carried, tests):
    result = check_rule(loop(**options), "trim_loops")
    (node,) = (node for node in result.graph.node if node.op_type == "Loop")
    assert (len(node.input) - 2, len(node.output)) == (carried, carried)
    assert ("Less" in operators(result)) == tests
