import numpy as np
import onnx
import onnx_ir as ir
import pytest

import rewriter
from rewriter import OptionError, Report
from rewriter.running.runtime import Runner
from rewriter.testing import operators, parse

CHAIN = """
chain (float[batch, width] x, float[batch, ?] unused, float[1] shift) => (float[batch, twice] y)
<float[1] scale = {3}> {
    a = Mul(x, scale)
    b = Concat<axis=1>(a, x)
    c = Relu(b)
    y = Add(c, shift)
}"""


def interface(infos):
    def dims(info):
        return [dim.dim_param or (dim.dim_value or None) for dim in info.type.tensor_type.shape.dim]

    return {info.name: (info.type.tensor_type.elem_type, dims(info)) for info in infos}


def test_an_input_shape_fixes_its_dims_everywhere():
    original = parse(CHAIN)
    graph = rewriter.optimize(original, input_shapes={"x": [1, 4], "unused": [-1, 7]}).graph
    assert interface(graph.input) == {"x": (1, [1, 4]), "unused": (1, [1, 7]), "shift": (1, [1])}
    assert interface(graph.output) == {"y": (1, [1, 8])}
    assert original == parse(CHAIN)


@pytest.mark.parametrize("function", [rewriter.optimize, rewriter.infer_shapes])
def test_dims_that_stay_dynamic_keep_their_names(function):
    graph = function(parse(CHAIN), input_shapes={"x": [2, None], "unused": ["batch", "other"]}).graph
    assert interface(graph.input)["unused"] == (1, [2, "other"])
    assert interface(graph.output) == {"y": (1, [2, "twice"])}


def test_an_input_of_unknown_rank_takes_any_shape():
    model = parse("g (float[] x) => (float[] y) { y = Relu(x) }")
    assert interface(rewriter.optimize(model, input_shapes={"x": [2, 3]}).graph.output) == {"y": (1, [2, 3])}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"input_shapes": {"shif": [1]}}, "no input 'shif'. Did you mean 'shift'"),
        ({"input_shapes": {"x": [1]}}, r"rank 2, not 1: its shape is \[batch, width\]"),
        ({"input_shapes": {"shift": [2]}}, r"cannot be 2: its shape is \[1\]"),
        ({"input_shapes": {"x": [1, 2]}, "dims": {"batch": 4}}, "'batch' cannot be both 4 and 1"),
        ({"input_shapes": {"x": [1, 2.5]}}, "not a shape"),
        ({"input_shapes": {"x": "1,2"}}, "not a shape"),
        ({"input_shapes": [1, 2]}, "takes a mapping"),
        ({"dims": {"btach": 1}}, "Did you mean 'batch'"),
        ({"outputs": ["cc"]}, "no value 'cc'. Did you mean 'c'"),
        ({"inputs": [3]}, "takes a list of strings"),
        ({"opset": "23"}, "opset takes a whole number"),
        ({"opset": 99}, "Cannot convert to opset 99"),
        ({"fold_limit": -1}, "fold_limit takes a whole number"),
        ({"report": Report(rewrites=1)}, "an empty rewriter.Report"),
    ],
)
def test_a_wrong_option_is_named(options, message):
    with pytest.raises(OptionError, match=message):
        rewriter.optimize(parse(CHAIN), **options)


def test_new_outputs_get_derived_shapes_and_drop_what_they_do_not_need():
    result = rewriter.optimize(parse(CHAIN), outputs=["b", "a"])
    onnx.checker.check_model(result, full_check=True)
    assert interface(result.graph.output) == {"b": (1, ["batch", "2*width"]), "a": (1, ["batch", "width"])}
    assert list(interface(result.graph.input)) == ["x"]
    assert operators(result) == {"Mul": 1, "Concat": 1}


def test_new_inputs_come_first_and_can_be_given_shapes():
    result = rewriter.optimize(parse(CHAIN), inputs="b", input_shapes={"b": [-1, 6]})
    onnx.checker.check_model(result, full_check=True)
    assert list(interface(result.graph.input).items()) == [("b", (1, ["batch", 6])), ("shift", (1, [1]))]
    assert not result.graph.initializer


def test_a_cut_keeps_a_sibling_result_and_what_a_branch_reads():
    model = parse("""g (float[4] x, bool flag) => (float[2] y) {
        a, b = Split<num_outputs=2>(x)
        negated = Neg(b)
        y = If(flag) <then_branch = t () => (float[2] r) { r = Add(a, negated) },
                      else_branch = e () => (float[2] s) { s = Relu(a) }>
    }""")
    result = rewriter.optimize(model, inputs=["a"])
    feed = {"a": np.float32([10, 20]), "x": np.float32([0, 0, 1, 2]), "flag": np.array(True)}
    assert Runner(result).run(feed)["y"].tolist() == [9, 18]


def test_a_cut_forgets_the_assumptions_on_dims_that_are_gone():
    model = rewriter.optimize(parse(CHAIN), assume=["width >= 2", "batch >= 3"])
    assert [entry.value for entry in rewriter.optimize(model, inputs=["c"]).metadata_props] == [
        '["batch >= 3"]'
    ]


@pytest.mark.parametrize("side", ["inputs", "outputs"])
def test_a_cut_needs_a_type(side):
    model = parse("""<ir_version: 8, opset_import: ["": 18, "acme": 1]>
        g (float[2] x) => (float[2] y) { a = acme.Op(x)  y = acme.Op(a) }""")
    with pytest.raises(OptionError, match="type of 'a'"):
        rewriter.optimize(model, **{side: ["a"]})


def test_an_ir_model_is_cut_in_place():
    model = ir.from_proto(parse(CHAIN))
    assert rewriter.optimize(model, outputs=["a"]) is model
    assert [value.name for value in model.graph.outputs] == ["a"]


def test_stripping_keeps_only_the_models_own_metadata():
    model = parse(CHAIN)
    for part in (model, model.graph, model.graph.node[0], model.graph.input[0], model.graph.initializer[0]):
        part.doc_string = "a note"
        part.metadata_props.add(key="key", value="a note")
    before = model.SerializeToString()
    result = rewriter.optimize(model, strip_metadata=True)
    assert b"a note" not in result.graph.SerializeToString()
    assert (result.doc_string, result.metadata_props[0].value) == ("a note", "a note")
    assert model.SerializeToString() == before


def test_conversion_stops_at_the_newest_opset_that_runs():
    model = parse("g (float[2] x) => (float[2] y) { y = RandomNormalLike(x) }")
    with pytest.warns(UserWarning, match="opset 21, not 23.*RandomNormalLike"):
        result = rewriter.optimize(model, opset=23)
    assert result.opset_import[0].version == 21
    assert rewriter.verify(model, result)
