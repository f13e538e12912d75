"""Fixtures that several folders of tests share."""

import subprocess
import sys
import textwrap

import numpy as np
import onnx
import pytest
from onnx import numpy_helper


@pytest.fixture
def make_model():
    """A model with weights in initializers, in a Constant, in a branch and in a function."""

    def make(seed=0):
        model = onnx.parser.parse_model("""
            <ir_version: 10, opset_import: ["": 18, "local": 1], metadata_props: ["author": "Zoë"]>
            main (float[n, 64] x, bool c) => (float[n, 64] y) <float[1] half = {0.5}> {
                [product] a = MatMul(x, w)
                [constant] k = Constant<value = float {0}>()
                [second] b = MatMul(a, k)
                [choice] d = If(c) <
                    then_branch = yes () => (float[n, 64] t) { [third] t = MatMul(b, v) },
                    else_branch = no () => (float[n, 64] e) { [scale] e = Mul(b, half) }>
                [call] y = local.Project(d)
            }
            <domain: "local", opset_import: ["": 18]>
            Project (p) => (q) { [matrix] m = Constant<value = float {0}>()  [last] q = MatMul(p, m) }
        """)
        random = np.random.default_rng(seed)

        def weight(name):
            return numpy_helper.from_array(random.standard_normal((64, 64), np.float32), name)

        model.graph.initializer.append(weight("w"))
        model.graph.node[1].attribute[0].t.CopyFrom(weight("k"))
        model.graph.node[3].attribute[0].g.initializer.append(weight("v"))
        model.functions[0].node[0].attribute[0].t.CopyFrom(weight("m"))
        return model

    return make


@pytest.fixture
def model(make_model):
    return make_model()


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.onnx"


@pytest.fixture
def run_python(tmp_path):
    """Runs code in a process of its own, for limits that must not touch the test run."""

    def run(code):
        command = [sys.executable, "-c", textwrap.dedent(code)]
        result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert result.returncode == 0, result.stderr
        return result.stdout

    return run


@pytest.fixture
def write(tmp_path, monkeypatch):
    """Writes a file where it can be imported, and returns its path."""
    monkeypatch.syspath_prepend(tmp_path)
    stems = []

    def write_file(name, text):
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        path.write_text(textwrap.dedent(text).lstrip("\n"))
        stems.append(path.stem)
        return str(path)

    yield write_file
    for stem in stems:
        sys.modules.pop(stem, None)
