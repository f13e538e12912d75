"""The guides' code runs, and the reference is current."""

import ast
import re
from collections import namedtuple
from pathlib import Path

import onnx
import pytest

import rewriter
from rewriter import Dim, Facts, Node, Value
from rewriter.graph.facts import Bounds
from rewriter.graph.nodes import Graph
from rewriter.graph.tensors import Tensor
from rewriter.operators import Operator
from rewriter.patterns.builder import Builder
from rewriter.plugins import built_in_rules
from rewriter.plugins.reference import rule_reference

DOCS = Path(__file__).parents[2] / "docs"


@pytest.mark.parametrize("page", ["writing-rules.md", "plugins.md"])
def test_the_code_runs_and_prints_what_the_page_shows(page, tmp_path, capsys):
    text = (DOCS / page).read_text()
    code, shown = ("".join(re.findall(rf"```{kind}\n(.*?)```", text, re.S)) for kind in ("python", "text"))
    assert "check_rule(" in code
    (path := tmp_path / "my_rules.py").write_text(code)
    exec(compile(code, path, "exec"), {"__name__": "my_rules"})
    assert capsys.readouterr().out.replace(str(path), path.name) == shown


@pytest.mark.skipif(not onnx.defs.has("GeGLU"), reason="some patterns leave out what this onnx lacks")
def test_the_rule_reference_is_current():
    command = "python -m rewriter.plugins.reference > docs/rules.md"
    assert (DOCS / "rules.md").read_text() == rule_reference(), f"Run `{command}`."


def test_each_built_in_rule_says_what_it_does():
    assert [rule.name for rule in built_in_rules() if not rule.summary] == []


def test_the_built_in_rules_use_only_names_that_the_manual_gives():
    pages = (page for page in DOCS.glob("*.md") if page.name not in ("rules.md", "architecture.md"))
    code = " ".join(
        part for page in pages for part in re.findall(r"```.*?```|`[^`]+`", page.read_text(), re.S)
    )
    documented = set(re.findall(r"\w+", code))
    kinds = (Value, Node, Graph, Facts, Bounds, Dim, Operator, Tensor, Builder)
    members = {name for kind in kinds for name in (*vars(kind), *getattr(kind, "__annotations__", ()))}
    plain = {*dir(set), *dir(namedtuple("Plain", ""))}  # Python's own
    used = set(rewriter.__all__)
    for path in (DOCS.parent / "rules").rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ImportFrom) and (node.module or "").startswith("rewriter."):
                used.add(node.module)
            elif isinstance(node, ast.Attribute) and node.attr in members and node.attr not in plain:
                used.add(node.attr)
    assert not (missing := " ".join(sorted(used - documented))), missing
