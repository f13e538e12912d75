"""A rule's variables, in words."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

from ..dims import Dim
from ..graph.nodes import Node, Value
from ..operators import DIMS

MAX_FACTS = 12
_PLAIN = (Node, Dim, int, float)


def facts_in_words(variables: Mapping[str, Any]) -> dict[str, str]:
    return {
        name: text for variable, content in variables.items() for name, text in _describe(variable, content)
    }


def _origin(value: Value) -> str:
    if value.is_constant:
        return "constant"
    if value.op == DIMS:
        return "computed from dims"
    source = f"input {value.name!r}" if value.node is None else f"from {value.node}"
    return f"{source}, {len({user for user, _ in value.uses})} users" if value.is_shared else source


def _describe(name: str, content: object) -> Iterator[tuple[str, str]]:
    """Values, nodes, numbers and shapes. A rule's other variables are left out."""
    if isinstance(content, Value):
        yield name, f"{content.facts} ({_origin(content)})"
    elif isinstance(content, list | tuple) and any(isinstance(item, Value) for item in content):
        for label, item in zip(getattr(content, "_fields", None) or range(MAX_FACTS), content):
            yield from _describe(f"{name}.{label}" if isinstance(label, str) else f"{name}[{label}]", item)
    elif isinstance(content, _PLAIN):
        yield name, str(content)
    elif isinstance(content, list | tuple) and all(isinstance(item, _PLAIN) for item in content):
        yield name, f"[{', '.join(map(str, content[:MAX_FACTS]))}{', ...' * (len(content) > MAX_FACTS)}]"
