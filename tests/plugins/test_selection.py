"""Finding plugins, and choosing rules."""

import importlib
import pkgutil
import tomllib
from pathlib import Path

import pytest
import rewriter_rules

from rewriter import OptionError, Report, Rule, RuleError, Value, need, optimize, reshape, rule
from rewriter.plugins import built_in_rules, select_rules
from rewriter.testing import check_rule, operators, parse

EXAMPLE = Path(__file__).parents[2] / "examples" / "acme"
PLUGIN = """
    from rewriter import rule

    @rule("Relu(x)")
    def second_by_name(x): return x

    @rule("Relu(x)", group="special")
    def first_by_name(x): return x

    alias = second_by_name
    listed = [rule("Abs(x)")(lambda x: x)]
"""
NAMES = ["second_by_name", "first_by_name", "<lambda>"]
MODEL = """g (float[2] x) => (float[3] y) <float[1] c = {4}> {
    a = Identity(x)  b = Relu(a)  d = Sqrt(c)  y = Concat<axis=0>(b, d)
}"""


def custom_names(**options):
    return [each.name for each in select_rules(**options).custom]


def hits(**options):
    optimize(parse(MODEL), report=(report := Report()), **options)
    return set(report.hits)


def install(write, package, entry_points):
    write(f"{package}-1.0.dist-info/METADATA", f"Name: {package}\nVersion: 1.0\n")
    lines = [f"{name} = {target}" for name, target in entry_points.items()]
    write(f"{package}-1.0.dist-info/entry_points.txt", "\n".join(["[rewriter.rules]", *lines]))


def test_a_file_a_module_and_an_entry_point_give_their_rules_in_order(write):
    path = write("my_rules.py", PLUGIN)
    install(write, "mine", {"mine": "my_rules", "one": "my_rules:alias"})
    assert custom_names() == []
    for plugin in (path, Path(path), "my_rules", "mine", importlib.import_module("my_rules")):
        assert custom_names(plugins=[plugin]) == NAMES
    assert custom_names(plugins="one") == NAMES[:1]
    assert custom_names(plugins=["mine", "one", "my_rules"]) == NAMES


def test_a_file_may_import_its_neighbour_and_is_read_again_when_it_changes(write):
    write("folder/neighbour.py", PLUGIN)
    assert custom_names(plugins=[write("folder/json.py", "from neighbour import alias")]) == NAMES[:1]
    assert custom_names(plugins=[write("folder/json.py", "from neighbour import listed")]) == NAMES[2:]
    assert hasattr(importlib.import_module("json"), "dumps")


def test_the_example_package_fires_by_its_entry_point(write, monkeypatch):
    project = tomllib.loads((EXAMPLE / "pyproject.toml").read_text())["project"]
    install(write, "acme_rules", project["entry-points"]["rewriter.rules"])
    monkeypatch.syspath_prepend(EXAMPLE)
    text = "g (float[n] x) => (float[n] y) { s = Shape(x)  e = Expand(x, s)  g = Sigmoid(e)  y = Mul(g, e) }"
    for name in ("fuse_acme_swish", "drop_expand_to_own_shape"):
        assert [node.domain for node in check_rule(text, name, plugins=["acme"]).graph.node] == ["acme"]
    assert not optimize(parse(text)).functions


def test_what_is_not_found_gets_a_suggestion(write, monkeypatch, tmp_path):
    install(write, "mine", {"accelerator": "my_rules", "twice": "a"})
    install(write, "theirs", {"twice": "b"})
    write("elsewhere/local.py", PLUGIN)
    monkeypatch.chdir(tmp_path / "elsewhere")
    for options, complaint in [
        ({"plugins": ["acelerator"]}, "Did you mean 'accelerator'"),
        ({"plugins": ["local"]}, "write 'local.py'"),
        ({"plugins": ["no.such.module"]}, "no plugin or module"),
        ({"plugins": [""]}, "no plugin or module"),
        ({"plugins": ["missing.py"]}, "cannot be read"),
        ({"plugins": ["twice"]}, "a or b"),
        ({"plugins": built_in_rules()[:1]}, "Rules go in `rules`"),
        ({"rules": ["drop_identity"]}, "is text, not a rule"),
        ({"rules": [len]}, "Decorate a function"),
        ({"skip": ["drop_identiy"]}, "Did you mean 'drop_identity'"),
        ({"only": ["fold_constant"]}, "Did you mean 'fold_constants'"),
    ]:
        with pytest.raises(OptionError, match=complaint):
            select_rules(**options)


def test_skip_and_only_take_rules_groups_plugins_and_steps(write):
    write("my_rules.py", PLUGIN)
    assert hits() == {"drop_identity", "fold_constants"}
    assert hits(skip=["fold_constants"]) == hits(skip="engine") == hits(only=["idle"]) == {"drop_identity"}
    assert "drop_identity" not in hits(skip=["drop_identity"]) | hits(skip=["idle"])
    assert hits(only=["fold_constants"]) == hits(only=["engine"]) == {"fold_constants"}
    assert hits(only=[]) == set()
    assert hits(plugins=["my_rules"], only=["my_rules"]) == {"second_by_name"}
    assert hits(plugins=["my_rules"], only=["my_rules"], skip=["second_by_name"]) == {"first_by_name"}
    assert custom_names(plugins=["my_rules"], only=["special"]) == ["first_by_name"]


def test_two_custom_rules_of_one_name_are_both_located(write):
    with pytest.raises(RuleError, match=r"'second_by_name'.*a\.py:3.*b\.py:3"):
        select_rules(plugins=[write("a.py", PLUGIN), write("b.py", PLUGIN)])


def test_a_custom_rule_replaces_the_built_in_one_of_its_name():
    @rule("Identity(x)")
    def drop_identity(x):
        return None

    assert "drop_identity" not in hits(rules=[drop_identity])


def test_a_custom_rule_is_not_robbed_by_a_built_in_one():
    @rule("Relu(Identity(x))")
    def sees_the_export(x):
        return x

    assert "sees_the_export" in hits(rules=[sees_the_export])


def test_no_built_in_rule_hides_another():
    modules = [
        importlib.import_module(m.name)
        for m in pkgutil.walk_packages(rewriter_rules.__path__, "rewriter_rules.")
    ]
    defined = {value for module in modules for value in vars(module).values() if isinstance(value, Rule)}
    assert defined == set(built_in_rules())


def test_rules_on_symbolic_facts():
    @rule("Abs(x)")
    def drop_abs_of_nonnegative(x: Value) -> Value:
        """Abs does nothing to values that cannot be negative, such as sums of dims."""
        need(x.is_nonnegative, "x may be negative")
        return x

    @rule("(Reshape | Squeeze | Unsqueeze | Flatten)((Reshape | Squeeze | Unsqueeze | Flatten)(x, *_), *_)")
    def merge_reshapes(x: Value, out: Value) -> Value:
        """Reach the final shape in one step, or in none."""
        return reshape(x, out.shape)

    dims = (
        "g (float[n] x, float[m] z) => (int64[1] y) { a = Shape(x)  b = Shape(z)  c = Add(a, b)  y = Abs(c) }"
    )
    assert "Abs" not in operators(check_rule(dims, drop_abs_of_nonnegative))
    check_rule(dims.replace("Add", "Sub"), drop_abs_of_nonnegative, fires=False)
    views = """g (float[n, 6] x) => (float[n, 6] y) <int64[1] a = {1}> {
        u = Unsqueeze(x, a)  f = Flatten(u)  y = Relu(f)
    }"""
    assert operators(check_rule(views, merge_reshapes)) == {"Relu": 1}
