"""The guides' code runs, and the reference is current."""

import re
from pathlib import Path

import pytest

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


def test_the_rule_reference_is_current():
    command = "python -m rewriter.plugins.reference > docs/rules.md"
    assert (DOCS / "rules.md").read_text() == rule_reference(), f"Run `{command}`."


def test_each_built_in_rule_says_what_it_does():
    assert [rule.name for rule in built_in_rules() if not rule.summary] == []
