"""A case is NAME.onnx with NAME.json, which holds {"feeds": [FEED, ...]} and perhaps a "tolerance".

A feed maps an input's name to {"value": ...}, or to {"shape": [...]} with an optional integer
"range", a float "scale", or "mask": true or "right".
"""

import json
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
import onnxruntime as ort


@dataclass
class Case:
    model: onnx.ModelProto
    spec: dict

    @classmethod
    def load(cls, path: Path) -> "Case":
        return cls(onnx.load(path), json.loads(path.with_suffix(".json").read_text()))

    def feeds(self) -> list[dict[str, np.ndarray]]:
        return [self.feed(wanted, seed) for seed, wanted in enumerate(self.spec["feeds"])]

    def feed(self, wanted: dict, seed: int = 0) -> dict[str, np.ndarray]:
        rng = np.random.default_rng(seed)
        types = {value.name: value.type.tensor_type.elem_type for value in self.model.graph.input}
        return {
            name: draw(how, onnx.helper.tensor_dtype_to_np_dtype(types[name]), rng)
            for name, how in wanted.items()
        }


def draw(how: dict, dtype: np.dtype, rng: np.random.Generator) -> np.ndarray:
    if "value" in how:
        array = how["value"]
    elif side := how.get("mask"):  # all ones, the last of several rows padded, by default on the left
        array = np.ones(how["shape"])
        array[-1, slice(-1, None) if side == "right" else slice(1)] = len(array) == 1
    elif dtype.kind == "f":
        array = rng.standard_normal(how["shape"]) * how.get("scale", 1)
    else:
        array = rng.integers(*how.get("range", (0, 2)), how["shape"])
    return np.asarray(array).astype(dtype)


def token_ids(*shape: int, among: tuple[int, int] = (1, 100)) -> dict:
    return {"shape": shape, "range": among}


def padding_mask(*shape: int) -> dict:
    return {"shape": shape, "mask": True}


def session(model: onnx.ModelProto | Path, optimized: bool = False) -> ort.InferenceSession:
    """A session on one thread. Unless `optimized`, onnxruntime runs the graph as it is written."""
    options = ort.SessionOptions()
    if not optimized:
        options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 4
    options.intra_op_num_threads = 1
    source = model if isinstance(model, Path) else model.SerializeToString()
    return ort.InferenceSession(source, options, ["CPUExecutionProvider"])


def all_nodes(model: onnx.ModelProto) -> Iterator[onnx.NodeProto]:
    """The nodes of the main graph, its subgraphs and the model's functions."""
    bodies = [model.graph, *model.functions]
    while bodies:
        for node in bodies.pop().node:
            bodies += [attribute.g for attribute in node.attribute if attribute.HasField("g")]
            yield node


def count_operators(model: onnx.ModelProto) -> Counter[str]:
    """A Constant is data, not an operator."""
    return Counter(node.op_type for node in all_nodes(model) if node.op_type != "Constant")
