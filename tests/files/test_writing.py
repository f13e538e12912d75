import errno
import itertools
import os
import shutil
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import TensorProto

from rewriter.errors import SaveError
from rewriter.files import read, write
from rewriter.graph.protos import with_weights
from rewriter.graph.tensors import LazyTensor
from rewriter.interop import save, to_bundle


def contents(path):
    return with_weights(read(path))


def names(folder):
    return sorted(file.name for file in folder.iterdir())


def with_lazy_weight(model, compute):
    bundle = to_bundle(model)
    bundle.hold(LazyTensor(TensorProto.FLOAT, (600,), compute), model.graph.initializer.add(name="lazy"))
    return bundle


def test_a_single_file_has_protobufs_own_bytes(model, path):
    expected = model.SerializeToString()
    assert write(to_bundle(model), path) == [path]
    assert path.read_bytes() == expected == model.SerializeToString()
    write(read(path), path)
    assert path.read_bytes() == expected


def test_the_layout_follows_the_input(model, path, tmp_path):
    save(model, path, external_data=True)
    copy = tmp_path / "copy.onnx"
    assert write(read(path), copy) == [copy, tmp_path / "copy.onnx.data"]
    onnx.checker.check_model(copy)
    assert onnx.load(copy).graph.initializer[1].raw_data == model.graph.initializer[1].raw_data
    assert write(read(copy), copy, external_data=False) == [copy]
    assert names(tmp_path) == ["copy.onnx", "model.onnx", "model.onnx.data"]
    assert onnx.load(copy) == model


def test_a_model_past_the_limit_turns_to_external_data(model, path, monkeypatch):
    monkeypatch.setattr("rewriter.files.writing.MAXIMUM_PROTOBUF", 20_000)
    with pytest.raises(SaveError, match="past the 2 GB"):
        save(model, path, external_data=False)
    assert len(write(to_bundle(model), path)) == 2
    assert contents(path) == model


@pytest.mark.parametrize("external", [False, True])
def test_a_loaded_model_outlives_its_file(make_model, path, external):
    save(make_model(0), path, external)
    path.chmod(0o640)
    before = {file: file.read_bytes() for file in path.parent.iterdir()}
    bundle = read(path)
    save(make_model(1), path, external)
    assert contents(path) == make_model(1)
    for _ in range(2):
        write(bundle, path)
        assert {file: file.read_bytes() for file in path.parent.iterdir()} == before
    assert path.stat().st_mode & 0o777 == 0o640


@pytest.mark.parametrize("keep", [shutil.copy, shutil.move])
@pytest.mark.parametrize("backup_name", ["original.onnx", "model.onnx.bak"])
def test_another_models_data_is_left_alone(make_model, path, keep, backup_name):
    save(make_model(0), path, external_data=True)
    backup = keep(path, path.with_name(backup_name))
    save(make_model(1), path, external_data=True)
    assert contents(backup) == make_model(0)
    assert contents(path) == make_model(1)


def test_links_are_not_written_through(make_model, path, tmp_path):
    save(make_model(0), path)
    (tmp_path / "soft.onnx").symlink_to(path)
    (tmp_path / "hard.onnx").hardlink_to(path)
    for name in ("soft.onnx", "hard.onnx"):
        save(make_model(1), tmp_path / name)
        assert onnx.load(path) == make_model(0)


def test_without_hard_links_the_data_keeps_a_numbered_name(make_model, path, monkeypatch):
    def refuse(*_):
        raise OSError(errno.EPERM, "Operation not permitted")

    save(make_model(0), path, external_data=True)
    monkeypatch.setattr(Path, "hardlink_to", refuse)
    save(make_model(1), path, external_data=True)
    assert names(path.parent) == ["model.onnx", "model.onnx.1.data"]
    assert contents(path) == make_model(1)


@pytest.mark.parametrize("external", [False, True])
def test_an_interrupt_leaves_the_old_model_and_nothing_else(make_model, path, external):
    def interrupt():
        raise KeyboardInterrupt

    files = write(to_bundle(make_model(0)), path, external)
    with pytest.raises(KeyboardInterrupt):
        write(with_lazy_weight(make_model(1), interrupt), path, external)
    assert sorted(path.parent.iterdir()) == files
    assert contents(path) == make_model(0)


@pytest.mark.parametrize("external", [False, True])
def test_a_disk_that_fills_at_any_step_leaves_one_whole_model(make_model, path, external, monkeypatch):
    for step in itertools.count():
        save(make_model(0), path, external)
        calls = itertools.count()

        def fsync(_, calls=calls, step=step):
            if next(calls) >= step:
                raise OSError(errno.ENOSPC, "No space left on device")

        with monkeypatch.context() as patch:
            patch.setattr(os, "fsync", fsync)
            try:
                files = write(to_bundle(make_model(1)), path, external)
            except SaveError as error:
                assert "No space left" in str(error)
                assert contents(path) == make_model(0)
                assert len(names(path.parent)) == 1 + external
                continue
        assert step > 0
        assert sorted(path.parent.iterdir()) == files
        assert contents(path) == make_model(1)
        break


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_kill_at_any_step_leaves_one_whole_model(make_model, tmp_path, run_python):
    save(make_model(0), tmp_path / "old.onnx")
    save(make_model(1), tmp_path / "new.onnx")
    run_python("""
        import itertools, os, signal, sys
        from rewriter.files import read, write

        for external in (False, True):
            for step in itertools.count():
                os.mkdir(folder := f"{external}-{step:02}")
                write(read("old.onnx"), f"{folder}/model.onnx", external)
                if not os.fork():
                    new, events = read("new.onnx"), itertools.count()

                    def kill(event, arguments):
                        changes = event in ("os.rename", "os.link", "os.remove", "os.chmod")
                        if changes and next(events) == step:
                            os.kill(os.getpid(), signal.SIGKILL)

                    sys.addaudithook(kill)
                    write(new, f"{folder}/model.onnx", external)
                    os._exit(0)
                if os.wait()[1] != signal.SIGKILL:
                    break
    """)
    for external in (False, True):
        survivors = [contents(path) for path in sorted(tmp_path.glob(f"{external}-*/model.onnx"))]
        seeds = [[make_model(0), make_model(1)].index(model) for model in survivors]
        assert seeds == sorted(seeds)
        assert set(seeds) == {0, 1}


def test_what_cannot_be_saved_is_named(model, path, tmp_path):
    with pytest.raises(SaveError, match="is a folder"):
        save(model, tmp_path)
    with pytest.raises(SaveError, match="does not exist"):
        save(model, tmp_path / "gone" / "model.onnx")
    save(model, path, external_data=True)
    with pytest.raises(SaveError, match="was not loaded"):
        save(onnx.load(path, load_external_data=False), tmp_path / "other.onnx")
    short = onnx.ModelProto()
    short.graph.initializer.add(data_type=TensorProto.FLOAT, dims=[600], raw_data=b"1234")
    with pytest.raises(SaveError, match=r"shape \[600\]"):
        save(short, path)
    with pytest.raises(SaveError, match="has 8 bytes where it needs 2,400"):
        write(with_lazy_weight(model, lambda: np.ones(2, np.float32)), path)


def test_onnxtxt_refuses_what_it_would_drop(model, tmp_path):
    sparse = model.graph.sparse_initializer.add(dims=[4])
    sparse.values.CopyFrom(onnx.helper.make_tensor("s", TensorProto.FLOAT, [1], [1]))
    with pytest.raises(SaveError, match="cannot hold"):
        save(model, tmp_path / "model.onnxtxt")
