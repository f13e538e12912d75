"""A quick slice of the fuzzer, and proof that it notices a broken optimizer."""

import os
import subprocess
import sys
from pathlib import Path

import onnx
import pytest

import rewriter
from fuzz.campaign import check_seeds, describe_faults
from fuzz.generate import generate
from fuzz.shrink import shrink


def test_random_graphs_keep_their_results():
    findings = check_seeds(range(600))
    assert not findings.seeds, "\n".join(describe_faults(findings, examples=1))
    assert findings.checked > 570


def test_a_seed_makes_the_same_graph_in_every_process():
    script = (
        "import zlib; from fuzz.generate import generate; "
        "print([zlib.crc32(generate(seed).model.SerializeToString()) for seed in range(200)])"
    )
    first, second = (
        subprocess.check_output(
            [sys.executable, "-c", script],
            cwd=Path(__file__).parents[1],
            env=os.environ | {"PYTHONHASHSEED": hash_seed},
        )
        for hash_seed in "12"
    )
    assert first == second


def copy_of(model: onnx.ModelProto, **options) -> onnx.ModelProto:
    return onnx.load_from_string(model.SerializeToString())


def swap_operands_of_sub(model: onnx.ModelProto, **options) -> onnx.ModelProto:
    model = copy_of(model)
    for node in model.graph.node:
        if node.op_type == "Sub":
            node.input.sort()
    return model


def assume_dims_are_not_empty(model: onnx.ModelProto) -> onnx.ModelProto:
    model = onnx.shape_inference.infer_shapes(model)
    for value in model.graph.value_info:
        for dim in value.type.tensor_type.shape.dim:
            if dim.dim_param:
                dim.dim_param = f"Max(1, {dim.dim_param})"
    return model


@pytest.mark.parametrize(
    ("optimize", "infer_shapes", "kind"),
    [
        (swap_operands_of_sub, copy_of, "wrong values"),
        (copy_of, assume_dims_are_not_empty, "infer_shapes is wrong"),
    ],
)
def test_a_planted_fault_is_found_and_shrunk(monkeypatch, optimize, infer_shapes, kind):
    monkeypatch.setattr(rewriter, "optimize", optimize)
    monkeypatch.setattr(rewriter, "infer_shapes", infer_shapes)
    case, fault = shrink(generate(check_seeds(range(80)).seeds[kind][0]))
    assert fault.kind == kind
    assert sum(node.op_type != "Constant" for node in case.model.graph.node) <= 2
