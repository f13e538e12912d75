"""A faulty plugin is named with its file and line, and the caller's model stays as it was."""

import onnx_ir as ir
import pytest

from rewriter import RuleError, optimize
from rewriter.testing import parse

HEADER = "from rewriter import *\n"
MODEL = """<ir_version: 8, opset_import: ["": 18, "acme": 1]>
g (float[n, 3] x) => (float[n, 3] y) { r = Relu(x)  t = Neg(r)  y = acme.Thing(t) }"""
ON_RELU = '@rule("Relu(x)")\ndef culprit(x, out):\n    '
ON_THING = '@infers("acme.Thing")\ndef culprit(node, x):\n    '
# Each of these acts on a node's user, so that a turn of the loop takes two sweeps and makes no long lineage.
SEESAW = """@rule("Relu(x)", phase=Phase.FUSE)
def culprit(x, out):
    need(all(user.op == "Sin" for user in out.users))
    return {user.out: op.Neg(%s) for user in out.users}
@rule("Neg(r := Relu(_))", phase=Phase.FUSE)
def partner(r):
    return op.Sin(r)
"""


@pytest.mark.parametrize(
    ("source", "line", "complaint"),
    [
        ("x = 1\nimport no_such_module", 3, "failed to import: ModuleNotFoundError"),
        ("def broken(:", 2, "failed to import: SyntaxError"),
        ("import json\njson.loads('')", 3, "failed to import: JSONDecodeError"),
        ("raise SystemExit(3)", 2, "failed to import: SystemExit"),
        ('@rule("Rleu(x)")\ndef culprit(x): ...', 2, "Did you mean 'Relu'"),
        ('@infers("Thing")\ndef culprit(x): ...', 2, "with its domain"),
        ("@rule\ndef culprit(x): ...", 2, "takes a pattern"),
        (ON_RELU + "return x.shape[5]", 4, "failed at Relu node 'r': IndexError"),
        (ON_RELU + "return __import__('json').loads('')", 4, "JSONDecodeError"),
        (ON_RELU + "return 0", 2, "returned a int"),
        (ON_RELU + "return [x, x]", 2, "not a value for each result"),
        (ON_RELU + "return {out: 0}", 2, "not a value"),
        (ON_RELU + "return op.Cast(x, to=7)", 2, "by int64[n, 3]"),
        (ON_RELU + "return op.Unsqueeze(x, [0])", 2, "by float[1, n, 3]"),
        (ON_RELU + "return op.Concat(x, x, axis=1)", 2, "by float[n, 6]"),
        (ON_RELU + "return op.Abs(out)", 2, "would make a cycle"),
        (ON_RELU + "return out.users[0].out", 2, "would make a cycle"),
        (ON_RELU + "return op.Relu(x)", 2, "does not end"),
        (ON_RELU + "return op.Relu(op.Relu(x))", 2, "does not end"),
        (ON_RELU + "return op.Add(op.Relu(op.Sin(x)), op.Relu(op.Cos(x)))", 2, "does not end"),
        (ON_RELU + 'return op.Elu(x)\n@rule("Elu(x)")\ndef partner(x): return op.Relu(x)', 2, "'partner'"),
        (ON_RELU + "return op.Max(x, op.Identity(x))\n"
         '@rule("Max(x, x)")\ndef partner(x): return op.Relu(x)', 2, "'partner'"),
        (SEESAW % "op.Relu(x)", 2, "'partner'"),
        (SEESAW % "op.Relu(op.Neg(op.Relu(x)))", 2, "'partner'"),
        (ON_THING + "return x.shape[5]", 4, "failed at Thing node 'y': IndexError"),
        (ON_THING + "return x.shape", 2, "not Facts(dtype, shape)"),
        (ON_THING + "return Facts(x.dtype, ('n', 3))", 2, "not Facts(dtype, shape)"),
        (ON_THING + "return Facts('float', x.shape)", 2, "not Facts(dtype, shape)"),
        (ON_RELU.replace('")', '", as_function=True)') + "return op.Abs(x)", 2, "one node of its own domain"),
    ],
)  # fmt: skip
def test_the_culprit_is_named(write, source, line, complaint):
    path, model = write("faulty.py", HEADER + source), parse(MODEL)
    with pytest.raises(RuleError) as caught:
        optimize(model, plugins=[path], only=["faulty", "idle", "engine"] if "@rule" in source else None)
    assert f"{path}:{line})" in str(caught.value)
    assert complaint in str(caught.value)
    assert model == parse(MODEL)


def test_a_module_that_misses_another_is_faulty_and_not_absent(write):
    path = write("needy.py", "\n\nimport no_such_module")
    with pytest.raises(RuleError, match=f"'needy' failed to import.*{path}:1"):
        optimize(parse(MODEL), plugins=["needy"])


def test_a_plugin_without_rules_is_an_error(write):
    with pytest.raises(RuleError, match="has no rules"):
        optimize(parse(MODEL), plugins=[write("bare.py", "def forgotten(x): return x")])


def test_an_onnx_ir_model_stays_as_it_was_too(write):
    source = f'{HEADER}{ON_RELU}return x\n@rule("Neg(x)")\ndef late(x): return 1 / 0'
    model = ir.from_proto(parse(MODEL))
    before = ir.to_proto(model)
    with pytest.raises(RuleError, match="ZeroDivisionError"):
        optimize(model, plugins=[write("late.py", source)])
    assert ir.to_proto(model) == before
