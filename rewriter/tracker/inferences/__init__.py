"""The facts of each operator's results, by family of operators."""

from . import (  # noqa: F401  (they register their inferences)
    attention,
    branches,
    containers,
    elementwise,
    images,
    indexing,
    linear,
    loops,
    microsoft,
    normalizations,
    recurrent,
    reductions,
    selection,
    signals,
    views,
    windows,
)
