"""Chains of the lookup tables of ai.onnx.ml."""

from ..builder import Builder, need
from ..value import FLOAT32, INT64, Value
from .registry import motif

DOMAIN = "ai.onnx.ml"
LABELS = {
    "int64": [-1, 0, 1, 2, 3],
    "float": [-1.0, 0.0, 0.5, 1.0, float("nan")],
    "string": ["", "a", "b", "_Unused"],
}
TYPES = {"int64": INT64, "float": FLOAT32}


def encode(g: Builder, x: Value, source: str, target: str, result: Value) -> Value:
    count = g.randint(1, 4)
    keys = g.near(g.sample, g.choices)(LABELS[source], k=count)
    table = {
        f"keys_{source}s": keys,
        f"values_{target}s": g.choices(LABELS[target], k=count),
        f"default_{target}": g.choice([None, g.choice(LABELS[target])]),
    }
    g.emit("LabelEncoder", [x], [result], domain=DOMAIN, **table)
    return result


@motif()
def look_up_twice(g: Builder) -> None:
    need(not g.scope.in_function)
    g.other_opsets.setdefault(DOMAIN, g.choice([2, 3, 4] if g.opset >= 19 else [2]))
    source, middle, target = g.choice(list(TYPES)), g.choice(list(LABELS)), g.choice(list(TYPES))
    x = g.input(TYPES[source], g.shape(g.randint(1, 2)))
    # Strings get no shape, so that no other motif picks them.
    inner = (
        g.value(TYPES[middle], x.shape, tame=middle != "float") if middle in TYPES else g.value(None, None)
    )
    encode(g, x, source, middle, g.maybe_shared(inner))
    encode(g, inner, middle, target, g.value(TYPES[target], x.shape, tame=target != "float"))
