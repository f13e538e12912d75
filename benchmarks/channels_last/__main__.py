"""Export the named models: python -m benchmarks.channels_last FOLDER NAME..."""

import importlib
import json
import sys
from pathlib import Path

import onnx

FEEDS = ({"batch": 1, "length": 16}, {"batch": 3, "length": 24})  # the sizes of the dynamic axes


def main(folder: str, *names: str) -> None:
    Path(folder).mkdir(parents=True, exist_ok=True)
    for name in names:
        network, _, library = name.rpartition("_")
        path = Path(folder, f"{name}.onnx")
        shape = importlib.import_module(f".{library}_networks", __package__).export(network, path)
        (given,) = onnx.load(path).graph.input
        is_text = given.type.tensor_type.elem_type != onnx.TensorProto.FLOAT
        draws = [{"shape": [sizes.get(axis, axis) for axis in shape]} for sizes in FEEDS]
        feeds = [{given.name: draw | ({"range": [0, 50]} if is_text else {})} for draw in draws]
        path.with_suffix(".json").write_text(json.dumps({"feeds": feeds}))
        print(f"exported {name}", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
