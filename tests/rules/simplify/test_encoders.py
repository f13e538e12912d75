import pytest

from rewriter.testing import check_rule, operators


@pytest.mark.parametrize(
    ("values", "keys", "left"),
    [
        ('values_strings=["a","b"], default_string="c"', 'keys_strings=["b","c"]', 1),
        ("values_int64s=[4,5]", "keys_int64s=[5,6]", 1),
        ("values_int64s=[4,5]", "keys_int64s=[5,5]", 2),
        ("values_floats=[4.0,5.0]", "keys_floats=[5.0,6.0]", 2),
    ],
)
def test_two_lookups_become_one(values, keys, left):
    text = f"""<ir_version: 8, opset_import: ["": 18, "ai.onnx.ml": 2]> g (int64[N] x) => (int64[N] y) {{
        a = ai.onnx.ml.LabelEncoder<keys_int64s=[0,1], {values}>(x)
        y = ai.onnx.ml.LabelEncoder<{keys}, values_int64s=[7,8], default_int64=9>(a) }}"""
    assert operators(check_rule(text, "merge_label_encoders", left == 1)) == {"LabelEncoder": left}
