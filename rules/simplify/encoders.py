"""The lookup tables of ai.onnx.ml."""

from typing import Any

from rewriter import Node, Unshared, Value, need, op, rule

_DEFAULTS = {"strings": "default_string", "int64s": "default_int64", "floats": "default_float"}


def _kind(encoder: Node, side: str) -> str:
    """The suffix of the attribute that lists the keys or the values."""
    kinds = [kind for kind in _DEFAULTS if encoder.attrs.get(f"{side}_{kind}")]
    need(len(kinds) == 1 and "default_tensor" not in encoder.attrs, "the table is not given as lists")
    return kinds[0]


@rule("ai.onnx.ml.LabelEncoder(inner := ai.onnx.ml.LabelEncoder(x, **_), **_)")
def merge_label_encoders(x: Value, inner: Unshared, out: Value) -> Value:
    """Two lookups in a row are one lookup in the composed table."""
    first, second = inner.producer, out.producer
    source, middle, target = _kind(first, "keys"), _kind(first, "values"), _kind(second, "values")
    need(middle == _kind(second, "keys") and middle != "floats", "floats do not compare as plain keys")
    keys = second.attrs[f"keys_{middle}"]
    table = dict(zip(keys, second.attrs[f"values_{target}"]))
    need(len(table) == len(keys), "runtimes disagree on repeated keys")
    fallback = second.attrs[_DEFAULTS[target]]
    attributes: dict[str, Any] = {
        f"keys_{source}": first.attrs[f"keys_{source}"],
        f"values_{target}": [table.get(value, fallback) for value in first.attrs[f"values_{middle}"]],
        _DEFAULTS[target]: table.get(first.attrs[_DEFAULTS[middle]], fallback),
    }
    return op.node(second.op, x, **attributes)
