"""Finds what became of the nodes that `keep=` names in the user's own model."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence
from fnmatch import fnmatchcase

from onnx import ModelProto, NodeProto, defs

from ..errors import OptionError, suggest
from ..graph.functions import all_nodes
from ..graph.nodes import Graph, Node
from .plan import key


class Keeping:
    """Raises OptionError for a name that matches nothing."""

    def __init__(self, names: Sequence[str], original: ModelProto) -> None:
        self._matches = _matcher(names)
        self._nodes = list(all_nodes(original.graph.node)) if names else []
        inner = [node for function in original.functions for node in all_nodes(function.node)]
        known = {text for node in (*self._nodes, *inner) for text in _names_of(node) if isinstance(text, str)}
        for name in names:
            if not defs.has(name) and not any(map(_matcher([name]), known)):
                hint = suggest(name, known - {""}).partition("Known:")[0]
                raise OptionError(f"The model has no node or operator {name!r} to keep. {hint}".strip())

    def kept(self, graph: Graph) -> set[str]:
        """The keys of the nodes that are named, or that do the work of named ones."""
        if not self._nodes:
            return set()
        values = {value.name: value for node in graph.walk() for value in node.outputs if value.name}
        old_names = {name for node in self._nodes for name in node.output}
        pending = [values[name].producer for name in self._surviving_results(values.__contains__)]
        found = {node for node in graph.walk() if self._matches(node.label) or self._matches(_type_of(node))}
        seen: set[Node] = set()
        while pending:  # a rule gives the old name to the last of its new nodes
            if (node := pending.pop()) not in seen:
                seen.add(node)
                pending += [x.node for x in node.inputs if x and x.node and x.name not in old_names]
        found |= seen
        found.update([inner for node in found for body in node.subgraphs.values() for inner in body.walk()])
        return set(map(key, found))

    def _surviving_results(self, survives: Callable[[str], bool]) -> set[str]:
        """The results of the named nodes. For one that is gone, the next values that are still there."""
        readers: dict[str, list[NodeProto]] = defaultdict(list)
        for node in self._nodes:
            for name in node.input:
                readers[name].append(node)
        named = [node for node in self._nodes if any(map(self._matches, _names_of(node)))]
        pending = [name for node in named for name in node.output]
        seen = {""}
        while pending:
            if (name := pending.pop()) not in seen:
                seen.add(name)
                if not survives(name):
                    later = (node for node in readers[name] if node.op_type not in ("Shape", "Size"))
                    pending += [result for node in later for result in node.output]
        return set(filter(survives, seen))


def _matcher(names: Sequence[str]) -> Callable[[str], bool]:
    patterns = [name.replace("[", "[[]").replace("?", "[?]") for name in names]  # only * is special
    return lambda text: isinstance(text, str) and any(fnmatchcase(text, pattern) for pattern in patterns)


def _names_of(node: NodeProto) -> tuple[str, ...]:
    return node.name, node.op_type, *node.output


def _type_of(node: Node) -> str:
    return node.op.rpartition("::")[2]
