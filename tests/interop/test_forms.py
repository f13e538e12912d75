import copy
import pickle
import signal
import threading

import numpy as np
import onnx
import onnx_ir as ir
import pytest
from onnx import ModelProto, TensorProto, helper

from rewriter.files import read
from rewriter.graph.protos import tensors, with_weights
from rewriter.graph.tensors import LazyTensor, ProtoTensor
from rewriter.interop import from_bundle, ir_models, load, save, to_bundle
from rewriter.opsets import convert_opset

pytestmark = pytest.mark.filterwarnings("ignore:The old data file")


def weights(model):
    return [ProtoTensor(tensor).raw() for tensor, _ in tensors(model)]


def test_protos_and_bundles_pass_without_a_copy(model):
    bundle = to_bundle(model)
    assert bundle.proto is model
    assert from_bundle(bundle, model) is model
    assert to_bundle(bundle) is bundle
    assert from_bundle(bundle, to_bundle(model)) is bundle
    with pytest.raises(TypeError, match=r"rewriter\.load"):
        to_bundle("model.onnx")


def test_a_proto_comes_back_whole(model, path):
    save(model, path)
    assert from_bundle(read(path), ModelProto()) == model


def test_an_ir_model_changes_in_place_and_keeps_its_tensors(model):
    def never():
        raise AssertionError("a weight was read")

    original = ir.from_proto(model)
    graph = original.graph
    lazy = graph.initializers["w"].const_value = ir.LazyTensor(
        never, ir.DataType.FLOAT, ir.Shape([64, 64]), name="another name"
    )
    small, constant = graph.initializers["half"].const_value, graph.node("constant").attributes["value"]
    bundle = to_bundle(original)
    assert len(bundle.held) == 4
    assert graph.node("constant").attributes["value"] is constant

    assert from_bundle(convert_opset(bundle, 23), original) is original
    assert original.graph is graph
    assert original.opset_imports[""] == 23
    assert graph.initializers["w"].const_value is lazy
    assert lazy.name == "another name"
    assert graph.initializers["half"].const_value is small
    assert graph.node("constant").attributes["value"].value is constant.value
    assert all(
        item.graph is graph for item in (*graph, *graph.inputs, *graph.outputs, *graph.initializers.values())
    )
    graph.initializers["w"].const_value = ir.tensor(np.ones((64, 64), np.float32))
    onnx.checker.check_model(ir.to_proto(original), full_check=True)


def test_rewritten_weights_stay_lazy_in_an_ir_model(model):
    original = ir.from_proto(model)
    bundle = to_bundle(original)
    calls = []

    def compute():
        calls.append(1)
        return np.full((64, 64), 2, np.float32)

    bundle.hold(LazyTensor(TensorProto.FLOAT, (64, 64), compute), bundle.proto.graph.initializer[1])
    bundle.proto.graph.initializer[0].float_data[0] = 7
    initializers = from_bundle(bundle, original).graph.initializers
    assert not calls
    assert initializers["w"].const_value.numpy().max() == 2
    assert initializers["half"].const_value.numpy().tolist() == [7]


@pytest.mark.parametrize("dtype", [ir.DataType.FLOAT, ir.DataType.BFLOAT16, ir.DataType.INT4])
def test_borrowed_arrays_agree_with_their_bytes(model, dtype):
    original = ir.from_proto(model)
    array = (np.arange(4096).reshape(64, 64) % 7).astype(dtype.numpy()).T
    original.graph.initializers["w"].const_value = ir.Tensor(array, dtype)
    tensor = to_bundle(original).held["#0"]
    assert tensor.array().tolist() == array.tolist()
    assert tensor.raw() == onnx.numpy_helper.from_array(array).raw_data
    assert tensor.head() in (None, tensor.raw()[:256])


@pytest.mark.parametrize("external", [False, True])
def test_load_and_save_keep_labels_and_layout(model, path, external):
    for tensor in model.graph.initializer:
        tensor.doc_string = "described"
        tensor.metadata_props.add(key="origin", value=tensor.name)
    save(model, path, external)
    loaded = load(path)
    assert isinstance(loaded.graph.initializers["w"].const_value, ir.LazyTensor)
    for _ in range(2):
        save(from_bundle(to_bundle(loaded), loaded), path)
    saved = read(path)
    assert saved.external == external
    assert with_weights(saved).graph.initializer == model.graph.initializer
    assert ir.to_proto(load(path)).graph.initializer == model.graph.initializer
    assert weights(ir.to_proto(loaded)) == weights(model)


def test_onnx_irs_external_tensors_survive_a_save_over_their_file(model, path):
    ir.save(ir.from_proto(model), path, external_data="model.onnx.data", size_threshold_bytes=0)
    loaded = ir.load(path)
    first = ir.Value(name="first", const_value=ir.tensor(np.ones(999, np.float32)))
    others = dict(loaded.graph.initializers)
    loaded.graph.initializers.clear()
    loaded.graph.initializers.update({"first": first, **others})
    save(loaded, path)
    assert weights(with_weights(to_bundle(loaded)))[1:] == weights(model)
    assert weights(with_weights(read(path)))[1:] == weights(model)


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda model: pickle.loads(pickle.dumps(model))])
def test_a_loaded_model_can_be_copied(model, path, duplicate):
    save(model, path)
    assert weights(ir.to_proto(duplicate(load(path)))) == weights(model)


@pytest.mark.parametrize("external", [False, True])
def test_a_functions_default_attribute_is_a_weight_like_any_other(model, path, external):
    model.functions[0].attribute_proto.append(helper.make_attribute("by", model.graph.initializer[1]))
    save(model, path, external)
    save(load(path), other := path.with_name("other.onnx"), not external)
    assert weights(with_weights(read(other))) == weights(model)


@pytest.mark.parametrize("step", ["_stand_in", "_take_contents", "_refill"])
def test_an_interrupt_leaves_an_ir_model_whole(model, monkeypatch, request, step):
    before = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores the signal
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, before))
    original, genuine, signals = ir.from_proto(model), getattr(ir_models, step), [signal.SIGINT]

    def interrupted(*arguments):
        result = genuine(*arguments)
        if signals:
            signal.pthread_kill(threading.main_thread().ident, signals.pop())
        return result

    monkeypatch.setattr(ir_models, step, interrupted)
    with pytest.raises(KeyboardInterrupt):
        from_bundle(to_bundle(original), original)
    assert ir.to_proto(original) == ir.to_proto(ir.from_proto(model))


def sparse_tensor():
    values = helper.make_tensor("sparse", TensorProto.FLOAT, [600], range(600))
    return helper.make_sparse_tensor(
        values, helper.make_tensor("", TensorProto.INT64, [600], range(600)), [900]
    )


MAP = helper.make_map_type_proto(TensorProto.INT64, helper.make_tensor_type_proto(TensorProto.FLOAT, []))
LOSSES = {
    "sparse initializer": lambda m: m.graph.sparse_initializer.append(sparse_tensor()),
    "sparse constant": lambda m: m.graph.node.append(
        helper.make_node("Constant", [], ["s"], sparse_value=sparse_tensor())
    ),
    "map": lambda m: m.graph.input.add(name="table", type=MAP),
    "maps": lambda m: m.graph.input.add(name="tables", type=helper.make_sequence_type_proto(MAP)),
    "training": lambda m: m.training_info.add().algorithm.initializer.append(m.graph.initializer[1]),
    "counted outputs": lambda m: m.graph.node.append(
        helper.make_node("Split", ["x"], ["s", ""], num_outputs=2)
    ),
}


@pytest.mark.parametrize("add", LOSSES.values(), ids=LOSSES)
def test_what_onnx_ir_cannot_hold_loads_as_a_proto(model, path, add):
    add(model)
    save(model, path, external_data=True)
    assert load(path) == model
