"""An ONNX graph optimizer with symbolic dims, and pattern rules as plugins."""

from .api import infer_shapes, optimize
from .dims import Dim, Size, divide_exactly, maximum, minimum, product
from .engine import Report
from .errors import InvalidModelError, OptionError, RewriterError, RuleError, SaveError
from .explain import NearMiss, explain
from .graph.facts import Facts
from .graph.nodes import Declined, Node, Value
from .interop import load, save
from .lanes import Lane, lanes
from .operators import ELEMENTWISE, VIEWS
from .patterns import Constant, Ints, Known, Phase, Rule, Unshared, need, op, reshape, rule, static
from .patterns.search import reaches
from .plugins import infers
from .targets import Target
from .tracker.inferences.indexing import slice_range
from .verification.result import Verification, VerificationError
from .verification.verify import optimize_and_verify, verify

__all__ = [
    "ELEMENTWISE",
    "VIEWS",
    "Constant",
    "Declined",
    "Dim",
    "Facts",
    "Ints",
    "InvalidModelError",
    "Known",
    "Lane",
    "NearMiss",
    "Node",
    "OptionError",
    "Phase",
    "Report",
    "RewriterError",
    "Rule",
    "RuleError",
    "SaveError",
    "Size",
    "Target",
    "Unshared",
    "Value",
    "Verification",
    "VerificationError",
    "divide_exactly",
    "explain",
    "infer_shapes",
    "infers",
    "lanes",
    "load",
    "maximum",
    "minimum",
    "need",
    "op",
    "optimize",
    "optimize_and_verify",
    "product",
    "reaches",
    "reshape",
    "rule",
    "save",
    "slice_range",
    "static",
    "verify",
]

# Last, because the built-in rules are written with the names above. Their patterns compile once, here.
import rewriter_rules  # noqa: F401  # isort: skip
