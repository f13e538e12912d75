"""Decoders slice one mask to the length of each layer's keys. What they then do to it can be done once."""

from __future__ import annotations

from rewriter import ELEMENTWISE, Node, Phase, Value, need, op, rule

from ..analysis.cuts import cuts_of, is_dims, sliced


@rule("(Where | Max | Cast)(prefix := Slice(whole, *_), *_)", phase=Phase.POLISH)
def convert_mask_before_slicing(prefix: Value, whole: Value, out: Value) -> dict[Value, Value]:
    """What is done alike to several prefixes of one computed mask is done once, to the whole."""
    root = out.producer
    need(all(x.scalar is not None and x.rank <= whole.rank for x in root.inputs[1:]), "it has other operands")
    # The whole has then been paid for at its full size, however short the prefixes are.
    need(whole.op in ELEMENTWISE or whole.op == "Expand", "the whole may be far larger than what is read")
    need(out.is_float and not is_dims(whole) and _is_prefix(prefix.producer, whole), "it is no mask's prefix")
    steps = [root]
    if not any(_is_alike(user, whole, root) and op.is_available(user.out) for user in whole.users):
        # One more comes along, so that the whole is shared from the start. The rest follow in their turn.
        later = (cut.out.users[0] for cut in whole.users if _is_prefix(cut, whole) and cut.out is not prefix)
        steps += [step for step in later if _is_alike(step, step.inputs[0], root)][:1]
        need(len(steps) == 2, "no other prefix is treated alike")
    converted = op.like(root, whole, *root.inputs[1:])
    return {step.out: sliced(converted, cuts_of(step.inputs[0].producer)) for step in steps}


def _is_prefix(cut: Node, whole: Value) -> bool:
    if cut.op != "Slice" or cut.inputs[0] is not whole or len(cut.out.users) != 1:
        return False
    return all(each.start == 0 and each.step == 1 for each in cuts_of(cut).values())


def _is_alike(step: Node, x: Value, root: Node) -> bool:
    return (
        step.operator is root.operator and step.graph is root.graph and step.inputs == [x, *root.inputs[1:]]
    )
