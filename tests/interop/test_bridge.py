"""A release of onnxscript whose private parts have changed."""

import sys

import pytest
from onnxscript import rewriter as theirs
from onnxscript.rewriter.pattern import RewriteRule

from rewriter import RuleError, optimize
from rewriter.testing import operators, parse

MODEL = parse("g (float[n] x) => (float[n] y) { a = Identity(x)  y = Exp(a) }")


def exp_rule(check=None):
    return RewriteRule(lambda op, x: op.Exp(x), lambda op, x: op.Sin(x), check)


def without_the_module(monkeypatch, rule):
    monkeypatch.delitem(sys.modules, "rewriter.interop.onnxscript_rules", raising=False)
    monkeypatch.setitem(sys.modules, "onnxscript.rewriter._pattern_ir", None)
    monkeypatch.delattr(theirs, "_pattern_ir")


def without_an_attribute(monkeypatch, rule):
    del rule._replacement_pattern


def with_other_parameters(monkeypatch, rule):
    rule.try_rewrite = lambda: None


@pytest.mark.parametrize("change", [without_the_module, without_an_attribute, with_other_parameters])
def test_only_the_bridge_breaks(change, monkeypatch):
    change(monkeypatch, rule := exp_rule())
    with pytest.raises(RuleError, match=r"cannot run the rules of onnxscript .* Install onnxscript=="):
        optimize(MODEL, rules=[rule])
    assert operators(optimize(MODEL)) == {"Exp": 1}


def test_a_fault_in_a_rule_is_still_the_rules():
    with pytest.raises(RuleError, match=r"failed at Exp node .*AttributeError"):
        optimize(MODEL, rules=[exp_rule(lambda context, x: x.absent)])
