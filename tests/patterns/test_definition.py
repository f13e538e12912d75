"""A faulty pattern fails when its rule is defined."""

import random

import pytest

from rewriter import RuleError, optimize, rule
from rewriter.testing import parse


@pytest.mark.parametrize(
    ("pattern", "complaint"),
    [
        ("Relu(x", "not a Python expression"),
        ("", "must start with an operator"),
        ("x", "must start with an operator"),
        ("Relu(x) | x", "must start with an operator"),
        ("Sigmiod(x)", "no operator 'Sigmiod'. Did you mean 'Sigmoid'?"),
        ("ai.onnx.ml.Scalar(x)", "Did you mean 'Scaler'?"),
        ("op.Relu(x)", "take no `op.`"),
        ("Relu(x).Abs(x)", "is not a domain"),
        ("Relu(x)(x)", "is not an operator"),
        ("Relu(x, y)", "Relu does not take 2 operands"),
        ("Add(x)", "Add does not take 1 operand"),
        ("Softmax(x, axes=1)", "no attribute 'axes'. Did you mean 'axis'?"),
        ("Softmax(x, axis=1, axis=2)", "names an attribute twice"),
        ("Squeeze(x, axes=a)", "'axes' is an operand of Squeeze"),
        ("Softmax(x, axis=Relu(y))", "has no meaning"),
        ("x + 'text'", "cannot be an operand"),
        ("x + b''", "cannot be an operand"),
        ("Relu(x ** 2)", "has no meaning"),
        ("Max(*rest, x)", "has no meaning"),
        ("Max(x, *Relu(y))", "take a name"),
        ("Relu(n := x)", "is not the result of an operator"),
        ("Relu(x[0])", "is not the result of an operator"),
        ("TopK(x, k)[1]", "take `outs`"),
        ("x + out", "'out' always stands for"),
        ("Relu(input)", "does not bind the parameter 'x'"),
        ("Relu(x) | Abs(y)", "needs `| None`"),
        (" + ".join("xabcdefghijk"), "more than 1024 ways"),
    ],
)
def test_faulty_patterns(pattern, complaint):
    def faulty(x): ...

    with pytest.raises(RuleError) as caught:
        rule(pattern)(faulty)
    assert complaint in str(caught.value)
    assert f"'faulty' ({__file__}:{faulty.__code__.co_firstlineno})" in str(caught.value)


def test_faulty_functions():
    def annotated(x: "Valeu"): ...  # noqa: F821

    with pytest.raises(RuleError, match="annotation cannot be read: name 'Valeu'"):
        rule("Relu(x)")(annotated)
    with pytest.raises(RuleError, match="'parts' is variadic"):
        rule("Max(*parts)")(lambda *parts: None)
    with pytest.raises(RuleError, match="takes a pattern"):
        rule(annotated)
    with pytest.raises(RuleError, match="takes several patterns at once"):
        rule("Abs(x)")(rule("Relu(x)")(lambda x: x))


LEAVES = ["x", "x", "y", "_", "out", "1", "-0.5", "1e999", "None", "True", "[0, 1]", "[]", "'a'", "{}", "..."]
FORMS = [
    *("Relu({})", "Add({}, {})", "Clip({}, {}, {})", "Any({}, *_)", "Max({}, *y)", "Max(*x)", "Elu({}, **x)"),
    *("Softmax({}, axis={})", "TopK({}, {})[1]", "acme.Thing({}, k={})", "(Relu | View)({}, *_)"),
    *("(x := {})", "({} | {})", "({} * {})", "-{}", "{}[0]"),
]
MODEL = """g (float[2, 2] a) => (y, z) <float one = {1}, int64[1] k = {1}> {
    b = Relu(a)  c = Add(b, one)  d = Mul(c, b)  e = Clip(d, "", one)  f = Max(e, a, b)  g = Softmax(f)
    v, z = TopK(g, k)  h = Neg(v)  i = Elu(h)  y = Relu(i)
}"""


def random_pattern(source, depth):
    if depth == 0 or source.random() < 0.2:
        return source.choice(LEAVES)
    form = source.choice(FORMS)
    return form.format(*(random_pattern(source, depth - 1) for _ in range(form.count("{}"))))


def test_any_text_is_refused_cleanly_or_can_be_matched():
    source, accepted, refused, matches = random.Random(0), [], 0, []
    for index in range(3000):
        pattern = random_pattern(source, source.randint(1, 3))
        if index % 3 == 0:
            place = source.randrange(len(pattern))
            pattern = pattern[:place] + source.choice(["", *"()[],.*|:=\n\0é"]) + pattern[place + 1 :]

        def function(x):
            matches.append(x)

        function.__name__ = f"fuzz_{index}"
        try:
            accepted.append(rule(pattern)(function))
        except RuleError:
            refused += 1
    optimize(parse(MODEL), rules=accepted, only=accepted)
    assert min(len(accepted), refused, len(matches)) > 300
