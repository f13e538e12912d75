"""The part of an axis that a Slice or a Gather reads, and the nodes that need to compute only that part."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple, TypeAlias

from rewriter import ELEMENTWISE, Declined, Node, Size, Value, lanes, need, op, product, reshape

from .cuts import END, LAYOUTS, Cut, axis_ahead, axis_of, cuts_of, laid_out, settled, sliced
from .layers import MAX_COPIED
from .repeats import is_ordinary

Place: TypeAlias = tuple[Value, int]  # an axis of a value
FEW_ROWS = 16  # of a dynamic axis


class Rows(NamedTuple):
    """`size` of `length` positions, given as a Slice's bounds or a Gather's indices."""

    choice: Cut | Value
    size: Size
    length: Size

    @property
    def is_constant(self) -> bool:
        return self.choice.is_constant

    @property
    def are_few(self) -> bool:
        """Whether copying them out costs less than working on all would."""
        return 2 * self.size <= self.length or (not isinstance(self.length, int) and self.size <= FEW_ROWS)

    @property
    def are_at_an_end(self) -> bool:
        """Then an axis of length 1 stays as it is, and still broadcasts. No other axis becomes empty."""
        if isinstance(self.choice, Value):
            return self.choice.scalar in (0, -1)
        start, end, step = self.choice
        return self.is_constant and step == 1 and ((start == 0 and end > 0) or (start < 0 and end == END))

    def of(self, x: Value, axis: int) -> Value:
        if isinstance(self.choice, Value):
            return op.Gather(x, self.choice, axis=axis)
        return sliced(x, {axis: self.choice})

    def keeping_the_axis(self) -> Rows:
        if isinstance(self.choice, Cut) or self.choice.rank:
            return self
        if self.is_constant:
            return self._replace(choice=op.constant(self.choice.array.reshape(1)))
        return self._replace(choice=reshape(self.choice, [1]))


def rows_read(node: Node) -> dict[int, Rows]:
    """By axis, the part that a Slice or a Gather takes where that may be less than the whole."""
    shape = node.inputs[0].shape
    if node.op == "Slice":
        cuts = {axis: cut for axis, cut in cuts_of(node).items() if node.out.shape[axis] != shape[axis]}
        return {
            axis: Rows(settled(cut, shape[axis]), node.out.shape[axis], shape[axis])
            for axis, cut in cuts.items()
        }
    axis, indices = axis_of(node), node.inputs[1]
    size, length = product(indices.shape), shape[axis]
    is_part = indices.rank <= 1 and (size < length or (size == 1 and length != 1))
    return {axis: Rows(indices, size, length)} if is_part else {}


class Step(NamedTuple):
    """A node that gives some rows on this axis from the same rows of these operands' axes, by index."""

    node: Node
    axis: int
    operands: dict[int, int]

    @property
    def is_plain(self) -> bool:
        """Whether the node takes empty operands in every runtime, and does not count the axis among others."""
        node = self.node
        if node.op == "MatMul":
            return node.inputs[1].rank == 2
        is_norm = node.op in ("LayerNormalization", "RMSNormalization") and node.attrs["axis"] < 0
        return is_norm or node.op in ELEMENTWISE or node.op == "Clip"

    @property
    def can_lose_the_axis(self) -> bool:
        node, others = self.node, (x for i, x in enumerate(self.node.inputs) if x and i not in self.operands)
        if node.op == "MatMul":
            return self.is_plain and self.axis < node.out.rank - 1 and node.out.rank > 2
        return self.is_plain and all(x.rank < node.out.rank - self.axis for x in others)

    def on(self, parts: dict[Place, Value]) -> Value:
        """The node's rows, from those of its operands."""
        operands = list(self.node.inputs)
        for index, axis in self.operands.items():
            operands[index] = parts[operands[index], axis]
        if self.node.op in LAYOUTS:
            return laid_out(self.node, operands[0], {self.axis: self.operands[0]})
        result: Value = op.like(self.node, *operands)
        return result


def steps_up(start: Place, rows: Rows) -> Iterator[tuple[Step, Counter[Place]]]:
    """The nodes that serve only these rows, users first. With each, where the rows then have to be cut out."""
    reads, pending, graph = Counter({start: 1}), [start], start[0].producer.graph
    while pending:
        value, axis = place = pending.pop()
        if value.node is None or value.node.graph is not graph or reads[place] != len(value.uses):
            continue
        try:
            step = _step(value.node, axis, rows)
        except Declined:
            continue
        sources = [(step.node.inputs[index], own) for index, own in step.operands.items()]
        del reads[place]
        reads.update(source for source in sources if not _folds(source[0], rows))
        pending += dict.fromkeys(sources)
        yield step, reads


def _step(node: Node, axis: int, rows: Rows) -> Step:
    need(len(node.outputs) == 1 and not node.out.is_constant, "it has other results")
    # Runtimes look for a quantized operator between its own QuantizeLinear and DequantizeLinear.
    need(all(x.op != "DequantizeLinear" for x in (node.out, *filter(None, node.inputs))), "it is quantized")
    need(node.op != "QuantizeLinear", "it is quantized")
    step = Step(node, axis, _operand_axes(node, axis, rows))
    may_be_empty = not (rows.size > 0 or rows.are_at_an_end)
    need(not may_be_empty or step.is_plain or node.op in LAYOUTS, "runtimes may refuse it without any rows")
    for index, own in step.operands.items():
        x = node.inputs[index]
        need(is_ordinary(x), "runtimes may not cut this type")
        is_weight = node.op in ("MatMul", "MatMulInteger", "Gemm") and index == 1 and own >= x.rank - 2
        is_weight |= node.op == "Gather" and index == 0
        need(not is_weight or _folds(x, rows), "the weights would be copied on each run")
    if node.op in LAYOUTS:  # this declines if the opset cannot spell the view
        laid_out(node, rows.keeping_the_axis().of(node.inputs[0], step.operands[0]), {axis: step.operands[0]})
    return step


def _operand_axes(node: Node, axis: int, rows: Rows) -> dict[int, int]:
    if node.op in LAYOUTS:
        if (source := axis_ahead(node, axis)) is None:
            raise Declined("a view regroups the axis")
        return {0: source}
    if (lane := next((lane for lane in lanes(node) if lane.results[0] == axis), None)) is None:
        raise Declined("it works along the axis")
    length = node.out.shape[axis]
    axes = {
        i: own for i, own in enumerate(lane.operands) if own is not None and node.inputs[i].shape[own] != 1
    }
    is_lined_up = all(node.inputs[index].shape[own] == length for index, own in axes.items())
    need(axes and (is_lined_up or rows.are_at_an_end), "an operand may or may not be broadcast")
    return axes


def _folds(x: Value, rows: Rows) -> bool:
    """Whether the rows of x are cut out once and for all."""
    return x.is_constant and rows.is_constant and (not x.is_shared or product(x.shape) <= MAX_COPIED)
