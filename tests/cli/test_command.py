import inspect
import json
import os
import pty
import subprocess
import sys

import numpy as np
import onnx
import pytest
from cli.running import run
from rewriter_cli import main

import rewriter
from rewriter.testing import operators, parse

MODEL = """
g (float[batch, 4] x) => (float[batch, 4] y) {
    a = Identity(x)
    [squash] b = Softsign(a)
    y = Relu(b)
}"""
WRONG_PLUGIN = """
from rewriter import Value, op, rule

@rule("Softsign(x)")
def careless(x: Value) -> Value:
    "Not so."
    return op.Tanh(x)
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    onnx.save(parse(MODEL), "in.onnx")
    (tmp_path / "wrong.py").write_text(WRONG_PLUGIN)


def optimize(flags="", *more, code=0):
    return run(f"optimize in.onnx -o out.onnx {flags}", *more, code=code)


def test_the_summary_fits_80_columns():
    text = optimize("--verify")
    rows = [line.split() for line in text.splitlines()]
    assert ["Nodes", "3", "2", "-1"] in rows and ["Identity", "1", "0", "-1"] in rows
    assert "drop_identity(1)" in text and "The outputs agree" in text
    assert max(map(len, text.splitlines())) <= 80
    assert operators(onnx.load("out.onnx")) == {"Softsign": 1, "Relu": 1}


def test_json_and_quiet():
    data = json.loads(optimize("--json --verify"))
    assert (data["nodes_after"], data["files"], data["verification"]["status"]) == (2, ["out.onnx"], "equal")
    assert data["file_bytes_after"] == os.path.getsize("out.onnx")
    assert optimize("--quiet") == ""


def test_every_option_of_optimize_has_a_flag():
    options = set(inspect.signature(rewriter.optimize).parameters) - {"model", "rules", "report", "watcher"}
    assert options <= {parameter.name for parameter in main.commands["optimize"].params}


def test_flags_reach_the_optimizer():
    optimize("--input-shape x=2,-1 --outputs a,b --opset 20 --skip drop_identity --strip-metadata --verify")
    result = onnx.load("out.onnx")
    assert [info.name for info in result.graph.output] == ["a", "b"]
    assert result.graph.output[1].type.tensor_type.shape.dim[0].dim_value == 2
    assert result.opset_import[0].version == 20


def test_hints_name_the_options_that_unlock_more():
    text = """g (float[1, 2, n, 4] q, float[1, 2, 4, n] k, float[1, 2, n, 4] v, float c)
        => (float[1, 2, n, 4] y) <float c = {0.5}> { s = MatMul(q, k)  t = Mul(s, c)  p = Softmax(t)
        y = MatMul(p, v) }"""
    onnx.save(parse(text), "in.onnx")
    summary = optimize()
    assert "--target onnxruntime" in summary and "--freeze-defaults" in summary
    summary = optimize("--opset 23 --freeze-defaults")
    assert "Hint" not in summary and "1 of 1 blocks fused" in summary and "Limit: " in summary


def test_a_lower_opset_than_asked_for_is_said_even_when_quiet():
    onnx.save(parse("g (float[2] x) => (float[2] y) { y = RandomNormalLike(x) }"), "in.onnx")
    assert "Warning: The result is at opset 21" in optimize("--opset 23")
    assert "opset 21" in optimize("--opset 23 --quiet")


def test_a_wrong_plugin_is_blamed_and_nothing_is_written():
    text = optimize("--plugin wrong.py --verify", code=1)
    assert "'careless' at the Softsign node 'squash'" in text
    assert not os.path.exists("out.onnx")


def test_what_could_not_be_verified_is_not_written():
    onnx.save(parse("g (float[2] x) => (float[2] y) { z = Sub(x, x)  y = Div(z, z) }"), "in.onnx")
    assert "Could not verify" in optimize("--verify", code=3)
    assert not os.path.exists("out.onnx")


@pytest.mark.parametrize(
    ("line", "code", "message"),
    [
        ("optimize in.onnx -o out.onnx --input-shape x:1,4", 2, "like x=1,3,224,224"),
        ("optimize in.onnx -o out.onnx --input-shape x=1", 2, "rank 2, not 1"),
        ("optimize in.onnx -o out.onnx --dim batch=1 --dim batch=2", 2, "both as 1 and as 2"),
        ("optimize absent.onnx -o out.onnx", 4, "absent.onnx"),
        ("optimize wrong.py -o out.onnx", 4, "wrong.py"),
        ("optimize in.onnx -o out.onnx --plugin broken.py", 5, "broken.py"),
        ("optimize in.onnx -o in.onnx/out.onnx", 6, "in.onnx"),
        ("rules drop_identiy", 2, "Did you mean 'drop_identity'"),
    ],
)
def test_failures_have_a_short_message_and_a_code(line, code, message, tmp_path):
    (tmp_path / "broken.py").write_text("1 / 0")
    assert message in run(line, code=code)
    assert not os.path.exists("out.onnx")


def test_verify():
    optimize("--plugin wrong.py")
    assert "The outputs agree" in run("verify in.onnx in.onnx")
    assert "The models differ" in run("verify in.onnx out.onnx", code=1)
    assert "agree" in run("verify in.onnx out.onnx --tolerance 5")
    np.savez("tiny.npz", x=np.full((1, 4), 1e-6))
    assert json.loads(run("verify in.onnx out.onnx --feed tiny.npz --json"))["status"] == "equal"


def test_shapes():
    assert "b: float[batch, 4]" in run("shapes in.onnx")
    data = json.loads(run("shapes in.onnx --dim batch=3 --json -o out.onnx"))
    assert [row["shape"] for row in data["rows"]] == [[3, 4]] * 4
    assert [info.name for info in onnx.load("out.onnx").graph.value_info] == ["a", "b"]


def test_shapes_says_where_they_become_unknown():
    onnx.save(parse("g (float[n] x) => (int64[1, ?] y) { [find] y = NonZero(x) }"), "in.onnx")
    assert "NonZero node 'find'" in run("shapes in.onnx --brief")


def test_rules_and_explain():
    assert "drop_identity" in run("rules")
    assert "Softsign(x)" in run("rules careless --plugin wrong.py")
    assert json.loads(run("rules careless --plugin wrong.py --json"))[0]["summary"] == "Not so."
    assert "squash" in run("explain in.onnx --rule careless --plugin wrong.py")
    assert json.loads(run("explain in.onnx --rule careless --plugin wrong.py --json"))[0]["fired"]


def test_text_from_a_model_stays_text():
    name = "[red]:smile:\x1b[2J\r\n"
    model = parse("""<ir_version: 8, opset_import: ["": 18, "acme": 1]>
        g (float[n] x) => (float[n] y) { dead = acme.Op(x)  y = Relu(x) }""")
    model.graph.node[0].op_type = model.graph.node[0].output[0] = name
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_param = name
    onnx.save(model, "in.onnx")
    for text in (optimize(), run("shapes in.onnx"), run("verify out.onnx out.onnx")):
        assert r"[red]:smile:\x1b[2J\r\n" in text and "\x1b" not in text


def modules_after(*arguments, **options):
    script = "import sys, rewriter_cli; rewriter_cli.main(standalone_mode=False); print(*sys.modules)"
    command = [sys.executable, "-c", script, *arguments]
    return set(
        subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True, **options).stdout.split()
    )


def test_help_imports_nothing_heavy():
    assert not modules_after("optimize", "--help") & {"rewriter", "onnx", "numpy", "rich"}


def test_on_a_terminal_progress_shows_and_onnx_ir_stays_unimported():
    ours, theirs = pty.openpty()
    modules = modules_after(
        "optimize", "in.onnx", "-o", "out.onnx", stderr=theirs, env=os.environ | {"TERM": "xterm"}
    )
    os.close(theirs)
    with open(ours, "rb", buffering=0) as terminal:
        assert b"Optimizing" in terminal.read(1 << 16)
    assert "onnx" in modules and not modules & {"onnx_ir", "onnxruntime", "onnxscript"}
