"""Count the attention blocks that become one Attention node, in every way of exporting a model."""

import argparse
import json
import sys
from collections import Counter, defaultdict

from . import options
from .compare import ORIGINAL, compare
from .markdown import one_line, provenance, table
from .suites import gather

TOOL = "rewriter@23"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    options.add_models(parser)
    args = parser.parse_args()

    totals: dict[str, Counter] = defaultdict(Counter)
    remarks = []
    for path in gather("architectures", args.models, args.corpus):
        blocks = json.loads(path.with_suffix(".json").read_text())["attention_blocks"]
        results = compare(path, [TOOL])
        found, verdict = results[TOOL].operators, results[TOOL].verdict
        total = totals[path.stem.partition("_")[0]]
        total.update(exports=1)
        if verdict != "ok":
            remarks.append(f"- `{path.stem}` is not counted: {one_line(verdict)}")
            continue
        total.update(found, ok=1, blocks=blocks)
        total.update(before=results[ORIGINAL].operators.total(), after=found.total())
        if found["Attention"] < blocks:
            remarks.append(f"- `{path.stem}`: {found['Attention']} of {blocks} fused")
    header = [
        "Architecture",
        "Exports that agree",
        "Attention",
        "RotaryEmbedding",
        "RMSNormalization",
        "Nodes left",
    ]
    rows = [
        [
            name,
            f"{total['ok']} of {total['exports']}",
            f"{total['Attention']} of {total['blocks']}",
            total["RotaryEmbedding"],
            total["RMSNormalization"],
            f"{total['after'] / total['before']:.0%}",
        ]
        for name, total in totals.items()
    ]
    print(table(header, rows), "\n".join(remarks), provenance([TOOL]), sep="\n\n")
    return any(total["ok"] < total["exports"] for total in totals.values())


if __name__ == "__main__":
    sys.exit(main())
