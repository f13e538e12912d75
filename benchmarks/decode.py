"""Time SmolLM2-135M as it decodes one token against a long cache."""

import json

from . import options
from .cases import padding_mask, token_ids
from .compare import compare
from .markdown import number, one_line, provenance, table
from .suites import gather


def one_token(example: dict, cached: int) -> dict:
    feed = {"input_ids": token_ids(1, 1), "attention_mask": padding_mask(1, cached + 1)}
    for name in example.keys() - feed.keys():
        _, heads, _, width = example[name]["shape"]
        feed[name] = {"shape": [1, heads, cached, width]}
    return feed


def main() -> None:
    parser = options.parser_for(__doc__, "onnxslim,rewriter,rewriter@23")
    parser.add_argument("--cached", type=int, default=2048, help="tokens in the cache")
    parser.add_argument("--seconds", type=float, default=5, help="how long to measure each model")
    args = parser.parse_args()

    [path] = gather("large")
    feed = one_token(json.loads(path.with_suffix(".json").read_text())["feeds"][0], args.cached)
    results = compare(path, args.tools, latency_seconds=args.seconds, timed_feed=feed)
    base = next(tool for tool in [*args.tools, *results] if results[tool].figures)
    rows = []
    for name, result in results.items():
        if figures := result.figures:
            share = figures["latency"] / results[base].figures["latency"]
            rows.append(
                [name, *(number(figures[key]) for key in ("nodes", "size", "latency")), f"{share:.2f}"]
            )
        else:
            rows.append([name, one_line(result.verdict)])
    print(table(["", "Nodes", "MiB", "ms a token", f"Over {base}"], rows), provenance(args.tools), sep="\n\n")


if __name__ == "__main__":
    main()
