"""Write one PyTorch model as NAME.onnx, with the inputs to try it on in NAME.json."""

import json
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import onnx
import torch

from ..cases import Case, all_nodes, session

# Stack traces in node metadata would otherwise name folders of the exporting machine.
LOCAL_FOLDER = re.compile(r'(?<=File ")[^"]*?(site-packages/|(?=transformers/)|(?=benchmarks/))')


@dataclass
class Task:
    """A model, how to call it, and what to feed the export."""

    model: torch.nn.Module
    call: Callable
    inputs: dict[str, tuple[torch.Tensor, dict[int, str]]]  # name: (example, names of dynamic axes)
    outputs: list[str]
    feeds: list[dict]


@dataclass
class Recipe:
    task: Task
    exporter: str  # "dynamo" or "traced"
    opset: int = 18
    dtype: torch.dtype = torch.float32
    attention_blocks: int | None = None
    pretrained: bool = False
    fold_constants: bool = True


class Positional(torch.nn.Module):
    """Both exporters want a module that maps tensors to tensors."""

    def __init__(self, task: Task):
        super().__init__()
        self.m = task.model
        self.call = task.call

    def forward(self, *tensors):
        return self.call(self.m, *tensors)


@torch.no_grad()
def randomize(model: torch.nn.Module) -> None:
    """Fresh models have zero biases and unit scales, which would let wrong rewrites pass."""
    generator = torch.Generator().manual_seed(1)
    for weight in model.parameters():
        noise = torch.randn(weight.shape, generator=generator)
        if weight.ndim <= 1:
            weight.add_(0.1 * noise)
        else:
            weight.copy_(noise / weight[0].numel() ** 0.5)
    for name, buffer in model.named_buffers():
        if name.endswith("running_mean"):
            buffer.add_(0.1 * torch.randn(buffer.shape, generator=generator))
        if name.endswith("running_var"):
            buffer.copy_(0.5 + torch.rand(buffer.shape, generator=generator))


def to_onnx(recipe: Recipe, scratch: Path) -> onnx.ModelProto:
    task = recipe.task
    module = Positional(task).eval()
    if recipe.dtype != torch.float32:
        module.to(recipe.dtype)
    examples = tuple(x.to(recipe.dtype) if x.is_floating_point() else x for x, _ in task.inputs.values())
    axes = {name: dynamic for name, (_, dynamic) in task.inputs.items()}
    common = {"input_names": list(axes), "output_names": task.outputs, "opset_version": recipe.opset}
    if recipe.exporter == "dynamo":
        shapes = (tuple(axes.values()),)
        program = torch.onnx.export(
            module, examples, dynamo=True, optimize=False, dynamic_shapes=shapes, verbose=False, **common
        )
        return program.model_proto
    fold = recipe.fold_constants
    torch.onnx.export(
        module, examples, scratch, dynamo=False, dynamic_axes=axes, do_constant_folding=fold, **common
    )
    model = onnx.load(scratch)
    scratch.unlink()
    return model


def export(recipe: Recipe, path: Path) -> None:
    """Write the case, or raise if onnxruntime cannot run it on every feed."""
    if not recipe.pretrained:
        randomize(recipe.task.model)
    model = to_onnx(recipe, path.with_suffix(".partial"))
    for node in all_nodes(model):
        node.doc_string = ""
        for entry in node.metadata_props:
            entry.value = LOCAL_FOLDER.sub("", entry.value)
    spec = {"feeds": recipe.task.feeds}
    if recipe.attention_blocks:
        spec["attention_blocks"] = recipe.attention_blocks
    runner = session(model)
    for feed in Case(model, spec).feeds():
        runner.run(None, feed)
    path.with_suffix(".json").write_text(json.dumps(spec))
    onnx.save(model, path)
