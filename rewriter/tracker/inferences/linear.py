"""Matrix products."""

from __future__ import annotations

from ...dims import Size, known
from ...graph.facts import INT32, Facts, Shape
from ...graph.nodes import Node
from ..registry import CannotRun, fresh, infers, ranked
from .elementwise import broadcast_shapes


def product_shape(a: Shape | None, b: Shape | None) -> Shape | None:
    """The shape of a matrix product in numpy's sense."""
    if a == () or b == ():
        raise CannotRun("it cannot multiply a scalar")
    if a is None or b is None:
        return None
    known().learn_equal(a[-1], b[-2] if len(b) > 1 else b[0])
    batch = a[:-2] if len(b) <= 2 else broadcast_shapes(a[:-2], b[:-2]) or ()
    return (*batch, *a[-2:-1], *(b[-1:] if len(b) > 1 else ()))


@infers("MatMul")
def matmul(node: Node, a: Facts, b: Facts) -> Facts:
    return Facts(a.dtype or b.dtype, product_shape(a.shape, b.shape))


@infers("MatMulInteger")
def matmul_integer(node: Node, a: Facts, b: Facts, *zero_points: Facts | None) -> Facts:
    return Facts(INT32, product_shape(a.shape, b.shape))


@infers("QLinearMatMul")
def quantized_matmul(node: Node, *operands: Facts) -> Facts:
    return Facts(operands[7].dtype, product_shape(operands[0].shape, operands[3].shape))


@infers("Gemm")
def gemm(node: Node, a: Facts, b: Facts, c: Facts | None = None) -> Facts:
    left = a.shape
    if node.operator.opset < 29 and a.rank != 1:
        left = ranked(a, 2)
    elif node.operator.opset < 29:  # onnxruntime takes a vector as a matrix
        return Facts(a.dtype, (fresh(), fresh()))
    if left is not None and node.attrs.get("transA"):
        left = (*left[:-2], *left[-2:][::-1])
    right = ranked(b, 2)[:: -1 if node.attrs.get("transB") else 1]
    return Facts(a.dtype or b.dtype, product_shape(left, right))


@infers("Det")
def determinant(node: Node, x: Facts) -> Facts:
    return Facts(x.dtype, x.shape and x.shape[:-2])


@infers("Einsum")
def einsum(node: Node, *operands: Facts) -> Facts:
    dtype = operands[0].dtype
    left, arrow, right = node.attrs["equation"].replace(" ", "").replace("...", ".").partition("->")
    terms = left.split(",")
    if len(terms) != len(operands):
        raise CannotRun(f"its equation has {len(terms)} terms for {len(operands)} operands")
    spans: dict[str, Shape] = {}  # of each letter, and of the ellipsis
    for term, x in zip(terms, operands):
        if x.shape is None:
            return Facts(dtype)
        spare = len(x.shape) - len(term.replace(".", ""))
        if spare < 0 or (spare and "." not in term):
            raise CannotRun(f"the term {term!r} does not fit rank {len(x.shape)}")
        rest = x.shape
        for letter in term:
            width = spare if letter == "." else 1
            spans[letter] = broadcast_shapes(spans.get(letter, ()), rest[:width]) or ()
            rest = rest[width:]
    if not arrow:
        right = "." + "".join(sorted(x for x in spans if x != "." and left.count(x) == 1))
    if unknown := set(right) - {".", *spans}:
        raise CannotRun(f"no operand has the index {min(unknown)!r}")
    sizes: list[Size] = [size for letter in right for size in spans.get(letter, ())]
    return Facts(dtype, tuple(sizes))
