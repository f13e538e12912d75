"""The layout of a whole region of operators, chosen so that the fewest Transposes remain around it.

Each node either keeps its layout or takes the new one. A value that passes between the two sides needs a Transpose,
so the best choice is a minimum cut. A chain of residual blocks is settled block by block, as the sweep passes.
"""

from __future__ import annotations

import math
from collections.abc import Collection, Hashable, Iterator
from typing import NamedTuple

from rewriter import (
    VIEWS,
    Declined,
    Node,
    Phase,
    Size,
    Value,
    divide_exactly,
    need,
    op,
    product,
    rule,
)

from ..analysis.axes import ALL_DATA, MOVERS, REDUCTIONS, SOFTMAXES, Move
from ..analysis.cuts import axis_of, is_dims, order_of
from ..analysis.minimum_cut import CHANGED, KEPT, Toll, cheapest_change
from ..analysis.orders import (
    Order,
    inverse,
    is_identity,
    is_idle,
    keeps_order,
    left_to_do,
    origin,
    reordered,
    transposed,
)

MAX_REGION = 96  # nodes. Those beyond keep their layout for now.
MAX_USES = 12  # of a value that the region grows across
# Prices. A new node costs more than an old one, so that nothing moves for no gain.
TRANSPOSE, VIEW, NEW, DETOUR = 10_000, 9_000, 200, 1
SOFTMAX_OFF_LAST_AXIS = 19_000  # its kernel then transposes twice


class Charge(NamedTuple):
    toll: Toll
    elements: Size = 0  # that a Transpose copies


@rule("Transpose(x, perm=_)", group="transposes", phase=Phase.POLISH)
def choose_layout(x: Value, out: Value) -> dict[Value, Value] | None:
    """The operators around a Transpose take the layout of its other side, where fewer Transposes remain."""
    # Attention is full of these. Another Transpose that one could cancel against finds the same region.
    if len(out.uses) == 1 and (user := out.users[0]).op == "MatMul" and not user.inputs[1].is_constant:
        return None
    order = tuple(order_of(out.producer))
    for start, wanted in ((x, order), (out, inverse(order))):
        region = Region(start, wanted, out.producer)
        if region.may_gain() and (chosen := region.cheapest_change()):
            return region.replacements(chosen)
    return None


class Region:
    """The nodes that could take a new layout along with one value, and each of their values' order in it."""

    def __init__(self, start: Value, order: Order, root: Node) -> None:
        self.root = root
        self.moves: dict[Node, Move] = {}
        self.orders = {start: order}
        pending = [start]
        for value in pending:
            order = self.orders[value]
            if len(order) == value.rank and len(value.uses) <= MAX_USES and self._links(value, order):
                for node in (value.node, *value.users):
                    if node is not None and node.op in MOVERS and node not in self.moves:
                        pending += self._add(node, value)

    def _links(self, value: Value, order: Order) -> bool:
        """What is only read, and needs no Transpose, ties no two regions together."""
        return not (is_identity(order) if value.node in self.moves else keeps_order(value.shape, order))

    def _add(self, node: Node, value: Value) -> list[Value]:
        """Take the node in, if it can move with the value at this point of the sweep. Gives its new values."""
        if len(self.moves) >= MAX_REGION or node.graph is not self.root.graph or node.is_faulty:
            return []
        try:
            need(node is value.node or node.inputs[0] is value or node.op in ALL_DATA)
            move = MOVERS[node.op](node, self.orders[value], node is value.node)
            need(not is_dims(node.out) and all(x.rank <= len(move.before) for x in move.data))
            need(all(y.rank == len(move.after) and len(y.uses) <= MAX_USES for y in node.outputs))
            need(all(x.op in MOVERS or op.is_available(origin(x, move.before)[0]) for x in move.data))
            need(not any(u.op not in MOVERS and _is_read_earlier(u) for y in node.outputs for u in y.users))
        except Declined:
            return []
        orders = {x: move.before for x in move.data if x.node or not x.is_constant}
        orders |= dict.fromkeys(node.outputs, move.after)
        if any(self.orders.get(x, order) != order for x, order in orders.items()):
            return []
        new = [x for x in orders if x not in self.orders]
        self.moves[node] = move
        self.orders |= orders
        return new

    def may_gain(self) -> bool:
        """A quick test: two Transposes cancel, or one is all that lies between the region and the rest."""
        cancelled, is_tied = 0, False
        for value, order in self.orders.items() if self.moves else ():
            users = value.users if len(value.uses) <= MAX_USES else []
            if value.op == "Transpose":
                source, perm = origin(value, order)
                cancelled += keeps_order(source.shape, perm)
            elif value.node in self.moves:
                perms = (left_to_do(order, user) for user in users if user.op == "Transpose")
                cancelled += sum(keeps_order(reordered(value.shape, order), perm) for perm in perms)
                has_end = any(user not in self.moves and user.op != "Transpose" for user in users)
                is_tied = is_tied or (has_end and not keeps_order(value.shape, order))
            else:
                is_tied = is_tied or not keeps_order(value.shape, order)
        return cancelled > is_tied or any(node.op in REDUCTIONS for node in self.moves)

    def cheapest_change(self) -> set[Hashable]:
        """The nodes to move, if that leaves fewer nodes, and no more to copy."""
        charges = [charge for value in self.orders for charge in self._of_value(value)]
        charges += [charge for node in self.moves for charge in self._of_node(node)]
        chosen = cheapest_change(charge.toll for charge in charges)
        if chosen.isdisjoint(self.moves):
            return set()
        changes = [(toll.is_due(chosen) - toll.is_due({CHANGED}), elements) for toll, elements in charges]
        added = [elements for sign, elements in changes if sign > 0 and elements != 0]
        removed = [elements for sign, elements in changes if sign < 0 and elements != 0]
        are_parts = all(any(divide_exactly(old, new) is not None for old in removed) for new in added)
        return chosen if (are_parts and len(added) <= len(removed)) or sum(added) <= sum(removed) else set()

    def _side(self, node: Node | None) -> Hashable:
        return node if node in self.moves else KEPT

    def _reads_as_data(self, node: Node, value: Value) -> bool:
        return node in self.moves and node.inputs.count(value) == self.moves[node].data.count(value)

    def _of_value(self, value: Value) -> Iterator[Charge]:
        order, maker = self.orders[value], self._side(value.node)
        readers = [node for node, move in self.moves.items() if value in move.data]
        users = value.users if len(value.uses) <= MAX_USES else []
        transposes = [user for user in users if user.op == "Transpose" and user.graph is self.root.graph]
        source, perm = origin(value, order)
        if source is not value:  # the Transpose that gives the value goes with its last user
            others = [user if self._reads_as_data(user, value) else KEPT for user in users] or [KEPT]
            yield _charge(source.shape, tuple(order_of(value.producer)), [CHANGED], others, is_new=False)
            yield from (Charge(Toll(DETOUR, [CHANGED], [node])) for node in readers if is_identity(perm))
        if not op.is_available(source) or (value.op == "QuantizeLinear" and source is value):
            yield Charge(Toll(math.inf, readers, [maker]))
        elif not any(tuple(order_of(user)) == order and user is not self.root for user in transposes):
            yield _charge(source.shape, perm, readers, [maker], is_absorbed=_is_own_view(source))
        if maker is KEPT:
            return
        for user in users:
            side = user if self._reads_as_data(user, value) else KEPT
            if _is_read_earlier(user) or _is_quantization_unit(value, user):
                yield Charge(Toll(math.inf, [maker], [side]))
        for user in transposes:
            yield _charge(value.shape, tuple(order_of(user)), [CHANGED], [maker], is_new=False)
            yield _charge(reordered(value.shape, order), left_to_do(order, user), [maker], [KEPT])
        rest = [user for user in users if user not in transposes]
        sides = [user if self._reads_as_data(user, value) else KEPT for user in rest]
        yield _charge(value.shape, order, [maker], sides, is_absorbed=all(user.op in VIEWS for user in rest))

    def _of_node(self, node: Node) -> Iterator[Charge]:
        move = self.moves[node]
        if node.op == "QuantizeLinear" and node.inputs[0].op not in (None, "Transpose"):
            yield Charge(Toll(math.inf, [node], [self._side(node.inputs[0].node)]))
        for x in move.data:
            if x not in self.orders and x.is_shared and not keeps_order(x.shape, move.before):
                yield Charge(Toll(TRANSPOSE + NEW, [node], [KEPT]))  # there may be no room for a second copy
            if x.op == "DequantizeLinear" and x.facts.size != 1:
                yield Charge(Toll(math.inf, [node], [self._side(x.node)]))
        if node.op in SOFTMAXES:
            was_last, is_last = (axis_of(node) == axis for axis in (node.out.rank - 1, move.after[-1]))
            yield Charge(Toll(SOFTMAX_OFF_LAST_AXIS * (not is_last), [node], [KEPT]))
            yield Charge(Toll(SOFTMAX_OFF_LAST_AXIS * (not was_last), [CHANGED], [node]))

    def replacements(self, chosen: set[Hashable]) -> dict[Value, Value]:
        """What takes the place of each value that leaves the moved nodes."""
        moved: dict[tuple[Value, Order], Value] = {}

        def in_order(value: Value, order: Order) -> Value:
            if (value, order) not in moved:
                if value.node in chosen:
                    move = self.moves[value.producer]
                    results = move.build(*(in_order(x, move.before) for x in move.data))
                    moved.update({(old, order): new for old, new in zip(value.producer.outputs, results)})
                else:
                    moved[value, order] = transposed(*origin(value, order))
            return moved[value, order]

        replacements = {}
        for value, order in self.orders.items():
            for user in value.users if value.node in chosen else ():
                if user.op == "Transpose" and user.graph is self.root.graph:
                    replacements[user.out] = transposed(in_order(value, order), left_to_do(order, user))
                elif user not in chosen and value not in replacements:
                    replacements[value] = transposed(in_order(value, order), inverse(order))
        return replacements


def _is_own_view(value: Value) -> bool:
    return value.op in VIEWS and not value.is_shared


def _is_read_earlier(user: Node) -> bool:
    """Whether it is too late to give this user, or those behind this Transpose, another operand."""
    readers = [node for node, _ in user.out.uses] if user.op == "Transpose" else [user]
    return any(node.outputs and op.is_available(node.out) for node in readers)


def _is_quantization_unit(value: Value, user: Node) -> bool:
    """Runtimes look for an operator right between DequantizeLinear and QuantizeLinear, and for their pairs."""
    is_quantized = value.op in ("QuantizeLinear", "DequantizeLinear") or user.op == "QuantizeLinear"
    return is_quantized and bool(user.outputs) and user.op != "Transpose"


def _charge(
    shape: tuple[Size, ...],
    order: Order,
    changed: Collection[Hashable],
    kept: Collection[Hashable],
    is_new: bool = True,
    is_absorbed: bool = False,
) -> Charge:
    """For putting a tensor of this shape in this order."""
    if not keeps_order(shape, order):
        return Charge(
            Toll(TRANSPOSE + NEW * is_new + VIEW * (len(shape) < len(order)), changed, kept), product(shape)
        )
    is_free = is_absorbed or is_idle(shape, order)
    return Charge(Toll(0 if is_free else VIEW + NEW * is_new, changed, kept))
