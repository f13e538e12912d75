"""Optimize a PyTorch export in memory, among other onnx-ir passes: `python examples/torch_export.py`."""

from pathlib import Path

import onnx_ir as ir
import onnx_ir.passes.common
import torch

from rewriter.passes import OptimizePass


class Network(torch.nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.linear = torch.nn.Linear(16, 16)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        batch, length, _ = x.shape
        heads = torch.nn.functional.silu(self.linear(x)).view(batch, length, 4, 4)
        return heads.transpose(1, 2).reshape(batch, 4, length * 4)


network, x = Network().eval(), torch.randn(2, 5, 16)
program = torch.onnx.export(
    network, (x,), dynamic_shapes=({0: "batch", 1: "length"},), optimize=False, verbose=False
)
optimizer = OptimizePass(plugins=[Path(__file__).parent / "acme" / "acme_rules.py"])
ir.passes.Sequential(optimizer, ir.passes.common.CheckerPass())(program.model)

print(f"{optimizer.report.nodes_before} nodes became", [node.op_type for node in program.model.graph])
x = torch.randn(3, 7, 16)
torch.testing.assert_close(program(x)[0], network(x))  # runs the optimized model in onnxruntime
