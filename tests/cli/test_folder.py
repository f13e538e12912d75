import json
import os
import shutil
from pathlib import Path

import onnx
import pytest
from cli.running import run
from shorthand import model

import rewriter
from rewriter.testing import operators


def save(path, inputs="float[batch,32] x", external=None):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    proto = model(inputs, "a = Identity(x); y = MatMul(a, W[32,32])")
    onnx.save(proto, path, save_as_external_data=bool(external), location=external)


def contents(folder):
    return {
        str(path.relative_to(folder)): path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()
    }


def is_optimized(path):
    return operators(onnx.load(path)) == {"MatMul": 1}


@pytest.fixture(autouse=True)
def pipeline(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save("in/encoder.onnx", external="encoder.onnx_data")
    save("in/nested/decoder.onnx", "float[batch,seq,32] x")
    Path("in/config.json").write_text("{}")


def test_models_are_optimized_and_the_rest_is_copied():
    before = contents("in")
    rows = [line.split()[:3] for line in run("optimize in -o out --verify").splitlines()]
    assert ["nested/decoder.onnx", "2", "1"] in rows and ["Total", "4", "2"] in rows
    written = contents("out")
    assert written.keys() == {"config.json", "encoder.onnx", "encoder.onnx.data", "nested/decoder.onnx"}
    assert is_optimized("out/encoder.onnx") and is_optimized("out/nested/decoder.onnx")
    assert contents("in") == before and sorted(os.listdir()) == ["in", "out"]


def test_a_bad_model_is_named_and_passed_on():
    Path("in/bad.onnx").write_text("no model")
    data = json.loads(run("optimize in -o out --json", code=4))
    assert list(data["failures"]) == ["bad.onnx"] and len(data["models"]) == 2
    assert data["models"]["nested/decoder.onnx"]["files"] == ["out/nested/decoder.onnx"]
    assert Path("out/bad.onnx").read_text() == "no model"
    assert "Error in bad.onnx" in run("optimize in -o out --quiet", code=4)


def test_a_refused_model_keeps_the_data_that_it_shared():
    save("in/a.onnx", "float[1,32] x", external="a.onnx.data")
    shared = onnx.load("in/a.onnx", load_external_data=False)
    shared.graph.input[0].type.tensor_type.shape.dim[0].dim_value = 2
    Path("in/b.onnx").write_bytes(shared.SerializeToString())
    assert "Error in b.onnx: The batch cannot be freed" in run("optimize in -o out --dynamic-batch", code=2)
    assert is_optimized("out/a.onnx") and rewriter.verify("in/b.onnx", "out/b.onnx")


def test_options_apply_where_their_names_exist():
    run("optimize in -o out --dim seq=7 --assume", "batch <= 4 * seq")
    decoder, encoder = onnx.load("out/nested/decoder.onnx"), onnx.load("out/encoder.onnx")
    assert decoder.graph.input[0].type.tensor_type.shape.dim[1].dim_value == 7
    assert decoder.metadata_props and not encoder.metadata_props


@pytest.mark.parametrize(
    ("line", "code", "message"),
    [
        ("in -o out --dim sek=7", 2, "Did you mean 'seq'"),
        ("in -o out --assume past<seq", 2, "No model has all the dims"),
        ("in -o out --skip drop_identiy", 2, "Did you mean 'drop_identity'"),
        ("in -o out --outputs a", 2, "about one model"),
        ("in -o in/config.json", 6, "is not a folder"),
        ("in/encoder.onnx -o out/", 2, "names a folder"),
        ("in -o absent/out", 6, "does not exist"),
        ("empty -o out", 4, "holds no .onnx file"),
    ],
)
def test_failures_write_nothing(line, code, message):
    os.mkdir("empty")
    assert run(f"optimize {line}", code=code).count(message) == 1
    assert sorted(os.listdir()) == ["empty", "in"]


def test_links_as_in_a_model_cache():
    os.makedirs("blobs"), os.makedirs("snapshot")
    for number, name in enumerate(["encoder.onnx", "encoder.onnx_data", "config.json"]):
        shutil.copy(f"in/{name}", f"blobs/{number}")
        os.symlink(f"../blobs/{number}", f"snapshot/{name}")
    os.symlink("../in/nested", "snapshot/nested")
    os.symlink("..", "snapshot/up")
    os.symlink("nowhere", "snapshot/broken")
    blobs = contents("blobs")
    text = run("optimize snapshot -o out")
    assert "up is left out" in text and "broken is left out" in text
    assert is_optimized("out/encoder.onnx") and is_optimized("out/nested/decoder.onnx")
    assert not any(path.is_symlink() for path in Path("out").rglob("*"))
    run("optimize snapshot -o snapshot")
    assert is_optimized("snapshot/encoder.onnx") and contents("blobs") == blobs


@pytest.mark.parametrize("output", ["out", "in/out"])
def test_a_second_run_gives_the_same_files_and_leaves_others(output):
    run(f"optimize in -o {output}")
    Path(output, "notes.txt").write_text("mine")
    first = contents(output)
    run(f"optimize in -o {output}")
    assert contents(output) == first


def test_an_output_that_would_overwrite_the_input_is_refused():
    save("in/nested/nested/decoder.onnx")
    before = contents("in")
    assert "part of the input" in run("optimize in/nested -o in", code=6)
    assert contents("in") == before


def test_an_interrupted_run_leaves_nothing(monkeypatch):
    optimize, calls = rewriter.optimize, []

    def interrupted_at_the_second(*arguments, **options):
        if calls:
            raise KeyboardInterrupt
        calls.append(None)
        return optimize(*arguments, **options)

    monkeypatch.setattr(rewriter, "optimize", interrupted_at_the_second)
    run("optimize in -o out", code=130)
    assert os.listdir() == ["in"]
