"""Check that time and memory grow linearly: ten times the nodes may cost twelve times as much."""

import sys
import tempfile
from itertools import pairwise
from pathlib import Path

import onnx
import onnx.parser
from onnx import TensorProto, helper

from . import options
from .markdown import number, provenance, table
from .tools import Cost, run_apart

GROWTH, ALLOWED_GROWTH = 10, 12
# Protobuf refuses messages nested over 100 deep, and each If takes three of those levels.
IF_DEPTH = 30
OPSETS = [helper.make_opsetid("", 18), helper.make_opsetid("local", 1)]


def node(operator: str, inputs: list[str], output: str, **attributes) -> onnx.NodeProto:
    return helper.make_node(operator, inputs, [output], **attributes)


def graph(nodes: list[onnx.NodeProto], outputs: list[str], inputs=()) -> onnx.GraphProto:
    results = [helper.make_tensor_value_info(name, TensorProto.FLOAT, [None, 4]) for name in outputs]
    return helper.make_graph(nodes, "graph", inputs, results)


def model(nodes: list[onnx.NodeProto], outputs: list[str] | None = None, functions=()) -> onnx.ModelProto:
    inputs = [
        helper.make_tensor_value_info("x", TensorProto.FLOAT, ["rows", 4]),
        helper.make_tensor_value_info("flags", TensorProto.BOOL, [IF_DEPTH]),
    ]
    body = graph(nodes, outputs or nodes[-1].output, inputs)
    return helper.make_model(body, opset_imports=OPSETS, functions=functions, ir_version=10)


def steps(count: int, source: str = "x", prefix: str = "v") -> list[onnx.NodeProto]:
    """A chain in which some nodes stay, some go, and some cancel in pairs."""
    operators = ["Sin", "Identity", "Transpose", "Transpose", "Tanh"]
    names = [source, *(f"{prefix}{index}" for index in range(count))]
    return [
        node(operators[index % len(operators)], [names[index]], names[index + 1]) for index in range(count)
    ]


def distinct_users(count: int) -> list[onnx.NodeProto]:
    return [node("LeakyRelu", ["x"], f"v{index}", alpha=index / count) for index in range(count)]


def long_chain(size: int) -> onnx.ModelProto:
    return model(steps(size))


def many_users(size: int) -> onnx.ModelProto:
    """The shared value is itself replaced, so every user has to be rewired."""
    nodes = [node("Identity", ["x"], "shared")]
    for index in range(size // 2):
        nodes.append(node("Sin", nodes[-1].output, f"sine{index}"))
        nodes.append(node("Add", [f"sine{index}", "shared"], f"sum{index}"))
    return model(nodes)


def wide_concat(size: int) -> onnx.ModelProto:
    """Every operand is replaced, one after the other."""
    parts = distinct_users(size // 2)
    copies = [node("Identity", part.output, f"copy{index}") for index, part in enumerate(parts)]
    return model([*parts, *copies, node("Concat", [copy.output[0] for copy in copies], "y", axis=0)])


def many_outputs(size: int) -> onnx.ModelProto:
    nodes = steps(size)
    return model(nodes, [step.output[0] for step in nodes[4::5]])


def many_calls(size: int) -> onnx.ModelProto:
    body = steps(10)
    function = helper.make_function("local", "block", ["x"], body[-1].output, body, OPSETS[:1])
    names = ["x", *(f"call{index}" for index in range(size // len(body)))]
    calls = [node("block", [source], result, domain="local") for source, result in pairwise(names)]
    return model(calls, functions=[function])


def nested_ifs(size: int) -> onnx.ModelProto:
    nodes = []
    for depth in reversed(range(IF_DEPTH)):
        chain = steps(size // IF_DEPTH // 5 * 5, f"entry{depth}" if depth else "x", f"v{depth}_")
        entry = node("Cos", chain[-1].output, f"entry{depth + 1}")
        other = node("Neg", entry.output, f"other{depth}")
        taken = nodes or [node("Abs", entry.output, "innermost")]
        branches = {
            "then_branch": graph(taken, taken[-1].output),
            "else_branch": graph([other], other.output),
        }
        nodes = [
            *chain,
            entry,
            node("Constant", [], f"index{depth}", value_int=depth),
            node("Gather", ["flags", f"index{depth}"], f"flag{depth}"),
            node("If", [f"flag{depth}"], f"result{depth}", **branches),
        ]
    return model(nodes)


def cached_decoder(size: int) -> onnx.ModelProto:
    """Each layer has a cache of its own length, and slices one shared mask to that."""
    layer = """
        projected{i} = MatMul(hidden{i}, weights)
        split{i} = Reshape(projected{i}, by_heads)
        queries{i} = Transpose<perm = [0, 2, 1, 3]>(split{i})
        keys{i} = Concat<axis = 2>(past_keys{i}, queries{i})
        values{i} = Concat<axis = 2>(past_values{i}, queries{i})
        turned{i} = Transpose<perm = [0, 1, 3, 2]>(keys{i})
        scores{i} = MatMul(queries{i}, turned{i})
        length{i} = Shape<start = 2, end = 3>(keys{i})
        mask{i} = Slice(mask, zero, length{i}, last)
        masked{i} = Add(scores{i}, mask{i})
        shares{i} = Softmax(masked{i})
        mixed{i} = MatMul(shares{i}, values{i})
        back{i} = Transpose<perm = [0, 2, 1, 3]>(mixed{i})
        merged{i} = Reshape(back{i}, flat)
        hidden{next} = Add(hidden{i}, merged{i})"""
    layers = range(size // layer.count("\n"))
    caches = ", ".join(f"float[?, 4, ?, 8] past_{kind}{i}" for i in layers for kind in ("keys", "values"))
    return onnx.parser.parse_model(f"""<ir_version: 10, opset_import: ["": 18]>
        g (float[batch, seq, 32] hidden0, float[batch, 1, seq, total] mask, float[32, 32] weights, {caches})
        => (float[batch, seq, 32] hidden{len(layers)})
        <int64[4] by_heads = {{0, 0, -1, 8}}, int64[3] flat = {{0, 0, -1}},
         int64[1] zero = {{0}}, int64[1] last = {{3}}>
        {{ {"".join(layer.format(i=i, next=i + 1) for i in layers)} }}""")


SHAPES = {
    build.__name__: build
    for build in [long_chain, many_users, wide_concat, many_outputs, many_calls, nested_ifs, cached_decoder]
}


def cost(tool: str, shape: str, size: int, repeat: int) -> Cost:
    with tempfile.TemporaryDirectory() as scratch:
        source = Path(scratch, "source.onnx")
        onnx.save(SHAPES[shape](size), source)
        return run_apart(tool, source, Path(scratch, "result.onnx"), repeat)


def main() -> int:
    parser = options.parser_for(__doc__, "rewriter")
    options.add_list(parser, "--shapes", SHAPES)
    parser.add_argument("--nodes", type=int, default=10_000, help="the smaller size")
    parser.add_argument("--repeat", type=int, default=2, help="time the best of so many optimizations")
    args = parser.parse_args()

    sizes, rows, worst = (args.nodes, args.nodes * GROWTH), [], 0.0
    for tool in args.tools:
        for shape in args.shapes:
            rows.append([shape, tool])
            for small, large in zip(*(cost(tool, shape, size, args.repeat) for size in sizes)):
                rows[-1] += [number(small), number(large), f"{large / small:.1f}"]
                worst = max(worst, large / small)
    header = [
        title for unit in ("s", "MiB") for title in (*(f"{unit} at {size:,}" for size in sizes), "Ratio")
    ]
    print(table(["Graph", "Tool", *header], rows), provenance(args.tools), sep="\n\n")
    return worst > ALLOWED_GROWTH


if __name__ == "__main__":
    sys.exit(main())
