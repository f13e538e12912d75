"""The promise of `dynamic_batch`, checked in onnxruntime."""

import numpy as np
import onnx
from fuzz.runtime import session

import rewriter


def made_up(info, sizes, rng):
    tensor = info.type.tensor_type
    shape = [dim.dim_value or sizes.get(dim.dim_param, 1) for dim in tensor.shape.dim]
    dtype = onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type)
    if dtype.kind == "b":
        return np.asarray(rng.random(shape) < 0.5)
    return np.asarray(rng.standard_normal(shape) if dtype.kind == "f" else rng.integers(-2, 2, shape), dtype)


def batch_axis(info):
    return next(
        (i for i, dim in enumerate(info.type.tensor_type.shape.dim) if dim.dim_param == "batch"), None
    )


def assert_items_agree(original, freed, batch=3, **sizes):
    """Each output is the items' outputs one after the other, or else one that they share."""
    rng = np.random.default_rng(0)
    axes = {info.name: batch_axis(info) for info in freed.graph.input}
    items = [{info.name: made_up(info, sizes, rng) for info in original.graph.input} for _ in range(batch)]
    items = [{k: (items[0] if axes[k] is None else item)[k] for k in item} for item in items]
    feed = {
        k: items[0][k] if axis is None else np.concatenate([i[k] for i in items], axis)
        for k, axis in axes.items()
    }
    runner = session(original)
    for actual, *parts in zip(session(freed).run(None, feed), *(runner.run(None, item) for item in items)):
        grown = [axis for axis, size in enumerate(parts[0].shape) if actual.shape[axis] != size]
        for expected in [np.concatenate(parts, grown[0])] if grown else parts:
            assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
            np.testing.assert_allclose(actual, expected, rtol=1e-4, atol=1e-5)


def freed_and_checked(original, **options):
    freed = rewriter.optimize(original, dynamic_batch=True, **options)
    onnx.checker.check_model(freed, full_check=True)
    for batch, size in ((3, 4), (1, 2), (2, 1)):
        assert_items_agree(original, freed, batch, n=size, m=size + 1)
    return freed
