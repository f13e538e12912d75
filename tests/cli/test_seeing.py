"""`diff`, the page about a run, and what the terminal shows and hides."""

import json
import os
from html.parser import HTMLParser
from pathlib import Path

import onnx
import pytest
from cli.running import run
from rewriter_cli.summary import percent
from shorthand import model

from rewriter.diffing import difference
from rewriter.graph.bundle import Bundle
from rewriter.testing import parse

X = "float[n,4] v0"
HOSTILE = "<script>alert(1)</script>{{ 7 * 7 }}\x1b[2J"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def layers(activation, count=3, prefix="v"):
    layer = "m{i} = MatMul(v{i}, W[4,4]); " + activation + "; v{j} = Add(a{i}, v{i})"
    body = ";".join(layer.format(i=i, j=i + 1) for i in range(count)) + f"; y = Tanh(v{count})"
    proto = model(X, body)
    for node in proto.graph.node:
        for names in (node.input, node.output):
            names[:] = [name if name in ("v0", "y") or name[0] == "c" else prefix + name for name in names]
    return proto


def changes(a, b):
    found = difference(Bundle(a), Bundle(b)).changes
    return [(len(change.places), change.removed, change.added, change.altered) for change in found]


@pytest.mark.parametrize("prefix", ["v", "other"])
def test_repeated_layers_are_one_change_whatever_the_names(prefix):
    spelled = layers("s{i} = Softplus(m{i}); t{i} = Tanh(s{i}); a{i} = Mul(m{i}, t{i})")
    fused = layers("a{i} = Mish(m{i})", prefix=prefix)
    assert changes(spelled, fused) == [(3, {"Mul": 1, "Softplus": 1, "Tanh": 1}, {"Mish": 1}, "")]
    assert changes(fused, layers("a{i} = Mish(m{i})")) == []


@pytest.mark.parametrize(
    ("a", "b", "altered"),
    [
        ("y = Softmax<axis=0>(v0)", "y = Softmax<axis=1>(v0)", "Softmax has other attributes"),
        ("y = Mul(v0, 2.0)", "y = Mul(v0, 3.0)", "Mul has other constants"),
        (
            "a = Exp(v0); b = Neg(v0); y = Sub(a, b)",
            "a = Exp(v0); b = Neg(v0); y = Sub(b, a)",
            "Sub has other operands",
        ),
        ("y, z = Split<num_outputs=2>(v0)", "z, y = Split<num_outputs=2>(v0)", "output has other operands"),
    ],
)
def test_small_differences_are_found(a, b, altered):
    assert changes(model(X, a), model(X, b)) == [(1, {}, {}, altered)]


def test_a_difference_inside_a_branch():
    text = """g (float[2] x, bool c) => (y) { y = If(c) <then_branch = a () => (p) { p = %s(x) },
        else_branch = b () => (q) { q = Neg(x) }> }"""
    assert changes(parse(text % "Exp"), parse(text % "Log")) == [(1, {"Exp": 1}, {"Log": 1}, "")]


def test_diff_shows_declarations_and_keeps_names_as_text():
    a, b = layers("a{i} = Relu(m{i})"), layers("a{i} = Elu(m{i})")
    b.opset_import[0].version = 20
    b.graph.input[0].type.tensor_type.shape.dim[0].dim_value = 1
    a.graph.node[1].name = HOSTILE
    onnx.save(a, "a.onnx"), onnx.save(b, "b.onnx")
    text = run("diff a.onnx b.onnx")
    assert "Input v0: float[n, 4] -> float[1, 4]" in text and "Opset: 18 -> 20" in text
    assert "3 places, such as <script>" in text and "\x1b" not in text
    assert json.loads(run("diff a.onnx b.onnx --json"))["operators_after"]["Elu"] == 3
    assert "graphs and their weights are the same" in run("diff a.onnx a.onnx")


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.attributes, self.text = [], set(), ""
        self.feed(Path(path).read_text())

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.attributes.update(name for name, _ in attributes)

    def handle_data(self, data):
        self.text += data


def test_the_page_has_pictures_and_near_misses_and_keeps_names_as_text():
    body = "a = Identity(v0); s = Softplus(a); t = Tanh(s); m = Mul(a, t); r = Reciprocal(m); y = Neg(r)"
    proto = model(X, body, outputs="y, t")
    proto.graph.node[0].name, proto.graph.node[3].name = HOSTILE, f"{HOSTILE} too"
    proto.graph.input[0].type.tensor_type.shape.dim[0].dim_param = HOSTILE
    onnx.save(proto, "in.onnx")
    run("optimize in.onnx -o out.onnx --report page.html --verify")
    page = Page("page.html")
    assert page.tags.count("svg") == 2 and "Identity does nothing" in page.text
    assert "fuse_mish at 1" in page.text and HOSTILE in page.text
    assert "script" not in page.tags and not page.attributes & {"src", "href"}
    run("optimize in.onnx -o plain.onnx")
    assert Path("plain.onnx").read_bytes() == Path("out.onnx").read_bytes()


def test_the_page_of_a_folder_states_limits():
    os.mkdir("in")
    attention = "k = Transpose<perm=[0,1,3,2]>(q); s = MatMul(q, k); p = Softmax(s); y = MatMul(p, q)"
    for name in "ab":
        onnx.save(model("float[1,2,n,4] q", attention), f"in/{name}.onnx")
    (limit,) = json.loads(run("optimize in -o out --opset 23 --report out/page.html --json"))["models"][
        "a.onnx"
    ]["limits"]
    assert Page("out/page.html").text.count(limit) == 2


@pytest.mark.parametrize("page", ["in.onnx", "absent/page.html"])
def test_a_wrong_place_for_the_page_is_refused_ahead_of_the_work(page):
    onnx.save(model(X, "y = Relu(v0)"), "in.onnx")
    assert "--report" in run(f"optimize in.onnx -o out.onnx --report {page}", code=2)
    assert os.listdir() == ["in.onnx"]


def test_hidden_rows_can_be_seen():
    unused = "Abs Acos Asin Atan Ceil Cos Cosh Elu Erf Exp Floor Log Neg Relu Sin".split()
    onnx.save(model(X, ";".join(f"r{op} = {op}(v0)" for op in unused) + "; y = Tanh(v0)"), "in.onnx")
    assert "3 more (--verbose shows all)" in run("optimize in.onnx -o out.onnx")
    assert set(unused) <= set(run("optimize in.onnx -o out.onnx --verbose").split())


def test_a_change_that_rounds_to_nothing_has_no_sign():
    assert [percent(1000, size) for size in (999, 1001, 500, 1100)] == ["0%", "0%", "-50%", "+10%"]


def test_explain_shows_what_matters_once_and_first():
    Path("plugin.py").write_text("""
from rewriter import need, op, rule

@rule("Add(Relu(x), y)", "Relu(x)")
def picky(x):
    need(x.rank == 3, "it is no stack")
    return op.Abs(x)
""")
    onnx.save(layers("a{i} = Relu(m{i})"), "in.onnx")
    lines = run("explain in.onnx --rule picky --plugin plugin.py").splitlines()
    assert lines[0].startswith("Add node") and "    and likewise at 2 more" in lines
    assert lines[-2:] == ["Little speaks for the rule at 3 more.", "--verbose shows every node."]
    assert run("explain in.onnx --rule picky --plugin plugin.py --verbose").count("Relu node") >= 3


def test_a_freed_batch_is_verified():
    onnx.save(model("float[1,4] x", "y = Reshape(x, [1,2,2])"), "in.onnx")
    assert "batch=3" in run("optimize in.onnx -o out.onnx --batch-axis x=0 --verify")
