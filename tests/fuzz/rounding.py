"""Tell a wrong result from rounding, which an ill-conditioned graph can amplify without limit."""

import random

import numpy as np
import onnx
from onnx import helper, numpy_helper

from .generate import Case
from .runtime import Feed, run, session

TRIALS = 12
NOISE = 0.05  # as a share of a value's tolerance
MARGIN = 4  # over the largest change that the noise made
POLE = 1e4


def gaps(want: np.ndarray, got: np.ndarray) -> np.ndarray:
    """Elementwise distances. That between NaN or infinity and anything else is infinite."""
    with np.errstate(all="ignore"):
        distance = np.abs(want.astype(np.float64) - got)
    same = (want == got) | (np.isnan(want) & np.isnan(got))
    return np.where(same, 0, np.where(np.isnan(distance), np.inf, distance))


def allowance(want: np.ndarray, tolerance: float) -> float:
    return tolerance * float(np.abs(want[np.isfinite(want)]).max(initial=1e-3))


def add_noise(body: onnx.GraphProto | onnx.FunctionProto, case: Case, rng: random.Random) -> None:
    nodes = []
    for node in body.node:
        nodes.append(node)
        for attribute in node.attribute:
            if attribute.HasField("g"):
                add_noise(attribute.g, case, rng)
        for index, name in enumerate(node.output):
            value = case.values[name]
            if not (value.tolerance and value.shape is not None and value.is_float):
                continue
            size = value.tolerance * NOISE
            for role, number in [("factor", 1 + rng.gauss(0, size)), ("offset", rng.gauss(0, size / 10))]:
                tensor = numpy_helper.from_array(np.array(number, value.dtype))
                nodes.append(helper.make_node("Constant", [], [f"{name}_{role}"], value=tensor))
            node.output[index] = f"{name}_clean"
            nodes.append(helper.make_node("Mul", [f"{name}_clean", f"{name}_factor"], [f"{name}_scaled"]))
            nodes.append(helper.make_node("Add", [f"{name}_scaled", f"{name}_offset"], [name]))
    del body.node[:]
    body.node.extend(nodes)


def sensitivity(case: Case, feed: Feed, name: str, want: np.ndarray) -> np.ndarray:
    """How far each element of an output may move if every rounded value is slightly off."""
    rng, largest = random.Random(case.seed), np.zeros(want.shape)
    for _ in range(TRIALS):
        noisy = onnx.ModelProto()
        noisy.CopyFrom(case.model)
        for body in (noisy.graph, *noisy.functions):
            add_noise(body, case, rng)
        largest = np.maximum(largest, gaps(want, run(session(noisy), feed)[name]))
    # A huge element that the noise moves by its own size lies at a pole, where rounding may also give infinity.
    is_at_pole = (np.abs(want) > POLE) & (2 * largest > np.abs(want))
    return np.where(is_at_pole, np.inf, MARGIN * largest)
