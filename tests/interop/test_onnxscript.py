"""onnxscript's rules, unchanged."""

import importlib
import pkgutil
import subprocess
import sys

import numpy as np
import onnx_ir as ir
import pytest
from onnxscript.rewriter import ort_fusions
from onnxscript.rewriter.pattern import (
    MatchResult,
    OrValue,
    RewriteRule,
    RewriteRuleClassBase,
    RewriteRuleSet,
)
from onnxscript.rewriter.rules import common, fusion

from rewriter import RuleError, explain, optimize
from rewriter.plugins import select_rules
from rewriter.testing import check_rule, operators, parse

NEGATIONS = "g (float[n] x) => (float[n] y) { a = Neg(x)  b = Neg(a)  y = Relu(b) }"


class TwoNegations(RewriteRuleClassBase):
    def pattern(self, op, x):
        return op.Neg(op.Neg(x))

    def rewrite(self, op, x):
        return op.Identity(x)


@pytest.mark.parametrize(
    "form", [TwoNegations, TwoNegations(), TwoNegations.rule(), RewriteRuleSet([TwoNegations.rule()])]
)
def test_each_form_of_rule(form):
    assert operators(check_rule(NEGATIONS, form)) == {"Relu": 1}


def test_a_plugin_may_mix_both_kinds(write):
    path = write(
        "mixed.py",
        """
        from onnxscript.rewriter.pattern import *
        import rewriter

        anonymous = RewriteRule(lambda op, x: op.Neg(x) * x, lambda op, x: op.Abs(x))

        @rewriter.rule("Relu(x)")
        def ours(x): return x

        class Bare(RewriteRuleClassBase):
            def pattern(self, op, x): return op.Abs(x)
            def rewrite(self, op, x): return x

        class Mould(RewriteRuleClassBase):
            pattern, rewrite = Bare.pattern, Bare.rewrite

        rules = RewriteRuleSet([anonymous, Mould.rule(), Mould.rule()], commute=True)
        """,
    )
    names = [rule.name for rule in select_rules(plugins=[path]).custom]
    assert names == ["anonymous", "ours", "Bare", "Mould", "Mould_2"]


def test_commuted_patterns_and_alternatives():
    def pattern(op, x):
        return OrValue([op.Relu(x), op.Abs(x)]) * 1.0

    rules = RewriteRuleSet([RewriteRule(pattern, lambda op, x: op.Abs(x))], commute=True)
    text = "g (float[n] x) => (float[n] y) <float one = {1}> { a = Abs(x)  y = Mul(one, a) }"
    assert operators(check_rule(text, rules)) == {"Abs": 1}


def test_other_users_and_outputs_are_visible():
    for outputs in ("float[n] y, float[n] a", "float[n] y, float[n] z"):
        text = NEGATIONS.replace("(float[n] y)", f"({outputs})").replace("}", "z = Exp(a) }")
        check_rule(text, TwoNegations, fires=False)
        assert "other uses" in explain(parse(text), TwoNegations)[0].reason
        check_rule(text, TwoNegations.rule(remove_nodes=False))


def test_a_default_is_not_a_constant():
    text = "g (float[n] x) => (float[n] y) <float one = {1}> { a = Mul(x, one)  y = Relu(a) }"
    check_rule(text, common.mul_by_1_rule)
    check_rule(text.replace("] x)", "] x, float one)"), common.mul_by_1_rule, fires=False)


def test_conditions_see_our_shapes_and_nodes_beyond_the_pattern():
    def condition(context, x):
        seen.append((str(x.shape[0]), x.dtype, x.producer().op_type, x.producer().inputs[0].is_graph_input()))
        return MatchResult().fail("just looking")

    seen, model = [], parse("g (float[n] x) => (y) { c = Concat<axis=0>(x, x)  y = Relu(c) }")
    looking = RewriteRule(lambda op, x: op.Relu(x), lambda op, x: x, condition)
    assert explain(model, looking)[0].reason == "just looking"
    assert set(seen) == {("2*n", ir.DataType.FLOAT, "Concat", True)}


def test_old_opsets_keep_their_spelling_both_ways():
    def pattern(op, x, axes):
        return op.Neg(op.ReduceMax(op.Neg(x), axes=axes))

    minimum = RewriteRule(pattern, lambda op, x, axes: op.ReduceMin(x, axes=axes))
    text = "g (float[2, 3] x) => (float[2, 1] y) { a = Neg(x)  b = ReduceMax<axes=[1]>(a)  y = Neg(b) }"
    assert operators(check_rule(text, minimum, at_opset=11, nonfinite=False)) == {"ReduceMin": 1}


def test_constants_as_nodes_and_as_initializers_of_one_name():
    def pattern(op, x):
        return op.Div(x, op.Constant(value_float=4.0))

    def replacement(op, x):
        quarter = op.initializer(ir.tensor(np.float32(0.25)), name="four")
        return op.Mul(op.Mul(x, quarter), op.Constant(value_float=1.0))

    text = """g (float[n] x) => (float[n] y) {
        four = Constant<value_float=4.0>()  a = Div(x, four)  y = Add(a, four)
    }"""
    assert "Div" not in operators(check_rule(text, RewriteRule(pattern, replacement)))


def test_siblings_are_replaced_together():
    def pattern(op, x, a, b, c, d, axes):
        return op.Slice(x, a, b, axes), op.Slice(x, c, d, axes)

    def condition(context, x, a, b, c, d, axes):
        return [value.const_value.numpy().item() for value in (a, b, c, d)] == [0, 2, 2, 4]

    split = RewriteRule(pattern, lambda op, x, **_: op.Split(x, num_outputs=2, _outputs=2), condition)
    head = "g (float[4] x) => (float[2] y) <int64[1] i0 = {0}, int64[1] i2 = {2}, int64[1] i4 = {4}>"
    low, high = "low = Slice(x, i0, i2, i0)", "high = Slice(x, i2, i4, i0)"
    for first, second in ((low, high), (high, low)):
        text = f"{head} {{ {first}  {second}  y = Sub(low, high) }}"
        assert operators(check_rule(text, split)) == {"Split": 1, "Sub": 1}


def test_an_inner_result_is_replaced_too_and_becomes_a_functions_output():
    def pattern(op, x, z):
        total = x + z
        return op.Relu(total), total

    def call(op, x, z):
        return op.AddRelu(x, z, _domain="acme", _version=2, _outputs=2)

    text = "g (float[n] x, float[n] z) => (float[n] y) { t = Add(x, z)  r = Relu(t)  y = Sub(r, t) }"
    result = check_rule(text, RewriteRule(pattern, call, as_function=True))
    assert [node.op_type for node in result.graph.node] == ["AddRelu", "Sub"]
    assert ("acme", 2) in [(entry.domain, entry.version) for entry in result.opset_import]


def test_setup_and_cleanup_surround_each_try():
    class Stateful(TwoNegations):
        def setup(self):
            calls.append("setup")

        def cleanup(self):
            calls.append("cleanup")

    calls = []
    optimize(parse(NEGATIONS), rules=[Stateful])
    assert calls == ["setup", "cleanup"]


@pytest.mark.parametrize(
    ("replacement", "complaint"),
    [(lambda op, x: 1 / 0, "ZeroDivisionError"), (lambda op, x: op.Cast(x, to=7), "by int64")],
)
def test_faults_are_located(replacement, complaint):
    with pytest.raises(RuleError, match=complaint) as caught:
        optimize(parse(NEGATIONS), rules=[RewriteRule(lambda op, x: op.Neg(x), replacement)])
    assert f"{__file__}:{replacement.__code__.co_firstlineno}" in str(caught.value)


def test_all_rules_that_onnxscript_ships_load_and_run_together():
    found = (
        m
        for package in (common, fusion, ort_fusions)
        for m in pkgutil.iter_modules(package.__path__, f"{package.__name__}.")
    )
    modules = [importlib.import_module(module.name) for module in found if "_test" not in module.name]
    text = """g (float[n, 1, 4] x) => (float[4, n, 1] y)
        <float[1, 1, 1] w = {2}, float[1] a = {3}, float[1] b = {4}> {
        c = Conv(x, w)  d = BatchNormalization(c, a, b, a, b)
        t = Transpose<perm=[1, 0, 2]>(d)  y = Transpose<perm=[2, 1, 0]>(t)
    }"""
    for name in ("FuseBatchNormIntoConv", "TransposeTranspose"):
        assert operators(check_rule(text, name, rules=modules)) == {"Conv": 1, "Transpose": 1}


def test_onnxscript_and_onnx_ir_are_imported_only_when_needed(write):
    plugin = write("plain.py", "import rewriter\nr = rewriter.rule('Relu(x)')(lambda x: x)")
    script = f"""if True:
        import sys, onnx, rewriter
        model = onnx.parser.parse_model('<ir_version: 8, opset_import: ["": 18]> {NEGATIONS}')
        rewriter.explain(model, "<lambda>", plugins=[{plugin!r}])
        print([name for name in ("onnxscript", "onnx_ir") if name in sys.modules])
    """
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "[]"
