"""The few nodes that one rewrite removed and added, as plain data that outlasts the graph."""

from __future__ import annotations

import string
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from ..engine.settings import Rewrite
from ..graph.nodes import Node, Value
from ..operators import DIMS, END_MARKERS, split_key, type_name

MAX_NODES = 14
MAX_OPERANDS = 6
MAX_NUMBERS = 5


class Box(NamedTuple):
    kind: Literal["operator", "value", "more"]
    title: str
    detail: str = ""


@dataclass
class Sketch:
    boxes: list[Box] = field(default_factory=list)
    edges: list[tuple[int, int]] = field(default_factory=list)  # from an operand to its user

    def add(self, box: Box) -> int:
        self.boxes.append(box)
        return len(self.boxes) - 1


def sketches_of(root: Node, rewrite: Rewrite) -> tuple[Sketch, Sketch]:
    """Before and after, taken right after the rewrite. A value that both read has the same letter in both."""
    if isinstance(result := rewrite.result, Mapping):
        pairs = list(result.items())
    else:
        pairs = list(zip(root.outputs, [result] if isinstance(result, Value) else result))
    olds, news = zip(*[(old, new) for old, new in pairs if new is not None and new is not old])
    letters: dict[Value, str] = {}
    added = set(rewrite.new_nodes)
    before = _sketch(olds, lambda node: node.graph is None or node is root, letters)
    return before, _sketch(news, added.__contains__, letters)


def _sketch(results: Sequence[Value], is_inside: Callable[[Node], bool], letters: dict[Value, str]) -> Sketch:
    sketch = Sketch()
    drawn: dict[Node | Value, int] = {}
    pending: list[tuple[Value, int | None]] = [(value, None) for value in results[:MAX_OPERANDS]]
    for value, user in pending:  # nearest to the result first, so that a large rewrite loses its far end
        node = value.node if value.node and value.op != DIMS and is_inside(value.node) else None
        if (key := node or value) not in drawn:
            if node is None:
                drawn[key] = sketch.add(_source(value, letters))
            elif sum(box.kind == "operator" for box in sketch.boxes) >= MAX_NODES:
                drawn[key] = sketch.add(Box("more", "and more"))
            else:
                drawn[key] = sketch.add(Box("operator", split_key(node.op)[1], _settings(node)))
                operands = [x for x in node.inputs if x is not None and _numbers(x) is None]
                pending += [(operand, drawn[key]) for operand in operands[:MAX_OPERANDS]]
        if user is not None:
            sketch.edges.append((drawn[key], user))
    return sketch


def _source(value: Value, letters: dict[Value, str]) -> Box:
    if (numbers := _numbers(value)) is not None:
        return Box("value", numbers)
    letter = letters.setdefault(value, string.ascii_lowercase[len(letters) % 26])
    shape = "" if value.facts.shape is None else f"[{', '.join(map(str, value.shape))}]"
    title = f"{letter}: constant" if value.is_constant else letter
    return Box("value", title, f"{type_name(value.dtype) if value.dtype else ''}{shape}")


def _numbers(value: Value) -> str | None:
    """What a small constant or a list of dims holds. Such an operand is written into its user's box."""
    if value.scalar is not None and value.is_float:
        return f"{value.scalar:.4g}"
    contents = value.facts.contents
    if contents is None or None in contents or len(contents) > MAX_NUMBERS:
        return None
    text = ", ".join("end" if number in END_MARKERS else str(number) for number in contents)
    return f"[{text}]" if value.facts.shape else text


def _settings(node: Node) -> str:
    numbers = [text for value in node.inputs if value is not None and (text := _numbers(value)) is not None]
    given = node.operator.given.items()
    plain = [(name, x) for name, x in given if isinstance(x, int | float | str | tuple)]
    return " ".join([*numbers, *(f"{name}={_text(name, x)}" for name, x in plain)])


def _text(name: str, content: object) -> str:
    if name == "to" and isinstance(content, int):
        return type_name(content)
    if isinstance(content, tuple):
        return ",".join(map(str, content))
    return f"{content:.4g}" if isinstance(content, float) else str(content)
