import errno
import itertools
import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import onnx_ir as ir
import pytest
from onnx import TensorProto

from rewriter.errors import OptionError, SaveError
from rewriter.files import read, write
from rewriter.graph.protos import with_weights
from rewriter.graph.tensors import LazyTensor
from rewriter.interop import load, save, to_bundle

pytestmark = pytest.mark.filterwarnings("ignore:The old data file")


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
    assert write(read(path), copy, external_data=False) == [copy]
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
    bundle = read(path)
    save(make_model(1), path, external)
    assert contents(path) == make_model(1)
    for _ in range(2):
        write(bundle, path)
        assert contents(path) == make_model(0)


@pytest.mark.parametrize("external", [False, True])
@pytest.mark.parametrize("loader", [load, ir.load, contents])
def test_the_inputs_data_stays_and_is_mentioned(model, path, loader, external):
    data = write(to_bundle(model), path, external_data=True)[1]
    before = data.read_bytes()
    with pytest.warns(UserWarning, match=r"model\.onnx\.data is now unused"):
        save(loader(path), path, external)
    assert data.read_bytes() == before
    assert contents(path).graph.initializer == model.graph.initializer


def test_an_earlier_result_is_replaced_whole(make_model, path, recwarn):
    for seed in range(3):
        save(make_model(seed), path, external_data=True)
        assert names(path.parent) == ["model.onnx", "model.onnx.data"]
    assert contents(path) == make_model(2) and not recwarn


def test_a_data_file_is_no_destination(model, path):
    data = write(to_bundle(model), path, external_data=True)[1]
    with pytest.raises(SaveError, match="holds a model's weights"):
        save(model, data)
    bundle = read(path)
    path.unlink()
    with pytest.raises(SaveError, match="holds a model's weights"):
        write(bundle, data)
    assert with_weights(bundle) == model


def test_saves_at_once_leave_one_whole_model(make_model, tmp_path):
    models = [make_model(seed) for seed in range(4)]
    for seed, model in enumerate(models):
        model.doc_string = str(seed)
    for attempt in range(8):
        path = tmp_path / str(attempt) / "model.onnx"
        path.parent.mkdir()
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(lambda model, path=path: save(model, path, external_data=True), models))
        assert contents(path) in models
        assert names(path.parent) == ["model.onnx", "model.onnx.data"]


@pytest.mark.skipif(os.name != "posix", reason="needs owners")
@pytest.mark.parametrize("was_external", [False, True])
@pytest.mark.parametrize("external", [False, True])
def test_new_files_are_as_private_as_the_old_model(model, path, was_external, external):
    save(model, path, was_external)
    path.chmod(0o640)
    owner = (1234, 4321) if os.geteuid() == 0 else (path.stat().st_uid, path.stat().st_gid)
    for file in path.parent.iterdir():
        os.chown(file, *owner)
    for file in write(read(path), path, external):
        assert (file.stat().st_mode & 0o777, file.stat().st_uid, file.stat().st_gid) == (0o640, *owner)


@pytest.mark.parametrize("external", [False, True])
def test_private_weights_stay_private(model, path, external):
    write(to_bundle(model), path, external_data=True)[1].chmod(0o600)
    assert write(read(path), path, external)[-1].stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize("keep", [shutil.copy, shutil.move])
@pytest.mark.parametrize("backup_name", ["original.onnx", "model.bak"])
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
def test_a_disk_that_fills_at_any_step_leaves_one_whole_model(make_model, tmp_path, external, monkeypatch):
    for step in itertools.count():
        path = tmp_path / str(step) / "model.onnx"
        path.parent.mkdir()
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
    with pytest.raises(OptionError, match="takes True, False or None"):
        save(model, path, external_data="weights.bin")
    with pytest.raises(SaveError, match="not UTF-8"):
        save(model, tmp_path / "\udcff.onnx", external_data=True)
    with pytest.raises(SaveError, match="its own format"):
        save(model, tmp_path / "model.ort")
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
