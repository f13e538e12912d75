"""Families of operators."""

from .schemas import Schema

# Stands for integers that are known as expressions of dims, until the engine plans how to compute them.
DIMS = "rewriter::Dims"

# Exporters say "to the end" with one of these, and onnxruntime reads them so, even with a negative step.
END_MARKERS = (2**31 - 1, 2**63 - 1)

VIEWS = frozenset({"Reshape", "Squeeze", "Unsqueeze", "Flatten"})
REDUCTIONS = frozenset(
    f"Reduce{kind}" for kind in "L1 L2 LogSum LogSumExp Max Mean Min Prod Sum SumSquare".split()
)
COMMUTATIVE = frozenset("Add Mul And Or Xor Equal Max Min Sum BitwiseAnd BitwiseOr BitwiseXor".split())
BROADCASTING = COMMUTATIVE | frozenset(
    "Sub Div Pow Mod Mean Less LessOrEqual Greater GreaterOrEqual BitShift Where".split()
)
UNARY_ELEMENTWISE = frozenset(
    """Abs Acos Acosh Asin Asinh Atan Atanh BitwiseNot Cast Ceil Celu Cos Cosh Elu Erf Exp Expm1 Floor Gelu
    HardSigmoid HardSwish IsInf IsNaN LeakyRelu Log Log1p Mish Neg Not Reciprocal Relu Round Selu Shrink Sigmoid
    Sign Sin Sinh Softplus Softsign Sqrt Swish Tan Tanh ThresholdedRelu""".split()
)
ELEMENTWISE = UNARY_ELEMENTWISE | BROADCASTING
RANDOM = frozenset(
    "Bernoulli Dropout Multinomial RandomNormal RandomNormalLike RandomUniform RandomUniformLike".split()
)


def is_pure(schema: Schema | None) -> bool:
    """Whether equal operands and attributes are known to give equal results. Subgraphs are not looked into."""
    return schema is not None and schema.key not in RANDOM and not schema.has_subgraphs and schema.is_trusted
