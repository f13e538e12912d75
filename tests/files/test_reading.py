import os
import pickle
import random
import re
import zipfile

import numpy as np
import onnx
import pytest
from google.protobuf.message import DecodeError
from onnx import ModelProto, TensorProto, helper, numpy_helper

from rewriter.errors import InvalidModelError
from rewriter.files import read, write
from rewriter.graph.protos import tensors, with_weights
from rewriter.graph.tensors import BITS, HEAD_BYTES, ProtoTensor, byte_count


def contents(path):
    return with_weights(read(path))


def set_entry(path, key, value):
    model = onnx.load(path, load_external_data=False)
    next(e for e in model.graph.initializer[1].external_data if e.key == key).value = value
    path.write_bytes(model.SerializeToString())


@pytest.mark.parametrize("external", [False, True])
def test_weights_stay_on_disk_wherever_they_are(model, path, external):
    onnx.save(
        ModelProto.FromString(model.SerializeToString()),
        path,
        save_as_external_data=external,
        size_threshold=0,
        convert_attribute=True,
    )
    bundle = read(path)
    assert bundle.external == external
    assert [tensor.in_memory for tensor in bundle.held.values()] == [False] * 4
    assert bundle.proto.ByteSize() < 1024
    assert with_weights(bundle) == model
    weight = bundle.tensor(bundle.proto.graph.initializer[1])
    assert weight.head() == model.graph.initializer[1].raw_data[:HEAD_BYTES]
    np.testing.assert_array_equal(weight.array(), numpy_helper.to_array(model.graph.initializer[1]))


def test_float_data_stays_on_disk(model, path):
    model.graph.initializer.append(helper.make_tensor("f", TensorProto.FLOAT, [500], range(500)))
    onnx.save(model, path)
    bundle = read(path)
    weight = bundle.tensor(bundle.proto.graph.initializer[-1])
    assert not weight.in_memory
    assert weight.array().tolist() == list(range(500))


@pytest.mark.parametrize("external", [False, True])
def test_every_element_type_survives(model, path, external):
    for dtype in sorted(set(BITS) - {TensorProto.STRING}):
        for size in (3, 5001):
            raw = b"\x01" * (byte_count(dtype, size) - 1) + b"\x00"
            model.graph.initializer.add(name=f"{dtype}_{size}", data_type=dtype, dims=[size], raw_data=raw)
    model.graph.initializer.append(helper.make_tensor("words", TensorProto.STRING, [900], [b"word"] * 900))
    onnx.save(model, path)
    write(read(path), path, external)
    assert contents(path) == model


@pytest.mark.parametrize("suffix", [".onnxtxt", ".textproto", ".json", ".JSON"])
def test_text_as_editors_save_it(model, tmp_path, suffix):
    if suffix == ".onnxtxt":
        pytest.importorskip("onnx", minversion="1.23", reason="an older printer rounds floats")
    path = tmp_path / f"模型 1{suffix}"
    onnx.save(model, tmp_path / "in.onnx")
    write(read(tmp_path / "in.onnx"), path)
    comment = b"" if suffix.lower() == ".json" else b"# a comment\n"
    path.write_bytes(b"\xef\xbb\xbf" + (comment + path.read_bytes()).replace(b"\n", b"\r\n"))
    loaded = contents(path)
    assert loaded.metadata_props == model.metadata_props
    assert [ProtoTensor(t).raw() for t, _ in tensors(loaded)] == [
        ProtoTensor(t).raw() for t, _ in tensors(model)
    ]


@pytest.mark.parametrize(
    ("name", "data", "message"),
    [
        ("a.onnx", b"", "is empty"),
        ("a.onnx", b"version https://git-lfs.github.com/spec/v1\noid sha256:0\n", "git lfs pull"),
        ("a.pt", pickle.dumps({"weight": [1]}), "PyTorch checkpoint"),
        ("a.safetensors", b'\x10\0\0\0\0\0\0\0{"w": {}}', "safetensors"),
        ("a.onnx", b"\n<!DOCTYPE html>", "web page"),
        ("a.onnx", b"<ir_version: 10> g () => () {}", "text form"),
        ("a.onnx", b"Hello, world", "not an ONNX model"),
        ("a.onnx", b"\x08\x0a", "no graph"),
        ("a.onnx", b"\x08\x0a\x3a\x00", "no opset"),
        ("a.onnxtxt", b"g (float x) => (float y) { y = Relu(x }", "line: 1"),
        ("a.onnxtxt", "g () => () {}".encode("utf-16"), "Save it as UTF-8"),
        ("a.textproto", b"graph { nod {} }", "nod"),
        ("config.json", b'{"hidden_size": 3}', "hidden_size"),
    ],
)
def test_what_is_no_model_is_named(tmp_path, name, data, message):
    (tmp_path / name).write_bytes(data)
    with pytest.raises(InvalidModelError, match=message) as error:
        read(tmp_path / name)
    assert "\n" not in str(error.value)


def test_wrong_paths(model, path):
    with pytest.raises(InvalidModelError, match="No such file"):
        read(path)
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("archive/data.pkl", b"")
    with pytest.raises(InvalidModelError, match=r"torch\.onnx\.export"):
        read(path)
    with pytest.raises(InvalidModelError, match=r"is a folder.*model\.onnx"):
        read(path.parent)
    path.write_bytes(model.SerializeToString()[:9000])
    with pytest.raises(InvalidModelError, match="cut short: it has 9,000"):
        read(path)


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"dims": [1 << 40, 1 << 40], "raw_data": bytes(4000)}, "has 4,000 bytes where"),
        ({"dims": [3], "float_data": [1]}, "has 1 values where"),
        ({"dims": [-1]}, "has the shape"),
        ({"data_type": 99}, "element type 99"),
    ],
)
def test_faulty_tensors(model, path, fields, message):
    model.graph.initializer.add(**{"name": "bad", "data_type": TensorProto.FLOAT, **fields})
    onnx.save(model, path)
    with pytest.raises(InvalidModelError, match=f"'bad'.*{message}"):
        read(path)


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("location", "../outside", "leads out"),
        ("location", "{root}/outside", "leads out"),
        ("location", "link", "leads out"),
        ("location", "gone", "gone cannot be read"),
        ("location", "#0", "cannot be read"),
        ("location", "", "cannot be read"),
        ("location", "a\0b", "damaged"),
        ("offset", "many", "damaged"),
        ("offset", "-1", "at offset -1"),
        ("offset", "60000", "too short"),
        ("length", "8", "is given 8"),
    ],
)
def test_faulty_data_locations(model, tmp_path, key, value, message):
    path = tmp_path / "folder" / "model.onnx"
    path.parent.mkdir()
    onnx.save(model, path)
    write(read(path), path, external_data=True)
    (tmp_path / "outside").write_bytes(bytes(70000))
    (path.parent / "link").symlink_to(tmp_path / "outside")
    set_entry(path, key, value.format(root=tmp_path))
    with pytest.raises(InvalidModelError, match=message):
        read(path)


def test_hugging_face_cache_is_read_and_never_written(make_model, tmp_path):
    snapshot, blobs = tmp_path / "snapshots" / "main", tmp_path / "blobs"
    snapshot.mkdir(parents=True)
    blobs.mkdir()
    path = snapshot / "model.onnx"
    onnx.save(make_model(), path)
    for index, file in enumerate(write(read(path), path, external_data=True)):
        file.rename(blobs / str(index))
        file.symlink_to(f"../../blobs/{index}")
    cached = {blob: blob.read_bytes() for blob in blobs.iterdir()}
    bundle = read(path)
    bundle.proto.doc_string = "changed"
    with pytest.warns(UserWarning, match="now unused"):
        write(bundle, path)
    assert not path.is_symlink()
    assert contents(path).graph == make_model().graph
    assert {blob: blob.read_bytes() for blob in blobs.iterdir()} == cached


@pytest.mark.parametrize("change", ["overwrite", "overwrite keeping times", "replace", "remove"])
def test_a_changed_file_never_gives_weights(make_model, path, change):
    onnx.save(make_model(0), path)
    before = path.stat()
    bundle = read(path)
    if change in ("replace", "remove"):
        path.unlink()
    if change != "remove":
        onnx.save(make_model(1), path)
    if change == "overwrite keeping times":
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    with pytest.raises(InvalidModelError, match=re.escape("oad the model again.")):
        bundle.held["#0"].array()


def test_permissions_and_links_are_no_change(model, path):
    onnx.save(model, path)
    bundle = read(path)
    for touch in (lambda: path.chmod(0o400), lambda: path.with_name("link").hardlink_to(path)):
        touch()
        assert with_weights(bundle) == model


def test_the_scanner_agrees_with_protobuf_on_damaged_files(model, path, monkeypatch):
    monkeypatch.setattr("rewriter.files.disk._CLOCK_TICK_SECONDS", 0)
    whole = model.SerializeToString()
    in_weights = set()
    for tensor, _ in tensors(model):
        start = whole.find(tensor.raw_data)
        in_weights.update(range(start, start + len(tensor.raw_data)))
    structure = sorted(set(range(len(whole))) - in_weights)
    chance = random.Random(0)
    accepted = 0
    for _ in range(1500):
        data = bytearray(whole)
        at = chance.choice(structure)
        width = chance.choice([0, 1, 1, 1, 1, 1, 2, len(whole)])
        data[at : at + width] = chance.randbytes(chance.choice([0, 1, 1, 1, 1, 2]))
        path.write_bytes(data)
        try:
            loaded = contents(path)
        except InvalidModelError as error:
            if "damaged" in str(error) and "location" not in str(error):
                with pytest.raises(DecodeError):
                    ModelProto.FromString(bytes(data))
            continue
        accepted += 1
        assert loaded == ModelProto.FromString(bytes(data))
    assert 200 < accepted < 1300
