"""What a run did."""

from __future__ import annotations

import json
from collections import Counter, defaultdict
from dataclasses import dataclass, field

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
