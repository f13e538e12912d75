"""Holds the tracker's facts against what onnxruntime computes."""

import numpy as np
import onnx
import onnxruntime as ort
from dims.plain import value_of

from rewriter.dims import Dim, Kind
from rewriter.graph.bundle import Bundle
from rewriter.graph.reader import read_model
from rewriter.graph.tensors import NUMPY_TYPES
from rewriter.tracker import Tracker
from rewriter.tracker.assumptions import assumed_knowledge

ort.set_default_logger_severity(4)


def parse(inputs, body, opset=21, constants=""):
    """A model whose output is `y`."""
    header = f'<ir_version: 10, opset_import: ["": {opset}, "com.microsoft": 1, "acme": 1]>'
    return onnx.parser.parse_model(f"{header} g ({inputs}) => (y) <{constants}> {{ {body} }}")


def track(proto, dims=None, assume=()):
    model = read_model(Bundle(proto))
    tracker = Tracker(model)
    tracker.track(assumed_knowledge(model, dims or {}, assume))
    return tracker


def facts_of(proto, name="y", **options):
    return track(proto, **options).model.graph.names[name].facts


def session(proto):
    """None if onnxruntime refuses the model."""
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 4
    options.intra_op_num_threads = 1
    try:
        return ort.InferenceSession(proto.SerializeToString(), options, ["CPUExecutionProvider"])
    except Exception:
        return None


def run(runner, feed):
    """The outputs by name, or None if the run fails."""
    try:
        return dict(zip((output.name for output in runner.get_outputs()), runner.run(None, feed)))
    except Exception:
        return None


def exposed(proto):
    """A copy in which every result in the main graph is an output."""
    probe = onnx.ModelProto()
    probe.CopyFrom(proto)
    del probe.graph.output[:]
    for name in (name for node in proto.graph.node for name in node.output if name):
        probe.graph.output.add(name=name)
    return probe


def check_run(tracker, feed, results):
    """Assert that all facts, and all that was learned about dims, hold in one run."""
    graph, numbers = tracker.model.graph, {}
    for info in graph.proto.input:
        for dim, size in zip(info.type.tensor_type.shape.dim, getattr(feed.get(info.name), "shape", ())):
            numbers[dim.dim_param] = size
    pairs = [(name, graph.names[name].facts, result) for name, result in (feed | results).items()]
    for _ in range(2):  # an expression may use a dim that shows up alone only later
        for name, facts, result in pairs:
            try:
                _check(facts, result, numbers, graph.knowledge)
            except AssertionError as error:
                raise AssertionError(f"{name} is not {facts} for {numbers}: {error}") from None


def _check(facts, result, numbers, knowledge):
    if facts.kind == "optional":
        assert facts.items is None or len(facts.items) == (result is not None)
    elif isinstance(result, list):
        assert facts.kind != "tensor" or not facts.dtype
        assert facts.items is None or len(facts.items) == len(result)
        for item, array in zip(facts.items or [facts.element] * len(result), result):
            if item is not None:
                _check(item, array, numbers, knowledge)
    elif result is not None:
        _check_tensor(facts, np.asarray(result), numbers, knowledge)


def _is_bound(size, numbers):
    return isinstance(size, int) or all(symbol.name in numbers for symbol in size.symbols)


def _check_tensor(facts, array, numbers, knowledge):
    assert facts.kind == "tensor"
    if facts.dtype and NUMPY_TYPES[facts.dtype].kind in "biuf" and NUMPY_TYPES[facts.dtype].isbuiltin == 1:
        assert array.dtype == NUMPY_TYPES[facts.dtype], array.dtype
    assert facts.shape is None or len(facts.shape) == array.ndim, array.shape
    elements = array.ravel().tolist()
    for size, actual in [*zip(facts.shape or (), array.shape), *zip(facts.contents or (), elements)]:
        if isinstance(size, Dim) and size.name == "varies":
            continue
        if isinstance(size, Dim) and size.kind is Kind.SYMBOL:
            numbers.setdefault(size.name, actual)
        if size is not None and _is_bound(size, numbers):
            low, high = knowledge.bounds(size)
            assert low <= value_of(size, numbers) == actual <= high, (array.shape, elements[:9], low, high)
            for limit in knowledge.upper_limits(size):
                assert not _is_bound(limit, numbers) or actual <= value_of(limit, numbers), limit
    if facts.constant is not None:
        assert_close(facts.constant.array(), array)
    elif facts.bounds is not None:
        low, high, may_be_nan = facts.bounds
        wrong = [x for x in elements if not (low <= x <= high or (x != x and may_be_nan))]
        assert not wrong, (wrong[:5], facts.bounds)


def assert_close(actual, expected):
    if isinstance(expected, list):
        assert len(actual) == len(expected)
        for a, b in zip(actual, expected):
            assert_close(a, b)
    elif isinstance(expected, np.ndarray):
        assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
        if expected.dtype.name == "bfloat16":  # whose NaN numpy 1.26 does not take for one
            np.testing.assert_array_equal(actual.astype(np.float32), expected.astype(np.float32))
        elif expected.dtype.kind == "f":
            tolerance = 1e-2 if expected.itemsize == 2 else 1e-4
            np.testing.assert_allclose(actual, expected, rtol=tolerance, atol=tolerance / 10)
        else:
            np.testing.assert_array_equal(actual, expected)
    else:
        assert actual == expected
