"""What is added to a batch of matrix products. Other rules bring the two together, in any shape.

Runtimes make one Gemm of a MatMul and an Add, and OpenCV then fails on, or reads past, an addend that is no vector.
"""

from __future__ import annotations

import numpy as np

from rewriter import Constant, Phase, Value, need, op, rule


@rule("(product := _ @ weight) + addend", phase=Phase.POLISH)
def keep_bias_a_vector(product: Value, weight: Constant, addend: Constant) -> Value:
    """A row that is added to a MatMul becomes a vector, and a table is subtracted as its negation."""
    need(1 < addend.rank <= product.rank, "it is a vector already, or raises the rank")
    need(product.rank > 2 and addend.is_float and not product.is_shared, "no runtime takes it for a bias")
    if all(size == 1 for size in addend.shape[:-1]):
        return op.Add(product, op.computed(np.ravel, addend))
    return op.Sub(product, op.computed(np.negative, addend))
