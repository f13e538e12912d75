import pytest
from shorthand import model

from rewriter import Target
from rewriter.testing import check_rule, operators

# What the rule says that it gives up is not fed.
WITHIN_LIMITS = {
    "target": Target("cells", prefers=["fuse_recurrence"]),
    "sizes": [(3, 2), 1],
    "nonfinite": False,
}
RNN = "a = Gemm(e, W[3,2], W[2]); b = MatMul(h, W[2,2]); s = Add(a, b); g = Tanh(s)"
GRU = """a = Gemm(e, W[3,6], W[6]); b = Gemm<transB=1>(h, W[6,2], W[6]);
    a1, a2, a3 = Split<axis=1>(a, [2,2,2]); b1, b2, b3 = Split<axis=1>(b, [2,2,2]);
    p = Add(a2, b2); u = Sigmoid(p); q = Add(a1, b1); r = Sigmoid(q); m = Mul(r, b3); s = Add(a3, m); n = Tanh(s);
    v = Sub(1.0, u); f = Mul(v, n); k = Mul(u, h); g = Add(k, f)"""
LSTM = """a = MatMul(e, W[3,8]); b = Gemm(h, W[2,8], W[8]); s = Add(a, b); p, q, r, t = Split<axis=1>(s, [2,2,2,2]);
    u = Sigmoid(p); f = Sigmoid(q); n = Tanh(r); o = Sigmoid(t); k = Mul(f, c); v = Mul(u, n); d = Add(k, v);
    w = Tanh(d); g = Mul(o, w)"""


def network(cell, sizes="40,4", trips="40", going="Identity(go)", collected="g"):
    more = ("float[?,2] c,", "float[?,2] d,", "start,", "memory,") if cell is LSTM else [""] * 4
    body = f"""b (int64 i, bool go, {more[0]} float[?,2] h) => (bool on, {more[1]} float[?,2] g, float[?,2] each)
        {{ e = Gather(x, i); on = {going}; {cell}; each = Identity({collected}) }}"""
    inputs = f"float[{sizes},3] x"
    text = f"""dims = Shape(x); length = Gather(dims, 0); first = Gather(x, 0); start = MatMul(first, W[3,2]);
        {more[3]} y, z = Loop({trips}, "", {more[2]} start)"""
    return model(inputs, f"{text} <body = {body}>", "y, z")


@pytest.mark.parametrize(("cell", "name"), [(RNN, "RNN"), (GRU, "GRU"), (LSTM, "LSTM")])
def test_a_loop_of_a_cell_is_one_operator(cell, name):
    left = operators(check_rule(network(cell, "T,B", "length"), "fuse_recurrence", **WITHIN_LIMITS))
    assert name in left and "Loop" not in left


@pytest.mark.parametrize(
    "options",
    [
        {"cell": RNN.replace("Tanh", "Sigmoid")},
        {"cell": RNN.replace("Gemm", "Gemm<alpha=2.0>")},
        {"cell": RNN.replace("W[2,2]", "W[2,1]")},
        {"cell": RNN.replace("W[2])", "W[4,2])")},
        {"cell": GRU.replace("1.0", "2.0")},
        {"cell": GRU.replace("Sub(1.0, u)", "Sub(1.0, r)")},
        {"cell": GRU.replace("Mul(r, b3); s = Add(a3", "Mul(r, a3); s = Add(b3")},
        {"cell": RNN, "collected": "s"},
        {"cell": RNN, "trips": "39"},
        {"cell": RNN, "going": "Less(i, 2)"},
    ],
)
def test_another_loop_stays(options):
    check_rule(network(**options), "fuse_recurrence", fires=False, **WITHIN_LIMITS)


def test_without_a_request_the_loop_stays():
    check_rule(network(GRU, "T,B", "length"), "fuse_recurrence", fires=False)
