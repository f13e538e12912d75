"""Each fact of a target, from a run. Once an original runs as it is, its fact can go."""

import functools
import importlib
import os
import subprocess

import numpy as np
import onnx
import pytest
from shorthand import model

import rewriter
from benchmarks.cases import draw, session
from benchmarks.runtimes import RUNTIMES, verdict
from rewriter.targets import TARGETS

X = "float[N,3,4] x"
GELU = "d = Div(x, 1.4142135); e = Erf(d); s = Add(e, 1.0); h = Mul(0.5, s); y = Mul(x, h)"
WRAP = (X, 'y = Pad<mode="wrap">(x, [0,0,1,0,0,2])', 19)
CROP = (X, "y = CenterCropPad<axes=[1,2]>(x, [2,6])", 18)
FACTS = {
    "openvino": {
        "Flatten": ("float[2,E,N,4] x", "y = Flatten<axis=2>(x)", 18),
        "Pad(mode=wrap)": WRAP,
    },
    "tract": {
        "CenterCropPad": CROP,
        "Flatten": ("float[N,M,K,4] x", "y = Flatten<axis=2>(x)", 18),
        "Pad(mode=wrap)": WRAP,
        "needs_dim_names": ("float[?,4] x", "y = Relu(x)", 18),
    },
    "opencv": {
        "Resize(axes)": ("float[1,2,3,4] x", 'y = Resize<axes=[2,3], mode="linear">(x, "", "", [5,7])', 18),
        "halve_gelu_input": (X, GELU, 18),
        "flatten_constant_row": (
            "float[N,4] x",
            """m = ReduceMean<axes=[1]>(x); c = Sub(x, m); s = Pow(c, 2.0); v = ReduceMean<axes=[1]>(s);
            e = Add(v, 0.001); r = Sqrt(e); n = Div(c, r); g = Mul(n, W[1,4]); y = Add(g, W[1,4])""",
            15,
        ),
    },
    "mnn": {
        "Attention": ("float[N,2,M,4] x", "y = Attention(x, x, x)", 23),
        "CenterCropPad": CROP,
        "Einsum": (X, 'y = Einsum<equation="bij,j,i->b">(x, W[4], W[3])', 18),
        "Equal(float)": (X, "l = Log(x); y = Equal(l, l)", 18),
        "GroupNormalization": ("float[N,4,3,3] x", "y = GroupNormalization<num_groups=2>(x, W[4], W[4])", 21),
        "IsInf": (X, "r = Relu(x); l = Log(r); y = IsInf(l)", 18),
        "IsNaN": (X, "l = Log(x); n = IsNaN(l); y = Where(n, x, l)", 18),
        "Less(float)": (X, "y = Less(x, -0.5)", 18),
        "Mean": (X, "y = Mean(x, W[4])", 18),
        "Pad(axes)": (X, "y = Pad(x, [1,2], 0.5, [1])", 18),
        "Pad(mode=wrap)": WRAP,
        "RMSNormalization": (X, "y = RMSNormalization(x, W[4])", 23),
        "RotaryEmbedding": ("float[N,2,M,4] x, float[N,M,2] c", "y = RotaryEmbedding(x, c, c)", 23),
        "Split(num_outputs)": (X, "y, z = Split<axis=1, num_outputs=2>(x)", 18),
        "Swish": (X, "y = Swish(x)", 24),
        **{key: (X, f"y = {key}(x)", 18) for key in ("LogSoftmax", "Mish")},
        **{
            key: (X, f"a = Exp(x); y = {key}(a, [1])", 18)
            for key in ("ReduceL1", "ReduceL2", "ReduceLogSum", "ReduceSumSquare")
        },
    },
}
# Nothing else can say these.
REFUSED = {
    "tract": ("DequantizeLinear(uint4)", onnx.TensorProto.UINT4),
    "mnn": ("DequantizeLinear(block_size)", onnx.TensorProto.INT8),
}
# The originals run, and the shortest spelling of each would not.
PORTABLE = {
    ("opencv", "split along the first axis"): (
        "float[2,N,4] x",
        "a = Slice(x,[0],[1]); b = Slice(x,[1],[2]); y = Sub(a, b)",
        15,
    ),
    ("opencv", "a row behind a product"): (
        X,
        "m = MatMul(x, W[4,5]); s = Mul(m, 2.0); y = Add(s, W[1,1,5])",
        18,
    ),
    ("opencv", "a table behind a product"): (
        X,
        "m = MatMul(x, W[4,5]); s = Mul(m, 2.0); y = Add(s, W[3,5])",
        18,
    ),
    ("mnn", "mish"): (X, "s = Softplus(x); t = Tanh(s); y = Mul(x, t)", 18),
    ("mnn", "sums of powers"): (
        X,
        "s = Mul(x, x); a = Abs(x); y = ReduceSum(s, [1]); z = ReduceSum(a, [2])",
        18,
    ),
    ("mnn", "a sum of squares at an old opset"): (X, "s = Mul(x, x); y = ReduceSum(s, [1])", 13),
    ("mnn", "a root mean square"): (
        X,
        "s = Mul(x, x); m = ReduceMean(s, [-1]); a = Add(m, 0.001); r = Sqrt(a); y = Div(x, r)",
        23,
    ),
    ("openvino", "two dynamic products"): (
        "float[2,E,N,4] x",
        """a = Shape<start=1, end=2>(x); b = Shape<start=2, end=3>(x); r = Mul(a, [2]); c = Mul(b, [4]);
        s = Concat<axis=0>(r, c); y = Reshape<allowzero=1>(x, s)""",
        18,
    ),
}


def build(inputs, body, opset):
    return rewriter.infer_shapes(model(inputs, body, "y, z" if "z =" in body else "y", opset))


def feeds_for(original):
    """The dim E is empty in the second one."""

    def feed(size):
        sizes, rng = {"E": 3 * (size % 2), "M": size + 1}, np.random.default_rng(size)
        shapes = {
            info.name: [
                dim.dim_value or sizes.get(dim.dim_param, size) for dim in info.type.tensor_type.shape.dim
            ]
            for info in original.graph.input
        }
        return {name: draw({"shape": shape}, np.dtype("f"), rng) for name, shape in shapes.items()}

    return [feed(3), feed(4)]


def judge_in(runtime, original):
    if not RUNTIMES[runtime].is_installed:
        pytest.skip(f"{runtime} is not installed")
    importlib.import_module(RUNTIMES[runtime].module)  # once, not in each forked process
    feeds, reference = feeds_for(original), session(original)
    return functools.partial(
        verdict, runtime, feeds=feeds, expected=[reference.run(None, feed) for feed in feeds]
    )


@pytest.mark.parametrize("target", FACTS)
def test_each_fact_has_a_case(target):
    facts = TARGETS[target]
    stated = {*facts.without, *facts.prefers, *["needs_dim_names"] * facts.needs_dim_names}
    assert stated == {*FACTS[target], *REFUSED.get(target, ())[:1]}


@pytest.mark.parametrize("target", REFUSED)
def test_a_target_refuses_what_it_cannot_mend(target):
    original = model(X, "w = DequantizeLinear<axis=0, block_size=2>(q, W[2,2]); y = MatMul(x, w)", opset=21)
    original.graph.initializer.append(onnx.helper.make_tensor("q", REFUSED[target][1], [4, 2], range(8)))
    assert judge_in(target, original)(rewriter.infer_shapes(original)) != "ok"
    with pytest.raises(rewriter.OptionError, match="DequantizeLinear"):
        rewriter.optimize(original, target=target)


@pytest.mark.parametrize(("target", "fact"), [(target, fact) for target in FACTS for fact in FACTS[target]])
def test_a_target_mends_what_its_runtime_gets_wrong(target, fact):
    original = build(*FACTS[target][fact])
    judge = judge_in(target, original)
    assert judge(original) != "ok"
    assert judge(rewriter.optimize(original, target=target)) == "ok"


@pytest.mark.parametrize(("runtime", "case"), PORTABLE)
def test_by_default_what_ran_still_runs(runtime, case):
    original = build(*PORTABLE[runtime, case])
    assert judge_in(runtime, original)(rewriter.optimize(original)) == "ok"


LOADER = """
import sys, onnxruntime
assert onnxruntime.__version__.startswith("1.17.")
for path in sys.argv[1:]:
    try:
        onnxruntime.InferenceSession(path)
        print("loads")
    except Exception:
        print("fails")
"""


@pytest.mark.skipif("ONNXRUNTIME_1_17" not in os.environ, reason="set it to a Python that has that release")
def test_the_old_onnxruntime_loads_what_it_did_not(tmp_path):
    def case(gap):
        key, dtype = gap.rstrip(")").split("(")
        call = {
            "Where": "(c, x, w)",
            "DepthToSpace": "<blocksize=2>(x)",
            **dict.fromkeys(("ArgMin", "Neg", "Trilu"), "(x)"),
        }
        return build(
            f"{dtype}[N,4,2,2] x, {dtype}[2] w, bool[2] c", f"y = {key}{call.get(key, '(x, w)')}", 18
        )

    newer = [build(X, "y = Relu(x)", 21), build(X, "y = RMSNormalization(x, W[4])", 23), build(X, GELU, 18)]
    newer[-1].ir_version = 10
    gaps = [case(gap) for gap in TARGETS["onnxruntime-1.17"].without]
    wide = (onnx.TensorProto.UINT32, onnx.TensorProto.UINT64)  # no other type holds their numbers
    mendable = newer + [each for each in gaps if each.graph.input[0].type.tensor_type.elem_type not in wide]
    results = [rewriter.optimize(each, target="onnxruntime-1.17") for each in mendable]
    paths = [tmp_path / f"{index}.onnx" for index in range(len(newer + gaps + results))]
    for each, path in zip(newer + gaps + results, paths):
        onnx.save(each, path)
    said = subprocess.check_output([os.environ["ONNXRUNTIME_1_17"], "-c", LOADER, *paths], text=True)
    assert said.split() == ["fails"] * len(newer + gaps) + ["loads"] * len(results)
