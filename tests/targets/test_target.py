import onnx
import pytest

import rewriter
from rewriter import OptionError, Phase, Report, Target, op, rule
from rewriter.testing import check_rule, operators


def parse(body, opset=20):
    header = f'<ir_version: 10, opset_import: ["": {opset}]>'
    return onnx.parser.parse_model(f"{header} g (float[n, 3] x) => (float[n, 3] y) {{ {body} }}")


@rule("Softsign(x)", phase=Phase.LOWER)
def spell_softsign(x):
    return op.Div(x, op.Add(op.Abs(x), 1))


@rule("Neg(x)", on_request=True, gives_up="Neg is a product.")
def negate_by_product(x):
    return op.Sub(0, op.Sin(op.Asin(x)))


def test_the_error_names_all_nodes_in_the_way():
    with pytest.raises(OptionError, match=r"Erf: 'a', 'y'"):
        rewriter.optimize(parse("a = Erf(x) y = Erf(a)"), without=["Erf"])


def test_a_fusion_does_not_write_what_the_target_lacks():
    model = parse("s = HardSigmoid<alpha = 0.16666667>(x) y = Mul(x, s)")
    assert "HardSwish" in operators(rewriter.optimize(model))
    for gap in ("HardSwish", "HardSwish(float)"):
        assert "HardSwish" not in operators(rewriter.optimize(model, without=[gap]))
    assert "HardSwish" in operators(rewriter.optimize(model, without=["HardSwish(double)"]))


def test_a_users_lowering_runs_last():
    assert "Softsign" not in operators(rewriter.optimize(parse("y = Softsign(x)"), rules=[spell_softsign]))


def test_a_rule_on_request_waits_for_a_target_and_says_what_it_gives_up():
    model, rules, report = parse("y = Neg(x)"), [negate_by_product], Report()
    assert "Neg" in operators(rewriter.optimize(model, rules=rules))
    assert "Neg" not in operators(rewriter.optimize(model, rules=rules, only=["negate_by_product"]))
    target = Target("npu", prefers=["negate_by_product"])
    assert "Neg" not in operators(rewriter.optimize(model, rules=rules, target=target, report=report))
    assert report.limits == ["Neg is a product."]


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"target": "onnxrutime"}, "onnxruntime"),
        ({"target": 3}, "takes a name"),
        ({"without": ["Einsom"]}, "Einsum"),
        ({"without": ["Erf(("]}, "not written like"),
        ({"target": Target("npu", prefers=["no_such_rule"])}, "no rule or group"),
    ],
)
def test_bad_options(options, complaint):
    with pytest.raises(OptionError, match=complaint):
        rewriter.optimize(parse("y = Neg(x)"), **options)


def test_a_dead_operator_does_not_keep_the_model_from_the_preferred_opset():
    model = parse("dead = RandomNormalLike(x) y = Neg(x)", 13)
    result = rewriter.optimize(model, target="onnxruntime", report=(report := Report()))
    assert (result.opset_import[0].version, report.nodes_before) == (23, 2)
    assert rewriter.optimize(result, target="onnxruntime") == result


def test_a_second_run_changes_nothing_after_arithmetic_on_dims_is_lowered():
    text = (
        "g (float[n] x) => (int64 y) { a = NonZero(x) b = Size(a) c = Unique(x) d = Size(c) y = Max(b, d) }"
    )
    check_rule(text, "lower_size", without=["Size"], nonfinite=False)
