"""Attributes that later opsets turned into operands. Inside rewriter they are operands at every opset."""

import functools

from .traits import REDUCTIONS

# operator: (the opset that changed it, the attributes in the order of operands 1, 2, ...)
BECAME_OPERANDS: dict[str, tuple[int, tuple[str, ...]]] = {
    **dict.fromkeys(REDUCTIONS, (18, ("axes",))),
    "ReduceSum": (13, ("axes",)),
    "Squeeze": (13, ("axes",)),
    "Unsqueeze": (13, ("axes",)),
    "Split": (13, ("split",)),
    "Slice": (10, ("starts", "ends", "axes")),
    "Pad": (11, ("pads", "value")),
    "Clip": (11, ("min", "max")),
    "TopK": (10, ("k",)),
    "Dropout": (12, ("ratio",)),
    "Upsample": (9, ("scales",)),
}


@functools.cache
def operand_attributes(op: str, opset: int) -> tuple[str, ...]:
    """The attributes that this opset has in place of operands."""
    since, names = BECAME_OPERANDS.get(op, (0, ()))
    return names if opset < since else ()
