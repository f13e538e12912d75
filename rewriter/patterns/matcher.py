"""Matching. A variant of a pattern is a flat list of steps that fill numbered slots, then checks on them."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping, Sequence
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np

from ..errors import suggest
from ..graph.nodes import Node, Value
from ..graph.tensors import NUMPY_TYPES
from ..operators import BROADCASTING, DIMS
from .annotations import Demand, demands_of
from .parser import ANY, Call, Literal, Name, PatternError, Tree

CONSTANT = "a constant"  # stands for the producer's operator where an operand has to be one
_RESERVED_SLOTS = 3  # the root's first result, all its results, and None for names that are not bound


class Miss(NamedTuple):
    """Why a variant did not match. `progress` counts the steps and checks that passed."""

    progress: int
    reason: str  # with {} for each of the details
    details: tuple[Any, ...]
    slots: Sequence[Any]  # as far as they were filled

    def __str__(self) -> str:
        return self.reason.format(*map(_in_words, self.details))


class _Step(NamedTuple):
    progress: int
    slot: int  # of the value whose producer is matched
    ops: frozenset[str] | None
    result: int | None
    arity: int
    has_rest: bool
    attributes: tuple[str, ...]
    takes_all_attributes: bool
    is_open: bool  # the pattern has waived whatever it does not name


class _Check(NamedTuple):
    test: Callable[[list[Any], int, Any], bool]
    slot: int
    argument: Any
    reason: str


class Variant:
    """One way to match a pattern, compiled for one function's parameters."""

    def __init__(self, tree: Call, parameters: Mapping[str, Any]) -> None:
        self.steps: list[_Step] = []
        self.checks: list[_Check] = []
        self.depth = 0
        self._parameters = parameters
        self._slot_count = _RESERVED_SLOTS
        self._slots = {"out": 0, "outs": 1}
        self._converters: dict[str, Callable[[Value], Any]] = {}
        self._add_call(tree, 0, 1)
        if Demand.KNOWN in demands_of(parameters.get("out")):
            self.checks.append(_Check(_is_known, 0, 0, f"`out` ({{}}) {Demand.KNOWN.value}"))
        # What the pattern itself says tells nodes apart best, so it is checked ahead of the annotations.
        self.checks.sort(key=lambda check: check.test not in (_is_literal, _is_attribute, _is_same))
        self.ops = self.steps[0].ops
        self.needed_ops = {step.ops for step in self.steps}
        self.names = self._slots.keys()
        self.operand_ops = [self._producers(operand) for operand in tree.operands]
        self.parameters = list(parameters)
        # Python unpacks plain tuples several times faster than named ones.
        self._steps: list[tuple[Any, ...]] = [(*step,) for step in self.steps]
        self._checks = [(progress, *check) for progress, check in enumerate(self.checks, len(self.steps))]
        # Operands are nearly always there, which one test then shows for all of them.
        self._required = itemgetter(0, 0, *(check.slot for check in self.checks if check.test is _is_present))
        self._other_checks = [check for check in self._checks if check[1] is not _is_present]
        self._arguments = itemgetter(0, 0, *(self._slots.get(name, 2) for name in parameters))
        self._conversions = [
            (i, self._converters[name]) for i, name in enumerate(parameters) if name in self._converters
        ]

    def match(self, node: Node) -> list[Any] | tuple[Any, ...]:
        """The arguments for the rule's function, or the fields of a `Miss`, which few callers want built."""
        slots: list[Any] = [node.outputs[0], node.outputs, None]
        for progress, slot, ops, result, arity, has_rest, names, takes_all, is_open in self._steps:
            value = slots[slot]
            node = value and value.node
            if node is None or (ops is not None and node.op not in ops):
                return (
                    progress,
                    "expected {}, found {}",
                    (ops or "an operator", node or _source(value)),
                    slots,
                )
            inputs, outputs, operator = node.inputs, node.outputs, node.operator
            if len(outputs) > 1 or result:
                if slot and outputs[result or 0 :][:1] != [value]:
                    return (progress, "the pattern asks for another result of {}", (node,), slots)
                if result is None and not is_open and any(other.name != "" for other in outputs[1:]):
                    return (
                        progress,
                        "{} has further results; take `outs`, or pick one with [0]",
                        (node,),
                        slots,
                    )
            if (count := len(inputs)) > arity and not has_rest:
                return (progress, "{} has {} operands, and the pattern {}", (node, count, arity), slots)
            if operator.unusual and not (is_open or takes_all) and not operator.unusual.issubset(names):
                unnamed = min(operator.unusual.difference(names))
                return (progress, "{} sets {!r}, which the pattern does not name", (node, unnamed), slots)
            slots += inputs if count == arity else (inputs[:arity] + [None] * arity)[:arity]
            if has_rest:
                slots.append(inputs[arity:])
            if names:
                slots += map(operator.attrs.get, names)
            if takes_all:
                slots.append(operator.attrs)
        checks = self._checks if None in self._required(slots) else self._other_checks
        for progress, test, slot, argument, reason in checks:
            if not test(slots, slot, argument):
                return (progress, reason, (slots[slot],), slots)
        _, _, *arguments = self._arguments(slots)  # the two make it a tuple, however few follow
        for index, convert in self._conversions:
            arguments[index] = arguments[index] and convert(arguments[index])
        return arguments

    def outcome(self, node: Node) -> list[Any] | Miss:
        return Miss(*result) if isinstance(result := self.match(node), tuple) else result

    def bound(self, outcome: list[Any] | Miss) -> dict[str, Any]:
        """What the names stood for when `match` ended so."""
        if not isinstance(outcome, Miss):
            return dict(zip(self.parameters, outcome))
        filled = range(_RESERVED_SLOTS, len(outcome.slots))
        return {name: outcome.slots[slot] for name, slot in self._slots.items() if slot in filled}

    def _add_call(self, call: Call, slot: int, depth: int) -> None:
        self.depth = max(self.depth, depth)
        if slot == 0 and call.result:
            raise PatternError("it cannot pick a later result of its outermost operator; take `outs`")
        result = 0 if slot == 0 and "outs" in self._parameters else call.result
        names = tuple(name for name, _ in call.attributes)
        self.steps.append(
            _Step(
                len(self.steps),
                slot,
                None if ANY in call.ops else call.ops,
                result,
                len(call.operands),
                call.rest is not None,
                names,
                call.all_attributes is not None,
                call.rest == "_",
            )
        )
        if call.name:
            self._bind_operand(call.name, slot, 0)
        extras: list[Tree] = [Name(call.rest)] if call.rest else []
        extras += [tree for _, tree in call.attributes]
        extras += [Name(call.all_attributes)] if call.all_attributes else []
        first = self._slot_count
        self._slot_count += len(call.operands) + len(extras)
        for place, extra in enumerate(extras, first + len(call.operands)):
            if isinstance(extra, Name):
                self._bind(extra.name, place)
            elif isinstance(extra, Literal):
                self.checks.append(
                    _Check(_is_attribute, place, extra.value, f"an attribute is {{}}, not {_quoted(extra)}")
                )
        for place, operand in enumerate(call.operands, first):
            if isinstance(operand, Call):
                self._add_call(operand, place, depth + 1)
            elif isinstance(operand, Name):
                self._bind_operand(operand.name, place, slot)
            else:
                self.checks.append(
                    _Check(_is_literal, place, (operand.value, slot), f"{{}} is not {_quoted(operand)}")
                )

    def _bind(self, name: str, slot: int) -> bool:
        """Whether the name is new."""
        if name == "_":
            return False
        if name in ("out", "outs") and (name, slot) != ("out", 0):
            raise PatternError(f"{name!r} always stands for what the whole pattern gives")
        if (earlier := self._slots.setdefault(name, slot)) != slot:
            self.checks.append(
                _Check(_is_same, slot, earlier, f"`{name}` is used twice, but {{}} is something else")
            )
        return earlier == slot

    def _bind_operand(self, name: str, slot: int, user_slot: int) -> None:
        if self._bind(name, slot):
            for demand in demands_of(self._parameters.get(name, inspect.Parameter.empty)):
                self.checks.append(_Check(_DEMANDS[demand], slot, user_slot, f"`{name}` {demand.value}"))
                if demand in _CONVERTERS:
                    self._converters[name] = _CONVERTERS[demand]

    def _producers(self, operand: Tree) -> frozenset[str | None] | None:
        """What must have produced an operand of the root, for the engine's dispatch. None is anything."""
        if isinstance(operand, Call):
            return None if ANY in operand.ops else operand.ops
        if isinstance(operand, Literal):
            return None if operand.value is None else frozenset({CONSTANT})
        demands = set(demands_of(self._parameters.get(operand.name)))
        if demands.isdisjoint({Demand.CONSTANT, Demand.NUMBER, Demand.INTS}):
            return None
        return frozenset({CONSTANT} if Demand.PRESENT in demands else {CONSTANT, None})


def compile_variants(trees: list[Call], parameters: Mapping[str, Any]) -> list[Variant]:
    variants = [Variant(tree, parameters) for tree in trees]
    for name, annotation in parameters.items():
        count = sum(name in variant.names for variant in variants)
        if count == 0:
            bound = {other for variant in variants for other in variant.names}
            raise PatternError(f"it does not bind the parameter {name!r}. {suggest(name, bound)}")
        if count < len(variants) and Demand.PRESENT in demands_of(annotation):
            raise PatternError(f"not every alternative binds {name!r}, so its annotation needs `| None`")
    return variants


def _in_words(detail: object) -> object:
    if isinstance(detail, frozenset):
        return " or ".join(sorted(detail))
    if isinstance(detail, Node) and detail.op == DIMS:
        return f"{detail.out.facts}, whose arithmetic is planned last"
    return "nothing" if detail is None else detail


def _source(value: Value | None) -> str:
    return "nothing" if value is None else CONSTANT if value.is_constant else "an input"


def _quoted(literal: Literal) -> str:
    return repr(literal.value).replace("{", "{{").replace("}", "}}")


def is_number(value: Value, user: Node) -> bool:
    """Whether a value is a constant of one element that does not raise its user's rank by broadcasting."""
    if value.scalar is None:
        return False
    if not value.shape or user.op not in BROADCASTING:
        return True
    return any((other.facts.rank or 0) >= value.rank for other in user.inputs if other is not value)


def _is_present(slots: list[Any], slot: int, _: Any) -> bool:
    return slots[slot] is not None


def _is_number(slots: list[Any], slot: int, user_slot: int) -> bool:
    return slots[slot] is None or is_number(slots[slot], slots[user_slot].node)


def _is_literal(slots: list[Any], slot: int, argument: tuple[Any, int]) -> bool:
    value, (literal, user_slot) = slots[slot], argument
    if literal is None or value is None:
        return literal is value
    if isinstance(literal, tuple):
        facts = value.facts
        return (
            facts.constant is not None and (facts.contents or tuple(value.array.ravel().tolist())) == literal
        )
    if value.tensor is None or (number := value.scalar) is None:
        return False
    # 0.1 in a pattern is the nearest number of the operand's type, and no other.
    is_equal = number == literal or (
        literal % 1 != 0 and value.is_float and number == float(np.array(literal, NUMPY_TYPES[value.dtype]))
    )
    return is_equal and is_number(value, slots[user_slot].node)


def _is_attribute(slots: list[Any], slot: int, literal: Any) -> bool:
    return bool(slots[slot] == (float(np.float32(literal)) if isinstance(literal, float) else literal))


def _is_known(slots: list[Any], slot: int, _: Any) -> bool:
    return slots[slot] is None or (
        (contents := slots[slot].facts.contents) is not None and None not in contents
    )


def _is_same(slots: list[Any], slot: int, earlier: int) -> bool:
    return bool(slots[slot] == slots[earlier])


_DEMANDS: dict[Demand, Callable[[list[Any], int, Any], bool]] = {
    Demand.PRESENT: _is_present,
    Demand.CONSTANT: lambda slots, slot, _: slots[slot] is None or slots[slot].tensor is not None,
    Demand.UNSHARED: lambda slots, slot, _: slots[slot] is None or not slots[slot].is_shared,
    Demand.INTS: lambda slots, slot, _: slots[slot] is None or slots[slot].facts.ints is not None,
    Demand.NUMBER: _is_number,
    Demand.KNOWN: _is_known,
}
_CONVERTERS: dict[Demand, Callable[[Value], Any]] = {
    Demand.NUMBER: lambda value: value.scalar,
    Demand.INTS: lambda value: value.facts.ints,
}
