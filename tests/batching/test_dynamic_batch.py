import numpy as np
import pytest
from batching.items import assert_items_agree, batch_axis, freed_and_checked
from shorthand import model

import rewriter
from rewriter import OptionError
from rewriter.testing import parse

X, IMAGE, TOKENS = "float[1,4,6] x", "float[1,2,4,4] x", "float[1,n,6] x"
BRANCHES = (
    "<then_branch = a () => (float p) { p = Relu(x) }, else_branch = b () => (float q) { q = Neg(%s) }>"
)

FREED = {
    "a target": (X, "y = Reshape(x, [1,24])"),
    "a target with -1": (X, "y = Reshape(x, [1,-1,2])"),
    "a target with 0": (TOKENS, "y = Reshape(x, [0,0,2,3])"),
    "dynamic rows": (TOKENS, "r = Reshape(x, [-1,6]); g = Gemm(r, W[6,2], W[2]); y = Reshape(g, [1,-1,2])"),
    "a computed target": (TOKENS, "s = Shape<end=2>(x); t = Concat<axis=0>(s, [3,2]); y = Reshape(x, t)"),
    "heads, with a bias": (X, "h = Reshape(x, [2,2,6]); b = Add(h, W[2,2,6]); y = Reshape(b, [1,24])"),
    "heads, with a mask": (f"{X}, float[1,2,6] k", "h = Reshape(x, [2,2,6]); y = Add(h, k)"),
    "time first": (
        X,
        "t = Transpose<perm=[1,0,2]>(x); h = Reshape(t, [4,2,3]); q = Transpose<perm=[1,0,2]>(h);"
        "k = Transpose<perm=[1,2,0]>(h); y = MatMul(q, k)",
    ),
    "rows in the middle": (
        X,
        "t = Transpose<perm=[1,0,2]>(x); r = Reshape(t, [4,6]); b = Add(r, W[4,6]); y = Reshape(b, [4,1,6])",
    ),
    "another axis of size 1": ("float[1,6] x", "r = Reshape(x, [1,1,6]); y = Concat<axis=0>(r, W[2,1,6])"),
    "a class token": (X, "y = Concat<axis=1>(W[1,1,6], x)"),
    "a lower rank": (f"{X}, float[1,6] k", "y = Mul(x, k)"),
    "Expand": ("float[1,1,6] x", "y = Expand(x, [2,1,4,6])"),
    "Expand of heads": (X, "h = Reshape(x, [4,1,6]); y = Expand(h, [4,2,6])"),
    "Flatten": (IMAGE, "y = Flatten(x)"),
    "Flatten at 0": (TOKENS, "y = Flatten<axis=0>(x)"),
    "Squeeze": (TOKENS, "s = Squeeze(x, [0]); m = MatMul(s, W[6,2]); y = Unsqueeze(m, [0])"),
    "Squeeze of all": ("float[1,4,1] x", "s = Squeeze(x); y = Add(s, W[4])"),
    "a whole Slice": (X, "y = Slice(x, [0,1], [1,3])"),
    "Resize to sizes": (IMAGE, 'y = Resize<mode="linear">(x, "", "", [1,2,7,5])'),
    "Resize by scales": (IMAGE, 's = Constant<value_floats=[1.0,1.0,2.0,2.0]>(); y = Resize(x, "", s)'),
    "its own size": (TOKENS, "s = Size(x); f = Cast<to=1>(s); y = Div(x, f)"),
    "an initial state": (
        X,
        't = Transpose<perm=[1,0,2]>(x); a, y = GRU<hidden_size=2>(t, W[1,6,6], W[1,6,2], "", "", W[1,1,2])',
    ),
    "a table": ("int64[1,n] x", "y = Gather(W[5,3], x)"),
    "its own rows": (
        f"{TOKENS}, int64[1] i",
        "c = Concat<axis=1>(x, x); f = Flatten<axis=2>(c); y = Gather(f, i)",
    ),
    "its own tokens": (f"{X}, int64[1,3] i", "y = Gather<axis=1>(x, i)"),
    "shared rows": (X, "f = Reshape(x, [4,6]); y = Gather(f, [3,-4,1])"),
    "GatherND": (X, "i = Reshape([0,1,-1,-2], [1,2,2]); y = GatherND(x, i)"),
    "ScatterND": (X, "i = Reshape([0,1,0,3], [1,2,2]); u = Slice(x, [1], [3], [1]); y = ScatterND(x, i, u)"),
    "ScatterND into zeros": (X, "i = Reshape([0], [1,1]); y = ScatterND(W[1,4,6], i, x)"),
    "a sequence": (X, "s = SplitToSequence<axis=1, keepdims=0>(x); y = SequenceAt(s, 2)"),
    "a constant output": (X, "y = Neg(W[1,3])"),
}
MIXING = {
    "a mean": (X, "y = ReduceMean(x, [0])"),
    "a mean of all": (X, "y = ReduceMean(x)"),
    "Softmax": ("float[1,1,6] x", "y = Softmax<axis=0>(x)"),
    "Softmax of merged rows": (X, "r = Reshape(x, [4,6]); y = Softmax<axis=0>(r)"),
    "similarities": ("float[1,6] x", "t = Transpose(x); y = MatMul(x, t)"),
    "a covariance": ("float[1,6] x", "y = Gemm<transA=1>(x, x)"),
    "Concat": (X, "y = Concat<axis=0>(x, x)"),
    "the first item": (X, "y = Gather(x, 0)"),
    "CumSum": (X, "y = CumSum(x, 0)"),
    "Pad": (X, "y = Pad(x, [1,0,0,0,0,0])"),
    "Expand": (X, "y = Expand(x, [2,4,6])"),
    "a broadcast": (X, "y = Add(x, W[2,4,6])"),
    "a part of merged rows": (X, "r = Reshape(x, [4,6]); y = Slice(r, [0], [2])"),
    "Resize": (IMAGE, 'y = Resize(x, "", "", [2,2,4,4])'),
    "a scale for all": (X, "y, s, z = DynamicQuantizeLinear(x)"),
    "indices that count images": (IMAGE, "p, y = MaxPool<kernel_shape=[2,2]>(x)"),
    "NonZero": (X, "y = NonZero(x)"),
    "a shape from the data": (f"{X}, int64[1] s", "y = Reshape(x, s)"),
    "a scalar": ("float[1,1] x", "y = Squeeze(x)"),
    "noise": (X, "y = RandomNormal<shape=[1,4,6]>()"),
}


def shapes(infos):
    return [[dim.dim_param or dim.dim_value for dim in info.type.tensor_type.shape.dim] for info in infos]


@pytest.mark.parametrize("name", FREED)
def test_each_item_gets_its_own_result(name):
    freed = freed_and_checked(model(*FREED[name]))
    assert batch_axis(freed.graph.input[0]) == 0
    assert "batch" in str(shapes(freed.graph.output))


@pytest.mark.parametrize("name", MIXING)
def test_a_node_that_may_mix_the_items_is_named(name):
    original = model(*MIXING[name])
    original.graph.node[-1].name = "culprit"
    with pytest.raises(OptionError, match=r"cannot be freed at the \w+ node 'culprit'"):
        rewriter.optimize(original, dynamic_batch=True)


def test_interleaved_items_are_no_output():
    body = "h = Reshape(x, [2,2,6]); t = Transpose<perm=[1,0,2]>(h); r = Reshape(t, [4,6]); y = Softmax(r)"
    with pytest.raises(OptionError, match="interleaved in the output 'y'"):
        rewriter.optimize(model(X, body), dynamic_batch=True)


def test_an_unknown_operator_is_refused_only_on_the_batch():
    text = (
        '<ir_version: 8, opset_import: ["": 18, "a": 1]> g (float[1,2] x, float[2] k) => (float[1,2] y) {%s}'
    )
    with pytest.raises(OptionError, match="Odd node 'y'"):
        rewriter.optimize(parse(text % "y = a.Odd(x)"), dynamic_batch=True)
    freed = rewriter.optimize(parse(text % "z = a.Odd(k) y = Relu(x)"), dynamic_batch=True)
    assert shapes(freed.graph.output) == [["batch", 2]]


@pytest.mark.parametrize("opset", [7, 9, 11])
def test_old_opsets(opset):
    body = "c = Concat<axis=1>(W[1,1,6], x); s = Squeeze<axes=[0]>(c); y = Reshape(s, [1,30])"
    freed_and_checked(model(X, body, opset=opset))


@pytest.mark.parametrize(
    ("condition", "other"), [("c = Identity(k)", "x"), ("c = Identity(k)", "w"), ("c = Less(one, one)", "w")]
)
def test_branches(condition, other):
    text = f"""g (float[1,2] x, bool k) => (float[1,2] y) <float[1,2] w = {{1, 2}}, float one = {{1}}> {{
        {condition}  y = If(c) {BRANCHES % other} }}"""
    original = parse(text.replace("float p", "float[1,2] p").replace("float q", "float[1,2] q"))
    assert shapes(freed_and_checked(original).graph.output) == [["batch", 2]]


def test_a_condition_from_the_data_is_refused():
    with pytest.raises(OptionError, match="If node 'y': each item may take its own way"):
        rewriter.optimize(
            parse(f"g (float[1,2] x, bool[1] c) => (y) {{ y = If(c) {BRANCHES % 'x'} }}"), dynamic_batch=True
        )


def test_a_loop_whose_state_takes_up_the_batch():
    original = parse("""g (float[1,3,2] x) => (float[1,2] y, float[3,1,2] all)
        <int64 n = {3}, bool go = {1}, float[1,2] start = {1, 2}, int64[2] row = {1, 2}> {
        y, all = Loop(n, go, start) <body = b (int64 i, bool c, float[1,2] h) => (bool d, float[1,2] g, float[1,2] o) {
            d = Identity(c)  o = Reshape(h, row)  step = Gather<axis=1>(x, i)  g = Mul(h, step) }> }""")
    assert shapes(freed_and_checked(original).graph.output) == [["batch", 2], [3, "batch", 2]]


def test_a_recurrent_state_has_the_batch_on_its_second_axis():
    body = 't = Transpose<perm=[1,0,2]>(x); a, y = RNN<hidden_size=2>(t, W[1,2,6], W[1,2,2], "", "", h)'
    freed = freed_and_checked(model(f"{X}, float[1,1,2] h, float[3] unused", body))
    assert shapes(freed.graph.input) == [["batch", 4, 6], [1, "batch", 2], [3]]


def test_axes_can_be_named():
    original = model("float[4,1,6] x, float[1] scale", "y = Mul(x, scale)")
    freed = rewriter.optimize(original, batch_axes={"x": 1, "scale": None})
    assert shapes(freed.graph.input) == [[4, "batch", 6], [1]]
    assert_items_agree(original, freed)


def test_a_dim_that_was_only_renamed_is_freed_under_its_name():
    original = model("float[N,4,6] x", "y = Reshape(x, [1,24])")
    before = original.SerializeToString()
    freed = rewriter.optimize(original, dynamic_batch=True, report=(report := rewriter.Report()))
    assert shapes(freed.graph.output) == [["N", 24]]
    assert original.SerializeToString() == before
    assert report.operators_before == {"Reshape": 1}


@pytest.mark.parametrize(
    ("axes", "message"),
    [
        ({}, "no input begins with"),
        ({"z": 0}, "no input 'z'"),
        ({"x": 2}, "no axis 2"),
        ({"x": 0}, "size 4, not 1"),
    ],
)
def test_wrong_axes(axes, message):
    with pytest.raises(OptionError, match=message):
        rewriter.optimize(model("float[4,6] x", "y = Relu(x)"), dynamic_batch=True, batch_axes=axes)


def random_model(rng):
    """A chain of operators on shapes that have many axes of size 1, where the batch is easily lost."""
    shapes, lines = [(1, 2, 1, 6)], []
    for step in range(rng.integers(2, 7)):
        x, shape = f"v{step}", shapes[-1]
        axis = int(rng.integers(len(shape)))
        order, view = rng.permutation(len(shape)).tolist(), [1] * int(rng.integers(1, 5))
        size = int(np.prod(shape))
        for factor in (2, 3):
            while size % factor == 0:
                view[rng.integers(len(view))] *= factor
                size //= factor
        mate = rng.choice([i for i, other in enumerate(shapes) if other == shape])
        text, result = [
            (f"Reshape({x}, {view})", view),
            (f"Reshape({x}, {view})", view),
            (f"Transpose<perm={order}>({x})", [shape[i] for i in order]),
            (f"Softmax<axis={axis}>({x})", shape),
            (f"Add({x}, W{list(shape[axis:])})", shape),
            (f"Mul({x}, v{mate})", shape),
            (f"MatMul({x}, W[{shape[-1]},{shape[-1]}])", shape),
            (
                f"Gather<axis={axis}>({x}, {rng.integers(-shape[axis], shape[axis], shape[axis]).tolist()})",
                shape,
            ),
            (
                f"Concat<axis={axis}>({x}, v{mate})",
                [size * (1 + (i == axis)) for i, size in enumerate(shape)],
            ),
        ][rng.integers(9)]
        lines.append(f"v{step + 1}={text}".replace(" ", ""))
        shapes.append(tuple(result))
    return model("float[1,2,1,6] v0", ";".join(lines), outputs=f"v{len(lines)}")


def test_random_models_are_right_or_refused():
    rng, count = np.random.default_rng(0), 0
    for _ in range(80):
        original = random_model(rng)
        try:
            freed = rewriter.optimize(original, dynamic_batch=True)
        except OptionError:
            continue
        assert_items_agree(original, freed)
        count += 1
    assert count >= 30
