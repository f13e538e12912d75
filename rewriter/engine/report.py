"""What a run did."""

from __future__ import annotations

import json
from collections import Counter, defaultdict
from dataclasses import dataclass, field

from ..graph.model import Model
from ..graph.nodes import Node

FIXED_POINT = "no rule applies any more"


@dataclass
class Report:
    """Pass an empty one as `optimize(model, report=report)`, and read it afterwards."""

    hits: Counter[str] = field(default_factory=Counter)  # by rule
    seconds: dict[str, float] = field(default_factory=lambda: defaultdict(float))  # in each rule's function
    operators_before: Counter[str] = field(
        default_factory=Counter
    )  # with functions inlined, without Constant
    operators_after: Counter[str] = field(default_factory=Counter)
    stored_bytes_before: int = 0
    stored_bytes_after: int = 0
    attention_blocks: int = 0  # in the result, fused or not
    limits: list[str] = field(default_factory=list)  # what the options gave up, a line each
    precision: str | None = None
    left_wide: dict[str, str] = field(default_factory=dict)  # why, by node
    stage: str = ""  # what long work is doing now, for a progress line
    stop_reason: str = FIXED_POINT
    rounds: int = 0  # of tracking and then rewriting to a fixed point
    rewrites: int = 0
    last_rewrite: tuple[str, str] | None = None  # the rule and the node
    total_seconds: float = 0.0

    @property
    def nodes_before(self) -> int:
        return self.operators_before.total()

    @property
    def nodes_after(self) -> int:
        return self.operators_after.total()

    @property
    def attention_blocks_fused(self) -> int:
        return self.operators_after["Attention"]

    def to_dict(self) -> dict[str, object]:
        derived = ("nodes_before", "nodes_after", "attention_blocks_fused")
        return {**{name: getattr(self, name) for name in derived}, **vars(self)}

    def to_json(self) -> str:
        return json.dumps(self.to_dict(), indent=2)


def count_operators(model: Model) -> Counter[str]:
    return Counter(node.op.removeprefix("::") for node in model.graph.walk())


def count_attention_blocks(model: Model) -> int:
    return sum(map(_ends_attention, model.graph.walk()))


def _ends_attention(node: Node) -> bool:
    """Whether this is an Attention, or a product of values with what comes from a Softmax."""
    if node.op != "MatMul" or node.inputs[1].is_constant:
        return node.op == "Attention"
    source = node.inputs[0].node
    for _ in range(4):
        if source is None or source.op not in ("Cast", "Where", "Reshape", "Mul"):
            break
        source = source.inputs[-1 if source.op == "Where" else 0].node
    return source is not None and source.op == "Softmax"
