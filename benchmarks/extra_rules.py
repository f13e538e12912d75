"""What 200 custom rules that never match cost: `python -m benchmarks.extra_rules MODEL.onnx`."""

from __future__ import annotations

import argparse
import gc
import itertools
import statistics
import time
from collections import Counter

import onnx

import rewriter

RULE_COUNT = 200
ROOTS = {
    "Add": "{}, y",
    "Mul": "{}, y",
    "MatMul": "{}, y",
    "Reshape": "{}, y",
    "Unsqueeze": "{}, y",
    "Transpose": "{}, perm=perm",
    "Cast": "{}, to=to",
    "Slice": "{}, *_",
    "Concat": "{}, *_",
    "Expand": "{}, y",
}
# Operators that transformers are full of, so the rules cannot be set aside for lack of them.
OPERANDS = [
    "Add(x, 17)",
    "Mul(x, 17)",
    "Pow(x, 17)",
    "Sqrt(Neg(x))",
    "Neg(Sqrt(x))",
    "MatMul(x, x)",
    "Softmax(Sqrt(x), **_)",
    "Reciprocal(Tanh(x))",
    "Tanh(Tanh(x))",
    "Sin(Cos(x))",
    "Cos(Sin(x))",
    "Transpose(x, perm=[3, 2, 1, 0])",
    "Cast(x, to=4)",
    "Reshape(x, [17])",
    "Unsqueeze(x, [17])",
    "Squeeze(x, [17])",
    "Expand(x, [17])",
    "Slice(x, [17], *_)",
    "Concat(x, x, x)",
    "Where(x, x, x)",
]


def idle_rules() -> list[rewriter.Rule]:
    """Each pairs a common root with a common producer, and differs from real graphs only further in."""
    rules = []
    for index, (root, operand) in enumerate(itertools.product(ROOTS, OPERANDS)):

        def replace(x: rewriter.Value) -> rewriter.Value:
            raise AssertionError("the rule was not meant to match")

        replace.__name__ = f"idle_{index}"
        rules.append(rewriter.rule(f"{root}({ROOTS[root].format(operand)})")(replace))
    assert len(rules) == RULE_COUNT
    return rules


def cpu_seconds(model: onnx.ModelProto, rules: list[rewriter.Rule]) -> float:
    gc.collect()
    start = time.process_time()
    rewriter.optimize(model, rules=rules)
    return time.process_time() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("--repeat", type=int, default=15)
    arguments = parser.parse_args()
    model, rules = onnx.load(arguments.model), idle_rules()
    counts = Counter(node.op_type for node in model.graph.node)
    print(f"The rules are rooted at {sum(counts[root] for root in ROOTS):,} of {counts.total():,} nodes.")
    cpu_seconds(model, rules)  # fills the caches
    pairs = [(cpu_seconds(model, []), cpu_seconds(model, rules)) for _ in range(arguments.repeat)]
    plain, extended = (statistics.median(times) for times in zip(*pairs))
    added = statistics.median(after / before for before, after in pairs) - 1
    print(
        f"CPU time: {plain:.3f} s without them, {extended:.3f} s with them, {added:+.1%} in the median pair."
    )


if __name__ == "__main__":
    main()
