"""ONNX's own node cases, three ways. REWRITER_ALL_CASES=1 runs all of them instead of a sample."""

import functools
import os
import warnings
import zlib

import numpy as np
import onnx
import pytest
from onnx.backend.test.case.node import collect_testcases
from tracker.probing import assert_close, check_run, exposed, run, session, track

import rewriter
from rewriter.graph.tensors import ONNX_TYPES

SAMPLE = 1 if os.environ.get("REWRITER_ALL_CASES") else 4  # one case in this many, and one of each operator


@functools.cache
def cases():
    """The name, the model, the feed and the expected outputs by name."""
    with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        collected = collect_testcases(None)
    chosen, seen = [], set()
    for case in collected:
        graph = case.model.graph
        op = graph.node[0].op_type if len(graph.node) == 1 else None
        if op not in seen or zlib.crc32(case.name.encode()) % SAMPLE == 0:
            seen.add(op)
            inputs, outputs = case.data_sets[0]
            feed = {info.name: as_plain(data) for info, data in zip(graph.input, inputs)}
            expected = {info.name: as_plain(data) for info, data in zip(graph.output, outputs)}
            chosen.append((case.name, case.model, feed, expected))
    return chosen


def as_plain(data):
    if isinstance(data, onnx.TensorProto):
        return onnx.numpy_helper.to_array(data)
    return np.asarray(data) if isinstance(data, np.generic | int | float) else data


def copy_of(proto):
    return onnx.load_from_string(proto.SerializeToString())


def results_of(proto, feed):
    runner = session(proto)
    return runner and run(runner, feed)


def is_random(proto):
    ops = {node.op_type for node in proto.graph.node}
    return any(op.startswith("Random") or op in ("Bernoulli", "Dropout") for op in ops)


def as_they_are(proto, feed, expected):
    return agrees(proto, rewriter.optimize(proto), feed)


def with_constant_inputs(proto, feed, expected):
    frozen = copy_of(proto)
    frozen.ir_version = max(frozen.ir_version, 4)
    rest = {name: data for name, data in feed.items() if not isinstance(data, np.ndarray)}
    for name in feed.keys() - rest.keys():
        frozen.graph.input.remove(next(info for info in frozen.graph.input if info.name == name))
    frozen.graph.initializer.extend(onnx.numpy_helper.from_array(feed[x], x) for x in feed if x not in rest)
    optimized = rewriter.optimize(frozen)
    stored = {tensor.name: tensor for tensor in optimized.graph.initializer}
    for name in expected.keys() & stored.keys():
        assert_close(onnx.numpy_helper.to_array(stored[name]), expected[name])
    return agrees(frozen, optimized, rest)


def agrees(original, optimized, feed):
    """Whether there was a run to compare with."""
    before = results_of(original, feed)
    if before is None or is_random(original):
        return False
    after = results_of(optimized, feed)
    assert after is not None, "the optimized model does not run"
    for name in before:
        assert_close(after[name], before[name])
    return True


def with_symbolic_dims(proto, feed, expected):
    # The expected outputs stand in for a run where onnxruntime has no kernel.
    results = results_of(exposed(proto), feed) or expected
    results = {name: x for name, x in results.items() if getattr(x, "dtype", None) in (None, *ONNX_TYPES)}
    check_run(track(proto), feed, results)
    symbolic = copy_of(proto)
    for info in symbolic.graph.input:
        for axis, dim in enumerate(info.type.tensor_type.shape.dim):
            dim.dim_param = f"{info.name}_{axis}"
    check_run(track(symbolic), feed, results)
    for info in symbolic.graph.input:
        if info.type.HasField("tensor_type"):
            info.type.tensor_type.ClearField("shape")
    check_run(track(symbolic), feed, results)
    return True


@pytest.mark.parametrize("check", [as_they_are, with_constant_inputs, with_symbolic_dims])
def test_node_cases(check):
    failures, compared = {}, 0
    for name, *case in cases():
        try:
            compared += check(*case)
        except Exception as error:
            failures[name] = f"{type(error).__name__}: {' '.join(str(error).split())[:300]}"
    assert not failures, "\n".join(f"{name}: {cause}" for name, cause in failures.items())
    assert compared > len(cases()) / 2
