"""Resize, SpaceToDepth and DepthToSpace, in place of longer ways to say them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from onnx import TensorProto

from rewriter import VIEWS, Phase, Size, Value, divide_exactly, need, op, rule

from ..analysis.cuts import LAYOUTS
from ..analysis.index_maps import Factor, IndexMap, index_maps, joined

_MAX_DEPTH = 8
_MAPPING_OPSET = 11  # from which Resize names its mapping of coordinates, and DepthToSpace its mode
_SHIFTING = ("tf_crop_and_resize", "tf_half_pixel_for_nn")  # mappings that move even what keeps its size
_WIDE = (TensorProto.INT32, TensorProto.INT64, TensorProto.FLOAT, TensorProto.DOUBLE)


@rule("Resize(x, *_)", "Upsample(x, *_)")
def drop_idle_resize(x: Value, out: Value) -> Value:
    """A Resize by 1, or to the sizes that it has, does nothing."""
    node = out.producer
    need(x.shape == out.shape, "the shape may change")
    need(node.attrs.get("coordinate_transformation_mode") not in _SHIFTING, "it shifts or crops")
    scales = node.operand(2 if node.op == "Resize" and op.opset >= _MAPPING_OPSET else 1)
    need(scales is None or (scales.array == 1).all(), "it stretches what it keeps")
    return x


@rule("Resize(x, region, _, sizes, **_)")
def scale_instead_of_sizing(x: Value, region: Value | None, sizes: Value, out: Value) -> Value:
    """Sizes that are computed as multiples of the dims are constant scales."""
    attrs = out.producer.attrs
    need(not sizes.is_constant, "the sizes are constant")
    need(attrs.get("keep_aspect_ratio_policy", "stretch") == "stretch", "the sizes are only limits")
    need(attrs["coordinate_transformation_mode"] != "tf_crop_and_resize", "it crops")
    dims, wanted = [x.shape[axis] for axis in attrs.get("axes") or range(x.rank)], _elements(sizes)
    need(len(dims) == len(wanted), "the sizes do not fit the axes")
    return op.like(out.producer, x, region, [_ratio(size, dim) for size, dim in zip(wanted, dims)])


def _ratio(size: Size, dim: Size) -> float:
    """A scale that float32 holds exactly."""
    if isinstance(times := divide_exactly(size, dim), int) and times > 0:
        return float(times)
    parts = divide_exactly(dim, size)
    need(isinstance(parts, int) and parts > 0 and parts.bit_count() == 1, "a size is no multiple of its dim")
    assert isinstance(parts, int)
    return 1 / parts


def _elements(value: Value, depth: int = _MAX_DEPTH) -> list[Size]:
    """Whole numbers, also where they pass through float32: Resize multiplies by its scales in that type too."""
    if value.facts.contents is not None and None not in value.facts.contents:
        return list(value.contents)
    need(value.dtype in _WIDE and value.rank <= 1 and depth, "the sizes are not known")
    if value.is_constant:
        numbers = value.array.ravel().tolist()
        need(all(float(number).is_integer() for number in numbers), "a factor is not whole")
        return [int(number) for number in numbers]
    need(value.op in (*VIEWS, "Cast", "Floor", "Concat", "Mul"), "the sizes are not known")
    operands = value.producer.inputs if value.op in ("Concat", "Mul") else value.producer.inputs[:1]
    parts = [_elements(operand, depth - 1) for operand in operands]
    if value.op != "Mul":
        return [size for part in parts for size in part]
    short, long = sorted(parts, key=len)
    return [a * b for a, b in zip(short * len(long), long)]


def _runs_of_images(out: Value, through_repeats: bool = False) -> Iterator[IndexMap]:
    """The runs of several nodes that take one image to this one, and that nothing else needs."""
    need(out.rank == 4 and out.dtype == TensorProto.FLOAT, "it is not a batch of float32 images")
    need(op.opset >= _MAPPING_OPSET, "the opset is too old")
    need(not all(user.op in LAYOUTS - {"Transpose"} for user in out.users), "the run goes on")
    for index_map, run in index_maps(out, through_repeats):
        source = index_map.source
        is_own = len(run) > 1 and not any(value.is_shared for value in run[:-1])
        if is_own and source.rank == 4 and source.shape[0] == out.shape[0]:
            yield index_map


def _reads_like(index_map: IndexMap, sizes: Sequence[Size], order: Sequence[int | None]) -> bool:
    """Whether it is a Transpose of these sizes. An axis that is None in `order` repeats as often as its size."""
    factors = [
        Factor(size, None if axis is None else (axis,)) for size, axis in zip(sizes, order) if size != 1
    ]
    return joined(joined(factors)) == joined(index_map.factors)


@rule("View((Expand | Tile)(*_), *_)", phase=Phase.POLISH)
def resize_instead_of_repeating(out: Value) -> Value | None:
    """Repeating each row and each column of an image is a Resize to the nearest neighbour."""
    for index_map in _runs_of_images(out, through_repeats=True):
        batch, channels, height, width = (x := index_map.source).shape
        rows, columns = divide_exactly(out.shape[2], height), divide_exactly(out.shape[3], width)
        if not (isinstance(rows, int) and isinstance(columns, int) and out.shape[1] == channels):
            continue
        if _reads_like(index_map, (batch, channels, height, rows, width, columns), (0, 1, 2, None, 3, None)):
            region = None if op.opset >= 13 else op.constant([], TensorProto.FLOAT)
            how = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
            return op.Resize(x, region, [1.0, 1.0, float(rows), float(columns)], **how)
    return None


@rule("View(Transpose(View(*_), *_), *_)", phase=Phase.POLISH)
def fuse_block_shuffle(out: Value) -> Value | None:
    """Moving square blocks of pixels to the channels is SpaceToDepth, and the way back is DepthToSpace."""
    for index_map in _runs_of_images(out):
        x = index_map.source
        for deep, wide in ((out, x), (x, out)):
            batch, _, height, width = deep.shape
            channels, block = wide.shape[1], divide_exactly(wide.shape[2], height)
            if not (isinstance(block, int) and block > 1 and wide.shape[3] == width * block):
                continue
            if wide is x:
                if _reads_like(index_map, (batch, block, block, channels, height, width), (0, 3, 5, 1, 2, 4)):
                    return op.SpaceToDepth(x, blocksize=block)
                continue
            for mode, order in (("DCR", (0, 3, 4, 1, 5, 2)), ("CRD", (0, 1, 4, 2, 5, 3))):
                if _reads_like(index_map, (batch, channels, height, block, width, block), order):
                    return op.DepthToSpace(x, blocksize=block, mode=mode)
    return None
