"""What users stored with a release opens, whole, in every later one."""

from pathlib import Path

import onnx

import rewriter
from rewriter.testing import operators

STORED = Path(__file__).parents[1] / "cases" / "stored"


def test_the_assumptions_that_release_0_1_recorded_are_kept_and_used():
    original = onnx.load(STORED / "assume_version_1.onnx")
    result = rewriter.optimize(original)
    assert operators(result) == {"Concat": 1, "Relu": 1}
    assert result.metadata_props == original.metadata_props
    assert rewriter.verify(original, result)
    del original.metadata_props[:]
    assert "Expand" in operators(rewriter.optimize(original))
