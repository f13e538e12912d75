"""ONNX text in which constants are written where they are used."""

import re

import numpy as np
import onnx

from rewriter.testing import parse

_ATTRIBUTES_OR_LITERAL = re.compile(r"<[^>]*>|W\[[\d,]*\]|\[[-\d,]*\]|(?<=[(, ])-?(?:\d[\d.e-]*|inf)(?=[,)])")


def model(inputs, body, outputs="y", opset=18, floats="float32"):
    """`[0,1]` and `3` are int64 constants, `0.5` is a float, and `W[4,8]` is random weights of that shape."""
    rng, constants = np.random.default_rng(0), []

    def lift(match):
        text = match.group()
        if text.startswith("<"):
            return text
        numbers = [int(number) for number in re.findall(r"-?\d+", text)]
        if text.startswith("W"):
            array = (rng.standard_normal(numbers) / 2).astype(floats)
        elif text.startswith("["):
            array = np.array(numbers, np.int64)
        else:
            array = np.array(int(text)) if text.lstrip("-").isdigit() else np.array(float(text), floats)
        constants.append(onnx.numpy_helper.from_array(array, f"c{len(constants)}"))
        return constants[-1].name

    statements = _ATTRIBUTES_OR_LITERAL.sub(lift, body).replace(";", "\n")
    result = parse(f"g ({inputs}) => ({outputs}) {{ {statements} }}", opset)
    result.graph.initializer.extend(constants)
    return result
