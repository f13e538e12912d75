"""Rules for an imaginary accelerator. After `pip install examples/acme` they are `--plugin acme`."""

from rewriter import Facts, Node, Value, infers, need, op, rule


@rule("x * Sigmoid(x)", as_function=True)
def fuse_acme_swish(x: Value) -> Value:
    """The accelerator has a Swish kernel. Other runtimes run the function's body."""
    return op.domain("acme").Swish(x)


@rule("Expand(x, target)")
def drop_expand_to_own_shape(x: Value, target: Value) -> Value:
    """An Expand whose target provably equals the shape does nothing."""
    need(target.contents == x.shape, "the target may differ from the shape")
    return x


@infers("acme.RowSum", pure=True)
def infer_row_sum(node: Node, x: Facts) -> Facts:
    """RowSum, which models for the accelerator already contain, sums over the last axis."""
    return Facts(x.dtype, x.shape[:-1])
