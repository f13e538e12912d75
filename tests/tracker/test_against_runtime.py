"""Every fact holds in onnxruntime, for dims of 0 and 1 and for floats that are not finite too."""

import os
import random

import numpy as np
import onnx
import pytest
from tracker.probing import assert_close, check_run, exposed, parse, run, session, track
from tracker.recipes import RECIPES

from rewriter.evaluation import evaluate
from rewriter.graph.tensors import NUMPY_TYPES

MODELS = int(os.environ.get("REWRITER_TRACKER_MODELS", 30))  # for each recipe
FEEDS = 16
SIZES = [0, 0, 1, 1, 2, 2, 3, 4, 5, 8]
FLOATS = [0, -0.0, 1, -1, 0.5, 2.5, -30, 200, 3e38, -3e38, np.inf, -np.inf, np.nan]


def random_feed(proto, r):
    sizes = {name: r.choice(SIZES) for name in "abcd"}
    for name in "bcd":
        sizes[name] = r.choice([sizes[name], *sizes.values()])
    sizes |= {name: r.randint(1, 3) for name in "mn"}  # for the operators that crash onnxruntime at 0
    feed = {}
    for info in proto.graph.input:
        tensor = info.type.tensor_type
        shape = [sizes.get(dim.dim_param, dim.dim_value) for dim in tensor.shape.dim]
        pool = [0, 1, -1] if tensor.elem_type == onnx.TensorProto.INT64 else r.choice([FLOATS, FLOATS[:7]])
        numbers = r.choices(pool, k=int(np.prod(shape)))
        feed[info.name] = np.array(numbers, NUMPY_TYPES[tensor.elem_type]).reshape(shape)
    return feed


def with_static_inputs(proto, feed):
    copy = onnx.ModelProto()
    copy.CopyFrom(proto)
    for info in copy.graph.input:
        for dim, size in zip(info.type.tensor_type.shape.dim, feed[info.name].shape):
            dim.dim_value = size
    return copy


def check_folding(tracker, arrays):
    for node in tracker.model.graph.nodes:
        operands = [x and (x.array if x.is_constant else arrays.get(x.name)) for x in node.inputs]
        if any(isinstance(x, list) for x in operands):
            continue
        results = evaluate(node, operands, [value.facts for value in node.outputs])
        for value, result in zip(node.outputs, results or ()):
            assert_close(result, arrays[value.name])


def check_model(proto, r):
    """The number of feeds on which it ran."""
    runner = session(exposed(proto))
    feeds = [random_feed(proto, r) for _ in range(FEEDS)]
    runs = [(feed, results) for feed in feeds if runner and (results := run(runner, feed))]
    tracker = track(proto) if runs else None
    for feed, results in runs:
        check_run(tracker, feed, results)
    for feed, results in runs[:4]:
        static = track(with_static_inputs(proto, feed))
        check_run(static, feed, results)
        check_folding(static, feed | results)
    return len(runs)


@pytest.mark.parametrize("name", RECIPES)
def test_facts_and_folded_results_hold(name):
    runs = 0
    for seed in range(MODELS * (3 if name == "others" else 1)):
        r = random.Random(f"{name} {seed}")
        proto = parse(*RECIPES[name](r))
        try:
            runs += check_model(proto, r)
        except Exception as error:
            error.add_note(onnx.printer.to_text(proto))
            raise
    assert runs > MODELS
