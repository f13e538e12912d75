"""Parts of a model that name values follow them."""

from rewriter import optimize
from rewriter.testing import parse


def test_sharding_specs_name_the_present_operands():
    model = parse("g (float[n] x) => (float[n] y) { a = Identity(x)  b = Relu(a)  y = Identity(b) }", 23)
    configuration = model.graph.node[1].device_configurations.add(configuration_id="pair")
    for name in "ab":
        configuration.sharding_spec.add(tensor_name=name)
    (relu,) = optimize(model).graph.node
    assert [spec.tensor_name for spec in relu.device_configurations[0].sharding_spec] == ["x", "y"]


def test_a_quantization_annotation_follows_its_value_or_goes_with_it():
    model = parse("""g (float[n] x) => (float[n] y) <float scale = {0.5}> {
        unused = Neg(x)  kept = Sin(x)  renamed = Relu(kept)  y = Identity(renamed)
    }""")
    for name in ("unused", "kept", "renamed"):
        note = model.graph.quantization_annotation.add(tensor_name=name)
        note.quant_parameter_tensor_names.add(key="SCALE_TENSOR", value="scale")
    result = optimize(model)
    assert [note.tensor_name for note in result.graph.quantization_annotation] == ["kept", "y"]
    assert optimize(result) == result


def test_computed_statistics_of_a_training_norm_are_merged_with_nothing():
    model = parse("""g (float[n, 2] x, float[2] s) => (float[n, 2] y, float[2] m2, float[2] v2) {
        scale = Exp(s)  variance = Exp(s)  bias = Sin(s)  mean = Identity(bias)
        y, m2, v2 = BatchNormalization<training_mode = 1>(x, scale, bias, mean, variance)
    }""")
    assert len(set(optimize(model).graph.node[-1].input)) == 5
