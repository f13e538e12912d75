"""Runs a model in OpenVINO, tract, OpenCV or MNN, and compares with onnxruntime. Tests use this too.

pip install tract==0.23.9 opencv-python-headless==5.1.0.95 packaging
pip install --no-deps openvino==2026.5.1 MNN==3.6.1    # their dependencies report usage over the network
"""

import faulthandler
import functools
import importlib.util
import multiprocessing
import os
import signal
import tempfile
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from typing import NamedTuple

import numpy as np
import onnx

from .verdict import difference

Feed = dict[str, np.ndarray]
Run = Callable[[Feed], list]
TOLERANCE = 2e-3  # other runtimes approximate functions more coarsely than onnxruntime
TIME_LIMIT = 60  # seconds


def openvino(path: str, example: Feed, outputs: list[str]) -> Run:
    import openvino as ov

    compiled = ov.Core().compile_model(
        path, "CPU", {"INFERENCE_NUM_THREADS": 1, "INFERENCE_PRECISION_HINT": "f32"}
    )
    used = {name for port in compiled.inputs for name in port.get_names()}
    return lambda feed: compiled({name: feed[name] for name in used & feed.keys()}).to_tuple()


def tract(path: str, example: Feed, outputs: list[str], pins_shapes: bool = False) -> Run:
    import tract

    model = tract.onnx().load(path)
    names = [model.input_name(index) for index in range(model.input_count())]
    for index, name in enumerate(names) if pins_shapes else ():
        dtype = example[name].dtype
        kind = "bool" if dtype.kind == "b" else f"{dtype.kind}{8 * dtype.itemsize}"
        model.set_input_fact(index, ",".join([*map(str, example[name].shape), kind]))
    for index in range(model.output_count()) if pins_shapes else ():
        model.set_output_fact(index, None)
    runnable = model.into_model().into_runnable()
    return lambda feed: [value.to_numpy() for value in runnable.run([feed[name] for name in names])]


def opencv(path: str, example: Feed, outputs: list[str]) -> Run:
    import cv2

    cv2.setNumThreads(1)
    net = cv2.dnn.readNetFromONNX(path)

    def run(feed: Feed) -> list:
        for name, array in feed.items():
            net.setInput(cv2.Mat(array, wrap_channels=False) if array.ndim else array, name)
        return net.forward(outputs)

    return run


def mnn(path: str, example: Feed, outputs: list[str]) -> Run:
    import _tools  # the converter alone: the command around it uploads a log
    from MNN import expr, nn

    _tools.mnnconvert(
        ["mnnconvert", "-f", "ONNX", "--modelFile", path, "--MNNModel", converted := f"{path}.mnn"]
    )
    if not os.path.exists(converted):
        raise RuntimeError("not converted")
    module = nn.load_module_from_file(converted, list(example), outputs)

    def given(array: np.ndarray):
        dtype, kind = (np.float32, expr.float) if array.dtype.kind == "f" else (np.int32, expr.int)
        if array.size:
            return expr.const(array.astype(dtype).ravel(), list(array.shape), expr.NCHW, kind)
        return expr.placeholder(list(array.shape), expr.NCHW, kind)

    def taken(value) -> np.ndarray:
        value = expr.convert(value, expr.NCHW)
        return np.array(value.read() if value.size else []).reshape(value.shape)

    return lambda feed: list(map(taken, module.forward([given(feed[name]) for name in example])))


class Runtime(NamedTuple):
    title: str
    target: str
    module: str
    load: Callable[[str, Feed, list[str]], Run]
    feed_count: int | None = None  # by default all

    @property
    def is_installed(self) -> bool:
        return importlib.util.find_spec(self.module) is not None


RUNTIMES = {
    "openvino": Runtime("OpenVINO", "openvino", "openvino", openvino),
    "tract": Runtime("tract", "tract", "tract", tract),
    "tract_facts": Runtime(
        "tract with input facts", "tract", "tract", functools.partial(tract, pins_shapes=True), 1
    ),
    "opencv": Runtime("OpenCV", "opencv", "cv2", opencv),
    "mnn": Runtime("MNN", "mnn", "MNN", mnn),
}


def verdict(runtime: str, model: onnx.ModelProto, feeds: list[Feed], expected: list[list[np.ndarray]]) -> str:
    """Return "ok", or what went wrong. It takes a process of its own, since runtimes crash and hang."""
    with (
        tempfile.TemporaryDirectory() as folder,
        ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool,
    ):
        onnx.save(model, path := f"{folder}/model.onnx")
        outputs = [value.name for value in model.graph.output]
        try:
            return pool.submit(_verdict, RUNTIMES[runtime], path, outputs, feeds, expected).result()
        except BrokenProcessPool:
            return "the process died"


def _verdict(runtime: Runtime, path: str, outputs: list[str], feeds: list[Feed], expected: list[list]) -> str:
    os.environ["RAYON_NUM_THREADS"] = os.environ["OMP_NUM_THREADS"] = "1"
    faulthandler.disable()
    signal.signal(signal.SIGALRM, signal.SIG_DFL)
    signal.alarm(TIME_LIMIT)
    for stream in (1, 2):
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
    try:
        run = runtime.load(path, feeds[0], outputs)
        for feed, wanted in zip(feeds[: runtime.feed_count], expected):
            for want, got in zip(wanted, map(np.asarray, run(feed)), strict=True):
                got = got.reshape(want.shape) if want.size == got.size == 1 else got  # not all have scalars
                if how := difference(want, got.astype(want.dtype), TOLERANCE):
                    return how
    except Exception as error:  # the runtimes' exceptions share no narrower base
        return f"{type(error).__name__}: {error}"
    return "ok"
