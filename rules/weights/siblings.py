"""Products of one operand become one product and a Split, and what is done to every piece is done once."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from rewriter import VIEWS, Constant, Declined, Node, Phase, Size, Value, need, op, product, reshape, rule

from ..analysis.affine import largest
from ..analysis.cuts import LAYOUTS, axis_of, order_of
from ..analysis.formulas import other_operand, sole_user
from ..analysis.layers import MAX_SPREAD, may_be_quantized

MAX_PIECES = 64  # the tracker follows no longer list of sizes
# The Split copies every row. That costs more than the spared calls, unless the weights are small or rows are few.
MAX_JOINED_ELEMENTS = 1 << 17
MAX_JOINED_ELEMENTS_FOR_FEW_ROWS = 1 << 23  # the joined weights are in memory at once
FEW_ROWS = 8
HOISTED = ("Cast", "Add", "Mul", *LAYOUTS)


@rule("(MatMul | Gemm | MatMulInteger)(x, weight, *_)", phase=Phase.POLISH)
def join_sibling_products(x: Value, weight: Constant, out: Value) -> dict[Value, Value] | None:
    """Products of one operand with several constant matrices are one product and a Split."""
    if len(x.uses) < 2:
        return None
    root = out.producer
    siblings = [root, *(user for user in x.users if user is not root and _is_sibling(user, root))]
    # Those that go on alike stay among themselves, so that their next steps can be joined too.
    alike = [node for node in siblings if _next_ops(node) == _next_ops(root)]
    siblings = (alike if len(alike) > 2 else siblings)[: MAX_PIECES // 2]  # each may be split in two again
    need(len(siblings) > 1 and _is_sibling(root, root), "no two products have weights of their own")
    need(
        len(siblings) > 2 or (len(alike) == 2 and all(map(_gains_bias, alike))), "a Split would save nothing"
    )
    limit = MAX_JOINED_ELEMENTS_FOR_FEW_ROWS if product(out.shape[:-1]) <= FEW_ROWS else MAX_JOINED_ELEMENTS
    need(sum(product(node.inputs[1].shape) for node in siblings) <= limit, "they are too large")
    if may_be_quantized(*siblings):
        siblings = _of_like_magnitude(siblings)
        need(root in siblings and len(siblings) > 1, "they are too uneven for a later quantization")
    operands = [x]
    for index, group in enumerate(zip(*(node.inputs[1:] for node in siblings)), 1):
        if _is_by_column(root, index):
            operands.append(_concatenated(group, 0 if index == 1 and root.attrs.get("transB") else -1))
        else:
            operands.append(group[0])
    results = [node.out for node in siblings]
    return dict(zip(results, _split(op.like(root, *operands), -1, results)))


def _is_sibling(node: Node, root: Node) -> bool:
    if (
        node.operator is not root.operator
        or node.graph is not root.graph
        or len(node.inputs) != len(root.inputs)
    ):
        return False
    if op.is_available(node.out):  # an earlier product has had its turn
        return False
    view = sole_user(node.out, *VIEWS) or node
    if (split := sole_user(view.out, "Split")) and len(split.outputs) > MAX_PIECES // 8:  # joined already
        return False
    weight, columns = node.inputs[1], node.out.facts.shape and node.out.shape[-1]
    if not weight.is_constant or weight.rank != 2 or weight.is_shared or 0 in weight.shape:
        return False
    if weight.dtype != root.inputs[1].dtype or weight.shape[_rows(node)] != root.inputs[1].shape[_rows(node)]:
        return False
    return all(
        own.is_constant and (index == 1 or own.shape == (columns,))
        if _is_by_column(root, index)
        else own is theirs
        for index, (own, theirs) in enumerate(zip(node.inputs, root.inputs))
    )


def _of_like_magnitude(products: list[Node]) -> list[Node]:
    """Those whose weights can share a quantizer's step size."""
    sizes = [largest(node.inputs[1].array) for node in products]
    usual = sorted(sizes)[len(sizes) // 2]
    return [node for node, size in zip(products, sizes) if usual / MAX_SPREAD <= size <= usual * MAX_SPREAD]


def _rows(node: Node) -> int:
    return 1 if node.attrs.get("transB") else 0


def _is_by_column(node: Node, index: int) -> bool:
    """Whether an operand has a part for each column: the weights, their zero points or the bias."""
    return index in ((1, 3) if node.op == "MatMulInteger" else (1, 2))


def _next_ops(node: Node) -> list[str]:
    return [user.op for user in node.out.users]


def _gains_bias(node: Node) -> bool:
    user = sole_user(node.out, "Add")
    return user is not None and other_operand(user, node.out).is_constant


@rule("Split(x, *_)", phase=Phase.POLISH)
def hoist_above_split(x: Value, outs: list[Value]) -> dict[Value, Value]:
    """A cast, view, Transpose, bias or scale that each piece of a Split gets is applied once, before it."""
    split = outs[0].producer
    users = [user for piece in outs if (user := sole_user(piece, *HOISTED)) and user.graph is split.graph]
    need(len(set(users)) == len(outs) > 1, "the pieces do not each have one such user")
    first, axis = users[0], axis_of(split)
    results = [user.out for user in users]
    if all(user.op in VIEWS for user in users):
        need(all(user.inputs[0] is piece for user, piece in zip(users, outs)), "a piece is a target")
        whole, axis = _viewed_whole(x, axis, outs, results)
    elif any(user.operator is not first.operator for user in users):
        raise Declined("the pieces are treated differently")
    elif first.op == "Transpose":
        whole, axis = op.like(first, x), order_of(first).index(axis)
    elif first.op == "Cast":
        whole = op.like(first, x)
    else:
        need(all(result.shape == piece.shape for result, piece in zip(results, outs)), "a piece is widened")
        others = [other_operand(user, piece) for user, piece in zip(users, outs)]
        whole = op.like(first, x, _joined(others, axis - x.rank, [piece.shape[axis] for piece in outs]))
    return dict(zip(results, _split(whole, axis, results)))


@rule("Split(x, *_)", phase=Phase.POLISH)
def flatten_splits(x: Value, outs: list[Value]) -> dict[Value, Value]:
    """Pieces that are split again along the same axis come straight from the first Split."""
    split, pieces = outs[0].producer, []
    axis = axis_of(split)
    for piece in outs:
        inner = sole_user(piece, "Split")
        is_inner = inner and inner.graph is split.graph and inner.inputs[0] is piece
        pieces += inner.outputs if inner and is_inner and axis_of(inner) == axis else [piece]
    need(pieces != outs, "no piece is split again")
    return dict(zip(pieces, _split(x, axis, pieces)))


def _split(whole: Value, axis: int, like: Sequence[Value]) -> list[Value]:
    sizes = [value.shape[axis] for value in like]
    need(all(isinstance(size, int) for size in sizes), "the size of a piece is not known")
    need(len(sizes) <= MAX_PIECES, "there are too many pieces")
    return op.Split(whole, sizes, axis=axis, outputs=len(sizes))


def _viewed_whole(x: Value, axis: int, pieces: list[Value], views: list[Value]) -> tuple[Value, int]:
    """The view of x that splits into the views of its pieces, and along which axis."""
    shape, outer = views[0].shape, product(x.shape[:axis])
    new_axis = max((each for each in range(len(shape)) if product(shape[:each]) == outer), default=-1)
    need(new_axis >= 0, "a view mixes the axis with earlier ones")
    before, after = shape[:new_axis], shape[new_axis + 1 :]
    for piece, view in zip(pieces, views):
        need(
            view.rank == len(shape) and view.shape == (*before, view.shape[new_axis], *after),
            "the views differ",
        )
        need(product(view.shape[new_axis:]) == product(piece.shape[axis:]), "a view may regroup the rows")
    return reshape(x, (*before, sum(view.shape[new_axis] for view in views), *after)), new_axis


def _joined(operands: Sequence[Value], axis: int, sizes: Sequence[Size]) -> Value:
    """One operand for the whole that does what these do for the pieces. The axis counts from the end."""
    first = operands[0]
    if all(value is first for value in operands) and (first.rank < -axis or first.shape[axis] == 1):
        return first
    if all(value.is_constant for value in operands):
        need(first.rank >= -axis, "the constants do not run along the axis")
        for value, size in zip(operands, sizes):
            shape = list(first.shape)
            shape[axis] = size
            need(list(value.shape) == shape, "the constants do not line up")
        return _concatenated(operands, axis)
    # Dynamic quantization multiplies each product by its own constant times one shared scale.
    need(all(value.op == "Mul" and not value.is_shared for value in operands), "the operands differ")
    sides = zip(*(sorted(value.producer.inputs, key=lambda side: side.is_constant) for value in operands))
    return op.Mul(*(_joined(side, axis, sizes) for side in sides))


def _concatenated(constants: Sequence[Value], axis: int) -> Value:
    return op.computed(lambda *arrays: np.concatenate(arrays, axis), *constants)
