"""The mechanism. The rules have their tests in tests/rules/lower."""

import json
import re
from pathlib import Path

import onnx
import pytest
from click.testing import CliRunner
from onnx import TensorProto
from shorthand import model

import rewriter
from rewriter import OptionError, Phase, Target, op, rule
from rewriter.cli import main
from rewriter.testing import check_rule, operators, parse

X = "float[N,4] x"
NPU = Target("npu", operators=["Add", "Sub", "Mul", "Div", "Sqrt", "ReduceMean"], types=[TensorProto.FLOAT])


def lowered(original, **options):
    """Right, valid, and unchanged by a second run."""
    return check_rule(original, "lowering", None, **options)


def test_lowerings_build_on_each_other_down_to_a_list_of_operators():
    result = lowered(model(X, "y = LayerNormalization(x, W[4], W[4])"), target=NPU)
    assert set(operators(result)) == set(NPU.operators)


def test_the_error_names_the_models_own_nodes_and_all_of_them():
    original = model(X, "a = Gelu(x); b = Gelu(a); y = CumSum(b, 1)", opset=20)
    with pytest.raises(OptionError, match=r"at opset 10:\n  Gelu: 'a', 'b'\n  CumSum: 'y'$"):
        rewriter.optimize(original, opset=10, without=["Erf"])


def test_a_type_that_the_target_lacks_is_named():
    with pytest.raises(OptionError, match="Sqrt on double: 'y'"):
        rewriter.optimize(model("double[N] x", "y = Sqrt(x)"), target=NPU)


def test_the_identity_of_a_repeated_output_counts():
    with pytest.raises(OptionError, match="Identity"):
        rewriter.optimize(model(X, "y = Identity(x)"), without=["Identity"])


@rule("HardSwish(x)", phase=Phase.LOWER)
def spell_hard_swish(x):
    return op.Mul(x, op.HardSigmoid(x, alpha=1 / 6))


@pytest.mark.parametrize("options", [{}, {"without": ["HardSwish"]}])
def test_a_users_lowering_comes_first_and_no_fusion_undoes_it(options):
    result = rewriter.optimize(model(X, "y = HardSwish(x)"), rules=[spell_hard_swish], **options)
    assert operators(result) == {"HardSigmoid": 1, "Mul": 1}


@pytest.mark.parametrize("options", [{"only": ["drop_identity"]}, {"max_rewrites": 0}])
def test_lowering_is_not_left_out_with_the_other_rules(options):
    result = rewriter.optimize(model(X, "y = Mish(x)"), opset=13, **options)
    assert set(operators(result)) == {"Softplus", "Tanh", "Mul"}


@pytest.mark.parametrize(
    "without", [["Shape(start)", "Shape(end)"], ["Shape(start)", "Shape(end)", "Gather"]]
)
def test_the_planned_arithmetic_respects_the_target(without):
    body = "s = Shape<start=1, end=2>(x); t = Concat<axis=0>(s, [3]); y = Expand(1.0, t)"
    result = lowered(model("float[A,B,C] x", body), without=without)
    assert not any(node.attribute for node in result.graph.node if node.op_type == "Shape")
    assert not set(without) & set(operators(result))


@pytest.mark.parametrize(("opset", "ir_version"), [(7, 4), (9, 4), (11, 6), (13, 7), (17, 8)])
def test_going_down_keeps_names_and_lowers_the_ir_version(opset, ir_version):
    original = model(X, "[total] y = ReduceMean(x, [1])", opset=21)
    original.opset_import.add(domain="ai.onnx.ml", version=5)
    original.graph.node[0].metadata_props.add(key="trace", value="line 1")
    result = lowered(original, opset=opset)
    assert (result.ir_version, [entry.version for entry in result.opset_import]) == (ir_version, [opset])
    assert [(node.name, node.metadata_props[0].value) for node in result.graph.node] == [("total", "line 1")]


def test_branches_go_down_too():
    text = """g (float[N, 4] x, bool c) => (float[N, 4] y) <int64[1] last = {-1}> { y = If(c) <
        then_branch = t () => (r) { m = ReduceMax(x, last)  r = Sub(x, m) },
        else_branch = e () => (r) { r = Softmax<axis = 0>(x) }> }"""
    assert operators(lowered(text, opset=10))["Transpose"] == 2


@pytest.mark.parametrize(
    ("inputs", "body", "old", "new"),
    [
        ("float[1,3,3,2] x", 'y = GridSample<mode="cubic">(x, x); z = GridSample(x, x)', 20, 16),
        ("float[2,3,4,1] x", 'y = DFT(x); z = DFT(x, "", 1)', 20, 17),
        ("float[3,1] x", "i = Reshape([2], [1,1]); y = ScatterElements(x, i, W[1,1]); z = Neg(x)", 18, 10),
        (
            "float[1,1,4,4] x",
            'y = RoiAlign<coordinate_transformation_mode="output_half_pixel">(x, W[1,4], [0]); z = Neg(x)',
            16,
            13,
        ),
    ],
)
def test_operators_that_were_spelled_otherwise(inputs, body, old, new):
    assert (
        lowered(model(inputs, body, "y, z", old), opset=new, nonfinite=False).opset_import[0].version == new
    )


@pytest.mark.parametrize(
    ("inputs", "body", "old", "new", "gap"),
    [
        ("float[1,1,4,4] x", "y = RoiAlign(x, W[1,4], [0])", 16, 13, "with half_pixel"),
        ("float[4,2] x, int64[1] axes", "y = ReduceMean(x, axes)", 18, 17, "with this axes as an operand"),
        ("float[4] x, int64[1,1] i", 'y = ScatterND<reduction="max">(x, i, W[1])', 18, 17, "this reduction"),
        (
            "float[1,1,4] x",
            "y = MaxPool<kernel_shape=[1], strides=[2], ceil_mode=1>(x)",
            22,
            21,
            "last window",
        ),
        ("float[1,1,4] x", 'y = ConvTranspose<auto_pad="SAME_UPPER">(x, W[1,1,2])', 11, 10, "its padding"),
        ("float[4] x", "y = Mod(x, 0.3)", 28, 13, "fmod=0"),
        ("float[4] x", "y = Cast<to=16>(x)", 13, 12, "on bfloat16"),
    ],
)
def test_what_an_old_opset_would_read_otherwise_is_refused(inputs, body, old, new, gap):
    if old > onnx.defs.onnx_opset_version():
        pytest.skip("the installed onnx lacks the opset")
    with pytest.raises(OptionError, match=gap):
        rewriter.optimize(model(inputs, body, opset=old), opset=new)


@rule("(Relu | Softmax)(Neg(x))", as_function=True)
def wrap(x):
    return op.domain("acme").Wrapped(x)


def test_a_function_that_stays_goes_down_only_if_it_reads_the_same():
    assert lowered(model(X, "n = Neg(x); y = Relu(n)"), rules=[wrap], opset=11).functions
    with pytest.raises(OptionError, match=r"'Wrapped' cannot go down.*Softmax"):
        rewriter.optimize(model(X, "n = Neg(x); y = Softmax(n)"), rules=[wrap], opset=11)


def test_an_ir_version_bounds_the_opset_and_the_types():
    target = Target("old", ir_version=8)
    result = lowered(model(X, "y = Relu(x)", opset=21), target=target)
    assert (result.ir_version, result.opset_import[0].version) == (8, 18)
    with pytest.raises(OptionError, match="from 7 to 18"):
        rewriter.optimize(result, target=target, opset=19)
    with pytest.raises(OptionError, match="IR version 9 for its float8"):
        rewriter.optimize(model(f"{X}, float8e5m2[1] unused", "y = Relu(x)", opset=21), target=target)


def test_a_preferred_opset_is_taken_only_where_the_model_runs_there():
    target = Target("new", preferred_opset=23)
    results = [
        rewriter.optimize(model(X, f"y = {key}(x)"), target=target) for key in ("Relu", "RandomNormalLike")
    ]
    assert [result.opset_import[0].version for result in results] == [23, 18]


def test_unnamed_dims_get_names_that_are_new():
    result = lowered(parse("g (float[?, size_0, ?] x) => (y) { y = Relu(x) }"), target="tract")
    dims = result.graph.input[0].type.tensor_type.shape.dim
    assert [dim.dim_param for dim in dims] == ["size_1", "size_0", "size_2"]


def test_a_plugin_ships_a_target(write):
    plugin = write(
        "acme_npu.py", 'import rewriter\nNPU = rewriter.Target("acme", summary="Ours.", without=["Neg"])'
    )
    assert operators(rewriter.optimize(model(X, "y = Neg(x)"), target="acme", plugins=[plugin])) == {"Mul": 1}
    listing = CliRunner().invoke(main, ["targets", "--plugin", plugin]).output
    assert listing.startswith("portable: ") and listing.endswith("acme: Ours.\n")
    assert "  without: Neg" in CliRunner().invoke(main, ["targets", "acme", "--plugin", plugin]).output
    assert (
        json.loads(CliRunner().invoke(main, ["targets", "onnxruntime-1.17", "--json"]).output)[0]["opset"]
        == 20
    )


@pytest.mark.parametrize(
    "fields", [{"opset": "13"}, {"ir_version": 3}, {"types": ["float"]}, {"without": ["Pad(mod)"]}]
)
def test_a_faulty_target_is_refused_where_it_is_defined(fields):
    with pytest.raises(OptionError):
        Target("npu", **fields)


def test_the_pages_code_runs(capsys):
    text = (Path(__file__).parents[2] / "docs/targets.md").read_text()
    code, shown = ("".join(re.findall(rf"```{kind}\n(.*?)```", text, re.S)) for kind in ("python", "text"))
    exec(code, {"__name__": "my_target"})
    assert capsys.readouterr().out == shown
