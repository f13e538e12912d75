"""The optimizer as a pass of onnx-ir. `import rewriter` leaves this module, and so onnx-ir, alone."""

from __future__ import annotations

import inspect
from typing import Any

import onnx_ir as ir

from .api import optimize
from .engine import Report
from .interop import to_bundle


class OptimizePass(ir.passes.InPlacePass):
    """Takes the options of `rewriter.optimize`. After each call, `report` says what the pass did."""

    def __init__(self, **options: Any) -> None:
        super().__init__()
        inspect.signature(optimize).bind(None, report=None, **options)  # a misspelt option fails here
        self.options = options
        self.report = Report()

    def call(self, model: ir.Model) -> ir.passes.PassResult:
        # Hits do not tell whether the model changed: every run takes shape arithmetic apart and plans it.
        before = to_bundle(model).proto
        self.report = Report()
        optimize(model, report=self.report, **self.options)
        return ir.passes.PassResult(model, modified=to_bundle(model).proto != before)
