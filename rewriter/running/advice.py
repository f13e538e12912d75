"""Says which inputs to supply when made-up ones do not run."""

from __future__ import annotations

import re
from collections.abc import Sequence

from ..graph.nodes import Graph, Node
from ..operators import split_key

MAX_LISTED = 6


def what_to_supply(graph: Graph, failure: str, missing: Sequence[str]) -> str:
    """Of the inputs that were made up, those that reach the node which onnxruntime's `failure` names."""
    if not missing:
        return ""
    named = re.search(r"running (\w+) node\. Name:'(.*?)'", failure)
    culprits = [
        node
        for node in graph.walk()
        if named and node.proto and (split_key(node.op)[1], node.proto.name) == named.groups()
    ]
    upstream = _upstream(culprits[:1])
    suspects = [name for name in missing if name in upstream] or list(missing)
    suspects.sort(key=lambda name: graph.names[name].is_float)  # particular values are mostly integers
    listed = ", ".join(map(repr, suspects[:MAX_LISTED])) + ", ..." * (len(suspects) > MAX_LISTED)
    return f"Supply {listed}: feeds= in Python, --feed FILE.npz in the command."


def _upstream(nodes: list[Node]) -> set[str | None]:
    """The names of all that these nodes read, their subgraphs included."""
    seen = set(nodes)
    names: set[str | None] = set()
    for node in nodes:
        inner = [each for graph in node.subgraphs.values() for each in (*graph.nodes, graph.exit)]
        names.update(value.name for value in node.inputs if value)
        new = {*inner, *(value.node for value in node.inputs if value and value.node)} - seen
        seen |= new
        nodes += new
    return names
