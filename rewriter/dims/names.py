"""A model may give one name to dims that differ. Here is what its names make of dims, and where they mislead."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence

from .expression import Dim, Kind, Size, compound, symbol


def as_named(size: Size, names: Mapping[Dim, str]) -> Size:
    """The dim as it would be if all symbols of one name were equal."""
    if isinstance(size, int):
        return size
    if size.kind is Kind.SYMBOL:
        return symbol(names[size]) if size in names else size
    if size.kind is Kind.POLYNOMIAL:
        return size.with_atoms(lambda atom: as_named(atom, names))
    args = [as_named(arg, names) for arg in size.args]
    return args[0] if size.kind is Kind.MIN and len(set(args)) == 1 else compound(size.kind, *args)


def reused_names(shapes: Iterable[Sequence[Size]], names: Mapping[Dim, str]) -> set[str]:
    """The names that plainly stand for several sizes: one shape has two symbols of each."""
    reused = set()
    for shape in shapes:
        atoms = {atom for size in shape if isinstance(size, Dim) for atom in size.atoms if atom in names}
        if len(atoms) > 1:
            reused |= {name for name, count in Counter(names[atom] for atom in atoms).items() if count > 1}
    return reused


def confused_dims(
    arrays: Iterable[tuple[int, Sequence[Size]]], label: Callable[[Dim], Hashable | None]
) -> set[Size]:
    """The dims in which two arrays may differ although they have the same item size and the same labels."""
    alike: dict[Hashable, list[Sequence[Size]]] = {}
    for item_size, shape in arrays:
        if None not in (labels := [size if isinstance(size, int) else label(size) for size in shape]):
            alike.setdefault((item_size, *labels), []).append(shape)
    columns = (set(column) for shapes in alike.values() for column in zip(*shapes))
    return {size for column in columns if len(column) > 1 for size in column}
