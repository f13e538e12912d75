"""Compare this optimizer with its peers on real models. Fails if a result of ours is not correct."""

import sys
from pathlib import Path

from . import options
from .chart import chart
from .compare import compare
from .page import MEASURES, page, relative_means
from .suites import SUITES, gather


def main() -> int:
    parser = options.parser_for(__doc__)
    options.add_models(parser)
    options.add_list(parser, "--measures", MEASURES)
    parser.add_argument("--suite", choices=SUITES, default="corpus")
    parser.add_argument("--repeat", type=int, default=3, help="time the best of so many optimizations")
    parser.add_argument("--page", type=Path, help="write the Markdown here, and an SVG chart beside it")
    args = parser.parse_args()

    repeat = args.repeat if "time" in args.measures else 1
    results = {}
    for path in gather(args.suite, args.models, args.corpus):
        print(f"measuring {path.stem}", file=sys.stderr)
        results[path.stem] = compare(path, args.tools, repeat)

    if args.page:
        picture = args.page.with_suffix(".svg")
        picture.write_text(
            chart({MEASURES[name].title: relative_means(results, args.tools, name) for name in args.measures})
        )
        args.page.write_text(page(results, args.tools, args.measures, picture.name))
    else:
        print(page(results, args.tools, args.measures, None))
    ours = [row[tool] for row in results.values() for tool in args.tools if tool.startswith("rewriter")]
    return any(result.verdict != "ok" for result in ours)


if __name__ == "__main__":
    sys.exit(main())
