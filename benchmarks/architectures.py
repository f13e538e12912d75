"""Count the attention blocks that become one Attention node, in every way of exporting a model."""

import json
import sys

from . import options
from .compare import ORIGINAL, compare
from .markdown import one_line, provenance, table
from .suites import gather

FUSED = ["RotaryEmbedding", "RMSNormalization"]


def main() -> int:
    parser = options.parser_for(__doc__, "rewriter@23")
    options.add_models(parser)
    args = parser.parse_args()

    rows, fused, blocks = [], 0, 0
    for path in gather("architectures", args.models, args.corpus):
        wanted = json.loads(path.with_suffix(".json").read_text())["attention_blocks"]
        results = compare(path, args.tools)
        before = results.pop(ORIGINAL).operators.total()
        for tool, result in results.items():
            found = result.operators
            counts = [f"{found['Attention']} of {wanted}", *(found[name] for name in FUSED)]
            rows.append([path.stem, tool, *counts, f"{before} to {found.total()}", one_line(result.verdict)])
            fused += found["Attention"]
            blocks += wanted
    print(table(["Model", "Tool", "Attention", *FUSED, "Nodes", "Verdict"], rows))
    print(f"\n{fused} of {blocks} attention blocks are fused. {provenance(args.tools)}")
    return any(row[-1] != "ok" for row in rows)


if __name__ == "__main__":
    sys.exit(main())
