"""Runs a model before and after `precision=`."""

from typing import NamedTuple

import numpy as np
import onnx

import rewriter
from benchmarks.cases import session
from rewriter.graph.bundle import Bundle
from rewriter.graph.protos import nested, with_weights
from rewriter.precision.probes import with_rounding
from rewriter.running.accuracy import relative_error
from rewriter.running.runtime import Runner
from rewriter.testing import operators


def normal(*shape, scale=1.0, seed=1):
    return (np.random.default_rng(seed).standard_normal(shape) * scale).astype(np.float32)


def with_weight(model, name, array):
    """The model with other data in one of its constants."""
    tensor = next(tensor for tensor in model.graph.initializer if tensor.name == name)
    tensor.CopyFrom(onnx.numpy_helper.from_array(array, name))
    return model


class Narrowed(NamedTuple):
    original: onnx.ModelProto
    model: onnx.ModelProto
    report: rewriter.Report

    @property
    def ops(self):
        return operators(self.model)

    @property
    def reasons(self):
        return " ".join(self.report.left_wide.values())

    def type_of(self, op_type):
        """The one type of all results of this operator."""
        graphs = list(nested(self.model.graph))
        types = {x.name: x.type.tensor_type.elem_type for g in graphs for x in (*g.value_info, *g.output)}
        (found,) = {types[node.output[0]] for g in graphs for node in g.node if node.op_type == op_type}
        return onnx.helper.tensor_dtype_to_np_dtype(found)

    def stored(self, dtype):
        """The bytes of the stored tensors of this type."""
        arrays = map(onnx.numpy_helper.to_array, self.model.graph.initializer)
        return sum(array.nbytes for array in arrays if array.dtype == dtype)

    def error(self, **feed):
        """The worst of all outputs, with each float16 result rounded."""
        expected = Runner(self.original).run(feed)
        actual = Runner(with_weights(with_rounding(Bundle(self.model)))).run(feed)
        assert [np.asarray(x).dtype for x in actual.values()] == [
            np.asarray(x).dtype for x in expected.values()
        ]
        return max(relative_error(np.asarray(expected[name]), np.asarray(actual[name])) for name in expected)


def narrowed(model, precision, **options):
    model = onnx.shape_inference.infer_shapes(model)
    report = rewriter.Report()
    result = rewriter.optimize(model, precision=precision, report=report, **options)
    onnx.checker.check_model(result, full_check=True)
    session(result, optimized=True)  # its own fusions may refuse what it could run
    return Narrowed(model, result, report)
