"""How much the stored tensors may grow."""

from __future__ import annotations

NEGLIGIBLE_BYTES = 256  # a target or a list of axes takes less room than the node that computed it
SMALL_BYTES = 4096  # a new bias
_RESERVE = 2048  # for the constants of the shape arithmetic that is planned last


class Budget:
    """Stored tensors grow by at most 1% or 16 KiB in total, whichever is more.

    A model that wants more gets no slack at all. It would else find new slack in each further run.
    """

    def __init__(self, original_bytes: int, has_slack: bool = True) -> None:
        self.original_bytes = original_bytes
        self.slack = max(original_bytes // 100, 16 << 10) - _RESERVE if has_slack else 0
        self.is_exhausted = False  # in this round, a step was refused only for what earlier ones took

    def room(self, stored_bytes: int) -> int:
        return self.original_bytes + self.slack - stored_bytes

    def allows(self, growth: int, stored_bytes: int, step: int) -> bool:
        """What other rewrites saved may be spent freely, and the slack in steps of at most `step`."""
        is_paid_for = growth <= 0 or stored_bytes + growth <= self.original_bytes
        if is_paid_for or growth <= min(step, self.room(stored_bytes)):
            return True
        self.is_exhausted |= growth <= min(step, self.slack)
        return False
