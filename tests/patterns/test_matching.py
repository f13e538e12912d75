"""What each piece of pattern syntax matches, and what it binds."""

import pytest

from rewriter import Constant, Ints, Known, Unshared, Value, need, optimize, rule
from rewriter.testing import parse

STORED = """float half = {0.5}, float tenth = {0.1}, float tiny = {1e-12}, float[1, 1, 1] deep = {0.5},
    float[3] row = {1, 2, 3}, int64[1] one = {1}, int64[2] flat = {0, -1}, float default = {0.5}"""


def bindings(pattern, body, function=lambda: None, opset=18, outputs="y"):
    """The arguments of each distinct match, with values given by name."""
    seen = []

    def plain(argument):
        if isinstance(argument, list):
            return [plain(item) for item in argument]
        return argument.name if isinstance(argument, Value) else argument

    def record(*arguments):
        if (found := tuple(map(plain, arguments))) not in seen:
            seen.append(found)

    record.__wrapped__, record.__annotations__ = function, function.__annotations__
    text = f"""<ir_version: 8, opset_import: ["": {opset}, "acme": 1, "com.acme": 1, "a-b": 1]>
        g (float[3, 3] a, float[3, 3] b, float default) => ({outputs}) <{STORED}> {{ {body} }}"""
    optimize(parse(text), rules=[rule(pattern)(record)], only=["record"])
    return seen


@pytest.mark.parametrize(
    ("pattern", "fits", "does_not_fit"),
    [
        ("Relu(Neg(x))", "t = Neg(a) y = Relu(t)", "t = Abs(a) y = Relu(t)"),
        ("Relu(Neg(x))", "t = Neg(a) y = Relu(t)", "y = Relu(a)"),
        ("x + z", "y = Add(a, b)", "y = Sub(a, b)"),
        ("x - z", "y = Sub(a, b)", "y = Add(a, b)"),
        ("x * z", "y = Mul(a, b)", "y = MatMul(a, b)"),
        ("x / z", "y = Div(a, b)", "y = Mul(a, b)"),
        ("x @ z", "y = MatMul(a, b)", "y = Mul(a, b)"),
        ("-x", "y = Neg(a)", "y = Abs(a)"),
        ("x - x", "y = Sub(a, a)", "y = Sub(a, b)"),
        ("_ - _", "y = Sub(a, b)", "y = Add(a, b)"),
        ("x * 0.5", "y = Mul(half, a)", "y = Mul(tenth, a)"),
        ("x - 0.5", "y = Sub(a, half)", "y = Sub(half, a)"),
        ("x * 0.1", "y = Mul(a, tenth)", "y = Mul(a, b)"),
        ("x + 1e-12", "y = Add(a, tiny)", "y = Add(a, half)"),
        ("x * 0.5", "y = Mul(a, half)", "y = Mul(a, deep)"),
        ("x * 0.5", "y = Mul(a, half)", "y = Mul(a, default)"),
        ("Reshape(x, [0, -1])", "y = Reshape(a, flat)", "y = Unsqueeze(a, one)"),
        ("x + [1, 2, 3]", "y = Add(a, row)", "y = Add(a, half)"),
        ("Clip(x, None, _)", 'y = Clip(a, "", half)', "y = Clip(a, tenth, half)"),
        ("(Relu | Tanh)(x)", "y = Tanh(a)", "y = Abs(a)"),
        ("Abs(Neg(x) | Relu(x))", "t = Relu(a) y = Abs(t)", "t = Tanh(a) y = Abs(t)"),
        ("View(x, *_)", "y = Flatten(a)", "y = Transpose(a)"),
        ("Reduce(x)", "y = ReduceMax(a)", "y = Relu(a)"),
        ("Unary(x)", "y = Erf(a)", "y = Softmax(a)"),
        ("Broadcasting(x, z)", "y = Pow(a, b)", "y = MatMul(a, b)"),
        ("Elementwise(*_)", "y = Max(a, b, a)", "y = Softmax(a)"),
        ("Relu(Any(*_))", "t = acme.Thing(a) y = Relu(t)", "y = Relu(a)"),
        ("Softmax(x, axis=-1)", "y = Softmax(a)", "y = Softmax<axis=0>(a)"),
        ("Transpose(x, perm=[1, 0])", "y = Transpose<perm=[1, 0]>(a)", "y = Transpose<perm=[0, 1]>(a)"),
        ("Elu(x, alpha=0.1)", "y = Elu<alpha=0.1>(a)", "y = Elu(a)"),
        ("Neg(TopK(x, k)[1])", "v, i = TopK(a, one) y = Neg(i)", "v, i = TopK(a, one) y = Neg(v)"),
        ("acme.Relu(x)", "y = acme.Relu(a)", "y = Relu(a)"),
        ("Relu(x)", "y = Relu(a)", "y = acme.Relu(a)"),
        ("com.acme.Thing(x)", "y = com.acme.Thing(a)", "y = acme.Thing(a)"),
        ('"com.acme".Thing(x)', "y = com.acme.Thing(a)", "y = com.acme.Other(a)"),
        ("ai.onnx.Relu(x)", "y = Relu(a)", "y = acme.Relu(a)"),
        ("Relu(\n  x  # a comment\n)", "y = Relu(a)", "y = Abs(a)"),
    ],
)
def test_syntax(pattern, fits, does_not_fit):
    assert bindings(pattern, fits) == [()]
    assert bindings(pattern, does_not_fit) == []


def test_a_tiny_constant_is_not_zero():
    assert bindings("x + 0", "y = Add(a, tiny)") == []


@pytest.mark.parametrize(
    ("careless", "careful", "body"),
    [
        ("Gemm(x, w)", "Gemm(x, w, bias)", "y = Gemm(a, b, row)"),
        ("Gemm(x, w)", "Gemm(x, w, transB=flag)", "y = Gemm<transB=1>(a, b)"),
        ("Gemm(x, w, transB=flag)", "Gemm(x, w, **_)", "y = Gemm<transB=1, alpha=2.0>(a, b)"),
        ("Gemm(x, w, *rest)", "Gemm(x, *_)", "y = Gemm<transB=1>(a, b, row)"),
        ("Gemm(x, w, **_)", "Gemm(x, w, *rest, **_)", "y = Gemm<transB=1>(a, b, row)"),
        ("Relu(Transpose(x))", "Relu(Transpose(x, perm=_))", "t = Transpose<perm=[0, 1]>(a) y = Relu(t)"),
        ("Max(x, z)", "Max(*parts)", "y = Max(a, b, row)"),
        ("TopK(x, k)", "TopK(x, k)[0]", "y, i = TopK(a, one)"),
        ("acme.Thing(x)", "acme.Thing(x, level=2)", "y = acme.Thing<level=2>(a)"),
    ],
)
def test_nothing_can_be_overlooked(careless, careful, body):
    assert bindings(careless, body) == []
    assert bindings(careful, body) == [()]


def test_an_attribute_at_its_default_need_not_be_named():
    assert bindings("Gemm(x, w)", "y = Gemm<transB=0, alpha=1.0>(a, b)") == [()]


def test_an_old_opsets_attribute_is_an_operand_that_cannot_be_overlooked():
    def function(axes: Ints): ...

    assert bindings("ReduceMax(x)", "y = ReduceMax<axes=[1]>(a)", opset=11) == []
    assert bindings("ReduceMax(x, axes)", "y = ReduceMax<axes=[1]>(a)", function, opset=11) == [((1,),)]
    assert bindings("ReduceMax(x, axes)", "y = ReduceMax(a, one)", function) == [((1,),)]


@pytest.mark.parametrize(
    ("pattern", "body", "function", "expected"),
    [
        ("x + z", "y = Add(a, b)", lambda x, z: None, [("a", "b"), ("b", "a")]),
        ("x - z", "y = Sub(a, b)", lambda z, x, out: None, [("b", "a", "y")]),
        ("Relu(n := -x)", "t = Neg(a) y = Relu(t)", lambda n, x: None, [("t", "a")]),
        ("Max(x, *rest)", "y = Max(a, b, row)", lambda x, rest: None, [("a", ["b", "row"])]),
        ("Softmax(x, axis=axis)", "y = Softmax(a)", lambda axis: None, [(-1,)]),
        ("Elu(x, **all)", "y = Elu(a)", lambda all: None, [({"alpha": 1.0},)]),
        ("TopK(x, k)", "y, i = TopK(a, one)", lambda outs: None, [(["y", "i"],)]),
        ("Relu(x)", "y = Relu(a)", lambda x, *, own=1: None, [("a",)]),
    ],
)
def test_bindings(pattern, body, function, expected):
    assert bindings(pattern, body, function) == expected


@pytest.mark.parametrize(
    ("annotation", "operand", "expected"),
    [
        (Value, "half", [("half",)]),
        (Value, '""', []),
        (Value | None, '""', [(None,)]),
        (Constant, "half", [("half",)]),
        (Constant, "default", []),
        (Constant | None, '""', [(None,)]),
        (float, "half", [(0.5,)]),
        (float, "default", []),
        (float | None, '""', [(None,)]),
        (Ints, "half", []),
    ],
)
def test_annotations(annotation, operand, expected):
    def function(low: annotation): ...

    assert bindings("Clip(_, low, _)", f"y = Clip(a, {operand}, tenth)", function) == expected


def test_unshared_excludes_other_users_and_outputs():
    def function(n: Unshared): ...

    pattern, body = "Relu(n := Neg(x))", "t = Neg(a) y = Relu(t) z = Abs(t)"
    assert bindings(pattern, body, function) == [("t",)]
    assert bindings(pattern, body, function, outputs="y, z") == []
    assert bindings(pattern, body, function, outputs="y, t") == []


def test_a_name_that_one_alternative_lacks_is_none_there():
    def function(bias: Value | None): ...

    assert bindings("x @ w | Gemm(x, w, bias)", "y = MatMul(a, b)", function) == [(None,)]


def test_calling_a_rule_calls_its_function():
    @rule("Relu(x)")
    def keep(x):
        need(x)
        return x

    assert keep(7) == 7


def test_known_asks_for_contents():
    def result(out: Known): ...

    assert bindings("Neg(_)", "s = Shape(a) t = Neg(a) y = Neg(t)", result) == []
    assert bindings("Neg(_)", "s = Shape(a) y = Neg(s)", result) == [("y",)]
