"""From a seed to a model, with inputs on which it is well defined."""

import contextlib
from dataclasses import dataclass

import onnx
from onnx import helper

from rewriter.plugins import built_in_rules
from rewriter.targets import TARGETS, Target

from .builder import Builder, Unfit
from .motifs import MOTIFS
from .motifs.control import DOMAIN
from .runtime import Feed
from .sizes import Dim, is_static
from .value import Value

FUSING_OPSET = 23
OLD_OPSETS = [7, 9, 10, 11, 11, 12, 13, 13, 15, 17]
EAGER = Target(
    "eager",
    domains={"com.microsoft": 1},
    prefers=[rule.name for rule in built_in_rules() if rule.on_request and not rule.gives_up],
)


@dataclass
class Case:
    seed: int
    model: onnx.ModelProto
    feeds: dict[int, Feed]  # by run
    values: dict[str, Value]  # what the generator knows, by name
    dim_names: dict[Dim, str]
    options: dict  # of `optimize`
    crashes_default_session: bool = False  # the original does, so nothing is promised there

    def declare(self, value: Value) -> onnx.ValueInfoProto:
        """As an input. Dims that are equal in every run share a name."""
        names = self.dim_names
        dims = [dim if is_static(dim) else names.setdefault(dim, f"d{len(names)}") for dim in value.shape]
        return value.declare(dims)


def choose_outputs(g: Builder) -> list[Value]:
    tensors = [value for value in g.scope.values if value.shape is not None]
    computed = [value for value in tensors if value not in g.inputs]
    outputs = [value for value in computed if value in g.outputs or g.chance(0.03 if value.used else 0.95)]
    if g.chance(0.02):
        outputs.append(g.choice([*g.inputs, g.constant([1, 2])]))
    return outputs or (computed or tensors)[-1:]


def hide_dim_names(g: Builder, graph: onnx.GraphProto) -> None:
    for dim in (dim for value in graph.input for dim in value.type.tensor_type.shape.dim):
        if dim.dim_param and g.chance(0.5):
            dim.Clear()
            if g.chance(0.3):
                dim.dim_param = "?"


def reuse_one_name(g: Builder, graph: onnx.GraphProto) -> None:
    """Runtimes do not check names. Axes of one name that broadcast have to be equal, though."""
    for dim in (dim for value in graph.input for dim in value.type.tensor_type.shape.dim):
        if dim.dim_param and not g.broadcasts_unequal_dims:
            dim.dim_param = "length"


def choose_options(g: Builder, model: onnx.ModelProto) -> dict:
    if g.chance(0.2):
        return {"opset": FUSING_OPSET} if g.opset <= FUSING_OPSET else {}
    if g.chance(0.1):
        return {"target": "onnxruntime"}
    if g.chance(0.1):
        return {"target": g.choice([*sorted(TARGETS), EAGER])}
    if g.chance(0.06) and (older := [opset for opset in OLD_OPSETS if opset < g.opset]):
        return {"opset": g.choice(older)}
    present = sorted({node.op_type for node in model.graph.node if not node.domain} - {"Constant"})
    return {"without": g.sample(present, 1)} if present and g.chance(0.06) else {}


def generate(seed: int) -> Case:
    g = Builder(seed)
    size = g.choice([3, 6, 10, 16, 24])
    while len(g.scope.nodes) < size:
        with contextlib.suppress(Unfit):
            g.choice(MOTIFS)(g)
    g.pick()  # at least one tensor that can be an output
    outputs = [value.declare() for value in choose_outputs(g)]

    opsets = [helper.make_opsetid("", g.opset)]
    ir_version = max(8 if g.functions else 4, helper.find_min_ir_version_for(opsets))
    opsets += [helper.make_opsetid(DOMAIN, 1)] * bool(g.functions)
    opsets += [helper.make_opsetid(*entry) for entry in g.other_opsets.items()]
    graph = helper.make_graph(g.scope.nodes, f"seed{seed}", [], outputs, g.scope.initializers)
    model = helper.make_model(graph, opset_imports=opsets, functions=g.functions, ir_version=ir_version)
    feeds = {run: {value.name: fed[run] for value, fed in g.inputs.items()} for run in sorted(g.valid_runs)}
    case = Case(seed, model, feeds, g.values, {}, choose_options(g, model))
    model.graph.input.extend(map(case.declare, g.inputs))
    if g.chance(0.15):
        hide_dim_names(g, model.graph)
    elif g.chance(0.15):
        reuse_one_name(g, model.graph)
    return case
