"""What is true of operators whatever the graph: schemas, opset differences, purity and commutativity."""

from .operator import Operator, type_name
from .schemas import Schema, is_standard, schema_of, split_key
from .spellings import BECAME_OPERANDS, operand_attributes
from .traits import (
    BROADCASTING,
    COMMUTATIVE,
    DIMS,
    ELEMENTWISE,
    END_MARKERS,
    REDUCTIONS,
    UNARY_ELEMENTWISE,
    VIEWS,
    is_pure,
)

__all__ = [
    "BECAME_OPERANDS",
    "BROADCASTING",
    "COMMUTATIVE",
    "DIMS",
    "ELEMENTWISE",
    "END_MARKERS",
    "REDUCTIONS",
    "UNARY_ELEMENTWISE",
    "VIEWS",
    "Operator",
    "Schema",
    "is_pure",
    "is_standard",
    "operand_attributes",
    "schema_of",
    "split_key",
    "type_name",
]
