"""The small models that must get simpler, and those that a careless optimizer gets wrong."""

import json
import random
import re
from pathlib import Path

import onnx
import pytest
from fuzz.campaign import check_seeds

import rewriter
from benchmarks.cases import Case
from rewriter.plugins import selection
from rewriter.testing import check_rule, operators

CASES = sorted((Path(__file__).parent.parent / "cases").glob("*/*.onnxtxt"))
if onnx.__version__.startswith("1.21."):  # whose parser takes no dims in quotes
    CASES = [path for path in CASES if not re.search(r'^g \(.*\["', path.read_text(), re.MULTILINE)]


def check(path):
    text = path.read_text()
    notes = re.findall(r"^# (\w+): (.*)", text, re.MULTILINE)
    case = Case(
        onnx.parser.parse_model(text), {"feeds": [json.loads(note) for key, note in notes if key == "feed"]}
    )
    result = check_rule(
        case.model, "drop_identity", fires=None, feeds=case.feeds(), sizes=[1], nonfinite=False
    )
    limits, left = dict(notes), operators(result)
    assert left.total() <= int(limits.get("max_nodes", 10**9))
    assert result.ByteSize() <= int(limits.get("max_bytes", 10**9))
    assert left.keys() >= set(limits.get("keeps", "").split())
    assert left.keys().isdisjoint(limits.get("drops", "").split())
    for side in ("input", "output")[case.model.ir_version < 4 :]:
        assert [v.name for v in getattr(result.graph, side)] == [
            v.name for v in getattr(case.model.graph, side)
        ]


@pytest.mark.parametrize("path", CASES, ids=lambda path: path.stem)
def test_case(path):
    check(path)


@pytest.mark.parametrize("seed", range(3))
def test_results_stay_right_with_the_rules_in_any_order(seed, monkeypatch):
    rules = selection.built_in_rules()
    shuffled = tuple(random.Random(seed).sample(rules, len(rules)))
    monkeypatch.setattr(selection, "built_in_rules", lambda: shuffled)
    assert shuffled != rules
    assert list(rewriter.plugins.select_rules().built_in) == [
        rule for rule in shuffled if not rule.on_request
    ]
    for path in CASES[seed::3]:
        check(path)
    assert not check_seeds(range(seed * 60, seed * 60 + 60)).seeds
