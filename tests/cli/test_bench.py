import itertools
import json

import numpy as np
import onnx
import pytest
from click.testing import CliRunner

from rewriter.cli.bench import bench
from rewriter.running.runtime import Runner
from rewriter.testing import parse


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    header = "g (float[batch, width] x) => (float[batch, width] y)"
    onnx.save(parse(header + "{ a = Erf(x)  b = Erf(a)  y = Sin(b) }"), "a.onnx")
    onnx.save(parse(header.replace("batch", "3") + "{ y = Sin(x) }"), "b.textproto")
    onnx.save(parse("g (float[2] z) => (float[2] y) { y = Sin(z) }"), "other.onnx")
    onnx.save(parse(header + "{ y = Unheard(x) }"), "broken.onnx")
    return lambda line: CliRunner().invoke(bench, [*line.split(), "--seconds=0", "--threads=1"])


def test_latency_and_operators(run, monkeypatch):
    turns, places = [], {}

    def time(runner, feed):
        turns.append(index := places.setdefault(runner, len(places)))
        return (0.004, 0.001)[index]

    monkeypatch.setattr(Runner, "time", time)
    [workload] = json.loads(run("a.onnx b.textproto --dim width=5 --json").stdout)["workloads"]
    assert workload["sizes"] == {"batch": 3, "width": 5}
    first, second = workload["timings"]
    assert (first["seconds"]["median"], second["ratio"]["median"]) == (0.004, 0.25)
    assert {name: its["calls"] for name, its in first["operators"].items()} == {"Erf": 2, "Sin": 1}
    assert list(second["operators"]) == ["Sin"]
    assert max(len(list(same)) for _, same in itertools.groupby(turns)) == 2


def test_each_feed_is_a_workload(run):
    np.savez("small.npz", x=np.ones((1, 2)))
    np.savez("large.npz", x=np.ones((4, 9)))
    output = run("a.onnx --feed small.npz --feed large.npz").stdout
    assert "batch=1, width=2" in output and "batch=4, width=9" in output and output.count("Erf") == 2


@pytest.mark.parametrize(
    ("line", "code", "message"),
    [
        ("a.onnx other.onnx", 2, "other.onnx has the input 'z'"),
        ("a.onnx --dim widht=3", 2, "Did you mean 'width'"),
        ("a.onnx broken.onnx", 3, "broken.onnx does not run"),
        ("a.onnx absent.onnx", 4, "absent.onnx cannot be read"),
    ],
)
def test_failures_are_named(run, line, code, message):
    result = run(line)
    assert result.exit_code == code and message in result.output
