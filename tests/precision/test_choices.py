"""`keep=`, `max_error=`, and the refusal of options that make no sense."""

import re
from pathlib import Path

import numpy as np
import onnx
import pytest
from narrowed import narrowed, normal, with_weight
from shorthand import model

import rewriter
from rewriter.running.accuracy import relative_error
from rewriter.running.runtime import Runner

FEED = {"x": normal(8, 64)}


def chain(count=4):
    """Products named layer0, layer1 and so on, each with a bias."""
    layers = (
        f"m{i} = MatMul({f't{i - 1}' if i else 'x'}, W[64,64]); b{i} = Add(m{i}, W[64]); t{i} = Relu(b{i})"
        for i in range(count)
    )
    source = model("float[N,64] x", "; ".join(layers), f"t{count - 1}")
    for index, node in enumerate(node for node in source.graph.node if node.op_type == "MatMul"):
        node.name = f"layer{index}"
    return source


@pytest.mark.parametrize("precision", ["float16", "int8", "int4"])
@pytest.mark.parametrize(
    ("keep", "count"), [("layer1", 1), (["m0", "layer3"], 2), ("layer*", 4), ("MatMul", 4), ("Conv", 0)]
)
def test_keep_follows_nodes_into_their_fusions(precision, keep, count):
    result = narrowed(chain(), precision, keep=keep)
    assert result.stored("f4") // (64 * 64 * 4) == count
    assert list(result.report.left_wide.values()).count("keep= names it") == count


def test_keep_names_the_call_of_a_function():
    source = rewriter.testing.parse("""<ir_version: 8, opset_import: ["": 18, "local": 1]>
        g (float[N] x) => (float[N] y) { [call] a = local.F(x)  y = Tanh(a) }
        <domain: "local", opset_import: ["": 18]> F (p) => (r) { q = Sigmoid(p)  r = Erf(q) }""")
    assert len(narrowed(source, "float16", keep="call").report.left_wide) == 2


def sensitive():
    """The third layer passes on a small difference of large numbers."""
    weight = normal(64, 64, scale=0.2)
    weight[0], weight[1] = 8, -8
    earlier = normal(64, 64, scale=0.2, seed=3)
    earlier[:, :2] = 0
    source = with_weight(with_weight(chain(), "c4", weight), "c2", earlier)
    return with_weight(source, "c3", np.zeros(64, "f4"))


def test_max_error_widens_the_most_sensitive_layer_first():
    error = narrowed(sensitive(), "int8").error(**FEED)
    result = narrowed(sensitive(), "int8", feeds=FEED, max_error=error / 2)
    assert result.error(**FEED) <= error / 2
    assert result.report.left_wide == {"b2": "max_error= needs it"}
    assert not narrowed(sensitive(), "int8", feeds=FEED, max_error=error).report.left_wide


def test_int4_goes_to_int8_before_float():
    result = narrowed(chain(), "int4", feeds=FEED, max_error=0.1)
    assert result.error(**FEED) <= 0.1
    assert result.stored("i1") > 0
    assert result.stored("f4") < 64 * 64 * 4


def test_float16_is_measured_with_its_rounding():
    error = narrowed(chain(), "float16").error(**FEED)
    result = narrowed(chain(), "float16", feeds=FEED, max_error=0.9 * error)
    assert 0 < result.error(**FEED) <= 0.9 * error


def test_a_failure_says_how_close_it_came():
    with pytest.raises(rewriter.OptionError, match=r"at most 1e-06 cannot be met. The closest is 0\.00"):
        narrowed(chain(2), "int8", feeds=FEED, max_error=1e-6)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"precision": "float61"}, "Did you mean 'float16'"),
        ({"keep": "layer0"}, "keep needs a precision"),
        ({"feeds": FEED}, "feeds needs a precision"),
        ({"precision": "int8", "max_error": 0.1}, "needs feeds"),
        ({"precision": "int8", "feeds": FEED, "max_error": float("nan")}, "takes a number"),
        ({"precision": "int8", "narrow_io": True}, "goes with float16"),
        ({"precision": "int8", "keep": "layr0"}, "Did you mean 'layer0'"),
        ({"precision": "int4", "opset": 18}, "needs opset 21"),
        ({"precision": "float16", "feeds": {"z": 1}}, "no input 'z'"),
        ({"precision": "int4", "without": "DequantizeLinear(uint4)"}, "does not compute with int4"),
        ({"precision": "float16", "target": rewriter.Target("t", types=[1])}, "does not compute"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(rewriter.OptionError, match=message):
        rewriter.optimize(chain(1), **options)


def test_the_recipe_for_the_static_quantizer(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    body = """c = Conv(x, W[8,3,3,3]); s = Mul(c, W[8,1,1]); r = Relu(s); p = GlobalAveragePool(r)
        f = Flatten(p); y = MatMul(f, W[8,4])"""
    source = onnx.shape_inference.infer_shapes(model("float[N,3,8,8] x", body))
    onnx.save(source, "model.onnx")
    samples = [{"x": normal(2, 3, 8, 8, seed=seed)} for seed in range(4)]
    page = (Path(__file__).parents[2] / "docs" / "precision.md").read_text()
    exec(re.search(r"## Convolutional.*?```python\n(.*?)```", page, re.S)[1], {"samples": samples})
    result = onnx.load("model.int8.onnx")
    assert "QuantizeLinear" in rewriter.testing.operators(result)
    assert relative_error(*(Runner(each).run(samples[0])["y"] for each in (source, result))) < 0.05
