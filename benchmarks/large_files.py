"""Time and peak memory of the command on large files. Needs Linux and twice the model's size in free disk.

python benchmarks/large_files.py                       a 5 GB model whose weights are all rewritten
python benchmarks/large_files.py --single model.onnx   a single file, beside the onnxslim command
"""

from __future__ import annotations

import argparse
import multiprocessing
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

WIDTH = 2048
LAYER_BYTES = WIDTH * WIDTH * 4


def build_scaled_layers(path: Path, layers: int) -> None:
    """MatMuls that are each followed by a constant factor, which an optimizer moves into the weight."""
    import numpy as np
    from onnx import TensorProto, helper, numpy_helper

    from rewriter.files import write
    from rewriter.graph.bundle import Bundle
    from rewriter.graph.tensors import LazyTensor

    def weight(seed: int) -> LazyTensor:
        shape = (WIDTH, WIDTH)
        return LazyTensor(
            TensorProto.FLOAT, shape, lambda: np.random.default_rng(seed).random(shape, np.float32) - 0.5
        )

    nodes = []
    for layer in range(layers):
        nodes += [
            helper.make_node("MatMul", [f"x{layer}", f"weight{layer}"], [f"product{layer}"]),
            helper.make_node("Mul", [f"product{layer}", "factor"], [f"scaled{layer}"]),
            helper.make_node("Tanh", [f"scaled{layer}"], [f"x{layer + 1}"]),
        ]
    first, last = (
        helper.make_tensor_value_info(f"x{i}", TensorProto.FLOAT, ["batch", WIDTH]) for i in (0, layers)
    )
    factor = numpy_helper.from_array(np.array(0.08, np.float32), "factor")
    graph = helper.make_graph(nodes, "layers", [first], [last], [factor])
    bundle = Bundle(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=10))
    for layer in range(layers):
        bundle.hold(weight(layer), bundle.proto.graph.initializer.add(name=f"weight{layer}"))
    write(bundle, path, external_data=True)


def count_factors(path: Path) -> int:
    from rewriter.files import read

    return sum(node.op_type == "Mul" for node in read(path).proto.graph.node)


def measure(command: str, *arguments: str | Path) -> tuple[float, float]:
    """Run a command of this environment, and print and return its seconds and its peak memory in MiB."""
    start = time.perf_counter()
    process = subprocess.Popen(
        [Path(sys.executable).with_name(command), *arguments], stdout=subprocess.DEVNULL
    )
    _, status, usage = os.wait4(process.pid, 0)
    seconds, peak = time.perf_counter() - start, usage.ru_maxrss / 1024
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        sys.exit(f"{command} failed with status {process.returncode}.")
    print(f"{command:<10}{seconds:8.1f} s{peak:8.0f} MiB", flush=True)
    return seconds, peak


def run_rewritten_weights(folder: Path, gigabytes: float) -> None:
    layers = max(1, round(gigabytes * 1e9 / LAYER_BYTES))
    source, result = folder / "in.onnx", folder / "out.onnx"
    print(f"{layers} layers, {layers * LAYER_BYTES / 1e9:.2f} GB of external data", flush=True)
    # A child's peak memory starts at its parent's, so this process leaves numpy and onnx to a worker.
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as worker:
        worker.submit(build_scaled_layers, source, layers).result()
        measure("rewriter", "optimize", source, "-o", result)
        print(f"{layers - worker.submit(count_factors, result).result()} of {layers} weights were rewritten")


def run_single_file(folder: Path, source: Path) -> None:
    print(f"{source.name}, {source.stat().st_size / 1e6:.0f} MB", flush=True)
    seconds, peak = measure("rewriter", "optimize", source, "-o", folder / "rewriter.onnx")
    peer_seconds, peer_peak = measure("onnxslim", source, folder / "onnxslim.onnx")
    print(f"rewriter takes {seconds / peer_seconds:.2f} of the time and {peak / peer_peak:.2f} of the memory")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--single", type=Path, help="measure this single-file model beside onnxslim")
    parser.add_argument("--gigabytes", type=float, default=5, help="the size of the built model")
    parser.add_argument("--scratch", type=Path, help="where the temporary files go")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=arguments.scratch) as folder:
        if arguments.single:
            run_single_file(Path(folder), arguments.single)
        else:
            run_rewritten_weights(Path(folder), arguments.gigabytes)


if __name__ == "__main__":
    main()
