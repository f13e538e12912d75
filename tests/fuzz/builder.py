"""The graph being generated: its values, nodes and scopes, and the runs in which it is still valid."""

import contextlib
import itertools
import random
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
import onnx
from onnx import helper, numpy_helper

from . import traits
from .runtime import NEWEST_OPSET, OLDEST_OPSET, can_run
from .sizes import RUNS, Dim, Dynamic, Shape, combine, in_each_run, in_run, is_static, product
from .value import BOOL, FLOAT16, FLOAT32, FLOAT64, INT8, INT32, INT64, TOLERANCE, UINT8, Value

MOST_ELEMENTS, HIGHEST_RANK = 4000, 6
NEAR_MISS = 0.06
POPULAR_OPSETS = [11, 13, 14, 17, 18, 18, 20, 21, 23, 23, 24]


class Unfit(Exception):
    """The motif does not fit this graph. The nodes that it has made so far are valid, and stay."""


def need(condition: object) -> None:
    if not condition:
        raise Unfit


@dataclass
class Scope:
    values: list[Value]  # all that are visible, those of outer scopes first
    runs: set[int]  # those that get here
    in_function: bool = False
    nodes: list[onnx.NodeProto] = field(default_factory=list)
    initializers: list[onnx.TensorProto] = field(default_factory=list)


class Builder(random.Random):
    def __init__(self, seed: int):
        super().__init__(seed)
        self.numbers = np.random.default_rng(seed)
        self.opset = self.choice([self.randint(OLDEST_OPSET, NEWEST_OPSET), self.choice(POPULAR_OPSETS)])
        self.float_type = self.choice([FLOAT32] * 6 + [FLOAT16, FLOAT64])
        self.feeds_nan = self.chance(0.12)
        self.valid_runs = set(range(RUNS))
        self.scopes = [Scope([], self.valid_runs)]
        self.inputs: dict[Value, list[np.ndarray]] = {}  # with what each run feeds
        self.outputs: list[Value] = []  # beside those that nothing uses
        self.functions: list[onnx.FunctionProto] = []
        self.other_opsets: dict[str, int] = {}  # by domain
        self.values: dict[str, Value] = {}
        self.broadcasts_unequal_dims = False
        self.counter = itertools.count()
        self.dims = [self.new_dim(size) for size in self.sample([2, 3, 4, 5], 3)]

    # Choices

    def chance(self, probability: float) -> bool:
        return self.random() < probability

    def near(self, usual, *misses):
        """Mostly what a rule looks for, and now and then something that it must not take for it."""
        return self.choice(misses) if self.chance(NEAR_MISS) else usual

    def maybe_shared(self, value: Value) -> Value:
        """As a near miss, an inner value is an output too, so that a rewrite cannot do away with it."""
        if self.chance(NEAR_MISS):
            self.outputs.append(value)
        return value

    def maybe_unread(self, *values: Value) -> None:
        """Keep most of these from becoming outputs just because nothing reads them."""
        for value in values:
            value.used = self.chance(0.8)

    def new_dim(self, first: int) -> Dynamic:
        return Dynamic([first, self.choice([1, 1, 2]), self.choice([0, 0, 1, 3]), self.randint(0, 7)])

    def dim(self) -> Dim:
        return self.choice(self.dims) if self.chance(0.45) else self.choice([1, 1, 2, 2, 3, 4, 4, 6])

    def shape(self, rank: int) -> Shape:
        return tuple(self.dim() for _ in range(rank))

    def any_type(self) -> np.dtype:
        return self.choice([self.float_type] * 12 + [INT64, INT64, INT32, INT32, BOOL, UINT8, INT8, FLOAT32])

    def axis(self, axis: int, rank: int) -> int:
        """Spell an axis from the front or, where the opset can, from the back."""
        return axis % rank - (rank if self.opset >= 11 and self.chance(0.4) else 0)

    def require(self, condition: Callable[..., bool], *dims: Dim) -> None:
        """Give up the runs in which the condition fails. The first run is never given up."""
        holds = combine(condition, *dims)
        if holds is not True:
            failing = {run for run, ok in enumerate(in_each_run(holds)) if not ok} & self.scope.runs
            need(0 not in failing)
            self.valid_runs -= failing

    # Scopes

    @property
    def scope(self) -> Scope:
        return self.scopes[-1]

    @contextlib.contextmanager
    def nested(self, runs: set[int] | None = None, function: bool = False) -> Iterator[Scope]:
        need(len(self.scopes) < 4)
        outer = self.scope
        runs = outer.runs if runs is None else runs & outer.runs
        self.scopes.append(Scope([] if function else [*outer.values], runs, function or outer.in_function))
        try:
            yield self.scope
        finally:
            self.scopes.pop()

    def find(self, wanted: Callable[[Value], object]) -> Value | None:
        """Prefer the newest value, which makes chains. Older ones become shared."""
        found = [value for value in self.scope.values if value.shape is not None and wanted(value)]
        return (found[-1] if self.chance(0.6) else self.choice(found)) if found else None

    def pick(self, ranks: Sequence[int] = range(1, 5), kinds: str = "fiub", exact: bool = False) -> Value:
        def wanted(value: Value) -> bool:
            spoiled = exact and (value.tolerance or not value.tame)
            return value.rank in ranks and value.dtype.kind in kinds and not spoiled

        if self.chance(0.9) and (value := self.find(wanted)):
            return value
        while (dtype := BOOL if kinds == "b" else self.any_type()).kind not in kinds:
            pass
        return self.input(dtype, self.shape(self.choice(ranks)), tame=exact)

    def tensor(self, dtype: np.dtype, shape: Shape) -> Value:
        found = self.find(lambda value: value.shape == tuple(shape) and value.dtype == dtype)
        return found if found and self.chance(0.6) else self.input(dtype, shape)

    # Values

    def value(
        self, dtype: np.dtype | None, shape: Shape | None, tolerance: float = 0, tame: bool = True
    ) -> Value:
        if shape is not None:
            shape = tuple(shape)
            sizes = [size for dim in shape for size in in_each_run(dim)]
            need(len(shape) <= HIGHEST_RANK and max(in_each_run(product(shape))) <= MOST_ELEMENTS)
            if min(sizes, default=0) < 0:
                self.require(lambda *sizes: min(sizes) >= 0, *shape)
        value = Value(self, f"v{next(self.counter)}", dtype, shape, tolerance, tame)
        self.values[value.name] = value
        return value

    def draw(self, dtype: np.dtype, shape: tuple[int, ...]) -> np.ndarray:
        need(min(shape, default=0) >= 0)  # a branch that no run takes may compute any size
        if dtype.kind != "f":
            low, high = {"b": (0, 2), "u": (0, 9), "i": (-4, 6)}[dtype.kind]
            return self.numbers.integers(low, high, shape).astype(dtype)
        array = self.numbers.standard_normal(shape) * 1.5
        return np.asarray(np.round(array * 2) / 2 if self.chance(0.25) else array, dtype)  # ties and zeros

    def input(self, dtype: np.dtype, shape: Shape, tame: bool = False, feeds: list | None = None) -> Value:
        need(not self.scope.in_function)
        value = self.value(dtype, shape, tame=tame or not (self.feeds_nan and dtype.kind == "f"))
        feeds = feeds or [
            self.draw(dtype, [max(size, 0) for size in in_run(shape, run)]) for run in range(RUNS)
        ]
        for array in () if value.tame else feeds[1:]:
            if array.size:
                array.flat[self.randrange(array.size)] = self.choice([np.nan, np.inf, -np.inf])
        self.inputs[value] = [np.asarray(array, dtype) for array in feeds]
        for scope in self.scopes:
            scope.values.append(value)
        return value

    def runtime_number(self, number: Dim, shape: Shape = (), dtype: np.dtype = INT64) -> Value:
        """An input that the optimizer knows nothing about, fed with this number."""
        return self.input(dtype, shape, True, [np.full(shape, size) for size in in_each_run(number)])

    def constant(self, contents, dtype: np.dtype = INT64) -> Value:
        with np.errstate(over="ignore"):
            array = np.asarray(contents).astype(dtype)
        value = self.value(dtype, array.shape, tame=dtype.kind != "f" or bool((abs(array) < 1e3).all()))
        tensor = numpy_helper.from_array(array, value.name)
        fits_a_node = self.opset >= 9 or dtype.kind == "f"
        if self.scope.in_function or (fits_a_node and self.chance(0.2)):
            self.scope.nodes.append(helper.make_node("Constant", [], [value.name], value=tensor))
        else:
            self.choice(self.scopes).initializers.append(tensor)
        return value

    def weight(self, dtype: np.dtype, shape: Shape, positive: bool = False) -> Value:
        """Mostly a constant. Near misses are a plain input, and a default that the runs override."""
        if not is_static(*shape):
            need(not positive)
            return self.tensor(dtype, shape)
        arrays = [self.draw(dtype, shape) for _ in range(self.near(1, RUNS))]
        arrays = [abs(array) + 1 for array in arrays] if positive else arrays
        if len(arrays) == 1:
            return self.constant(arrays[0] * (positive or self.near(True, False)), dtype)
        value = self.input(dtype, shape, True, arrays)
        if self.chance(0.5):
            self.scopes[0].initializers.append(numpy_helper.from_array(np.ones(shape, dtype), value.name))
        return value

    def scalar(self, number: float, dtype: np.dtype) -> Value:
        if dtype.kind == "f":
            number = self.near(number, number * 1.02 + 1e-3, -number)
        return self.constant(np.full(self.near((), (1,), (1, 1), (1,) * 4), number), dtype)

    # Nodes

    def emit(
        self, operator: str, operands: Sequence[Value | None], results: Sequence[Value], **attributes
    ) -> None:
        names = [operand.name if operand else "" for operand in operands]
        while names and not names[-1]:
            names.pop()
        self.scope.nodes.append(helper.make_node(operator, names, [r.name for r in results], **attributes))
        self.scope.values += results
        for operand in filter(None, operands):
            operand.used = True

    def modernize(self, operator: str, x: Value, attributes: dict) -> list[Value | None]:
        """Take out the attributes that this opset wants as operands."""
        since, names = traits.BECAME_OPERANDS.get(operator, (0, ()))
        operands = []
        for name in names:
            given = attributes.get(name)
            if self.opset < since:
                need(given != [] and not isinstance(given, Value))
                if name in ("min", "max", "value") and given is not None:
                    attributes[name] = float(given)
                continue
            attributes.pop(name, None)
            if given is not None and not isinstance(given, Value):
                given = self.constant(given, INT64 if isinstance(given, list) else x.dtype)
            operands.append(given)
        return operands

    def results(self, operator: str, operands: Sequence, kinds: list[tuple], **attributes) -> list[Value]:
        """Add a node with a result for each (dtype, shape). Attributes that are None are left out."""
        typed = 1 if operator == "Where" else 0
        x = operands[typed]
        need(can_run(operator, self.opset, x.dtype, typed))
        operands = [*operands, *self.modernize(operator, x, attributes)]
        data = [] if operator in traits.READS_ONLY_SHAPE else list(filter(None, operands))
        tolerance = max((operand.tolerance for operand in data), default=0)
        tame = all(operand.tame for operand in data)
        gives_mean = operator == "LayerNormalization" and len(kinds) > 1  # NaN or infinity, by the place
        need(tame or not (gives_mean or operator in traits.UNDEFINED_FOR_NAN))
        need(not tolerance or operator not in traits.DISCONTINUOUS)
        if operator in traits.UNDEFINED_FOR_EMPTY:
            self.require(
                lambda source, result: source > 0 or result == 0, product(x.shape), product(kinds[0][1])
            )
        tame = tame and operator not in traits.MAY_OVERFLOW
        results = []
        for dtype, shape in kinds:
            rounding = 0 if operator in traits.NEVER_ROUNDS else TOLERANCE.get(dtype, 0)
            is_float = dtype is None or dtype.kind == "f"
            results.append(self.value(dtype, shape, max(tolerance, rounding), tame or not is_float))
        self.emit(operator, operands, results, **attributes)
        return results

    def node(self, operator: str, operands: Sequence, shape: Shape | None, dtype=None, **attributes) -> Value:
        return self.results(operator, operands, [(dtype or operands[0].dtype, shape)], **attributes)[0]

    def unary(self, operator: str, x: Value, **attributes) -> Value:
        return self.node(operator, [x], x.shape, **attributes)

    def broadcast(self, *shapes: Shape) -> Shape:
        result = []
        for dims in itertools.zip_longest(*map(reversed, shapes), fillvalue=1):
            distinct = set(dims) - {1}
            if len(distinct) > 1:
                self.broadcasts_unequal_dims = True
                self.require(lambda *sizes: len(set(sizes) - {1}) <= 1, *dims)
                distinct = {combine(lambda *sizes: max(set(sizes) - {1}, default=1), *dims)}
            result.append(distinct.pop() if distinct else 1)
        return tuple(reversed(result))

    def elementwise(self, operator: str, *operands: Value | float, **attributes) -> Value:
        data = operands[1:] if operator == "Where" else operands
        dtype = next((x.dtype for x in data if isinstance(x, Value)), self.float_type)
        values = [x if isinstance(x, Value) else self.scalar(x, dtype) for x in operands]
        need(all(value.dtype == dtype for value in values[-len(data) :]))
        if operator in ("Max", "Mean", "Min", "Sum") and self.opset < 8:
            need(len({value.shape for value in values}) == 1)
        if operator in traits.COMMUTATIVE:
            self.shuffle(values)
        shape = self.broadcast(*(value.shape for value in values))
        return self.node(
            operator, values, shape, BOOL if operator in traits.PREDICATES else dtype, **attributes
        )
