"""Narrowed language models on real text, beside onnxruntime's tools, and what each conversion costs.

The figures in docs/precision.md are for Isaac Newton's Opticks (1730, public domain), as Project Gutenberg
transcribed it. Go's source has it as src/testdata/Isaac.Newton-Opticks.txt (Debian: golang-1.19-src).
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np

from . import options
from .cases import session
from .large_files import measure
from .markdown import provenance, table
from .workloads import MODELS, fetch

WINDOW = 256  # tokens
PASSAGE = 64  # words
FRONT_MATTER = 10_000  # characters that are skipped
THEIRS = {  # each a program that reads the file `source` and writes the file `result`
    "ort-float16": "from onnxruntime.transformers.float16 import convert_float_to_float16 as convert\n"
    "onnx.save(convert(onnx.load(source), keep_io_types=True), result)",
    "ort-int8": "from onnxruntime.quantization import quantize_dynamic\nquantize_dynamic(source, result)",
    "ort-int4": "from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer as Quantizer\n"
    "quantizer = Quantizer(onnx.load(source), block_size=32, is_symmetric=True, accuracy_level=4)\n"
    "quantizer.process()\n"
    "onnx.save(quantizer.model.model, result)",
}
TOOLS = ["float16", "ort-float16", "int8", "ort-int8", "int4", "ort-int4"]


def convert(tool: str, source: Path, result: Path) -> tuple[float, float]:
    """The seconds and the peak MiB, from file to file in a process of its own."""
    if tool in THEIRS:
        start = "import logging, sys, onnx\nlogging.disable()\nsource, result = sys.argv[1:]\n"
        return measure("python", "-W", "ignore", "-c", start + THEIRS[tool], source, result)
    return measure(
        "rewriter", "optimize", source, "-o", result, "--target=onnxruntime", f"--precision={tool}"
    )


def run_on(runner, ids: list[int]) -> np.ndarray:
    """The first output for one sequence, with an empty cache."""
    row = np.array([ids])
    feed = {"input_ids": row, "attention_mask": np.ones_like(row), "token_type_ids": np.zeros_like(row)}
    feed["position_ids"] = np.arange(row.size)[None]

    def value(info) -> np.ndarray:
        return feed[info.name] if info.name in feed else np.zeros((1, info.shape[1], 0, info.shape[3]), "f4")

    return runner.run(None, {info.name: value(info) for info in runner.get_inputs()})[0][0]


def perplexity(path: Path, windows: list[list[int]]) -> float:
    runner, losses = session(path, optimized=True), []
    for ids in windows:
        logits = run_on(runner, ids)[:-1]
        logits -= logits.max(-1, keepdims=True)
        losses.append(np.log(np.exp(logits).sum(-1)) - logits[np.arange(len(logits)), ids[1:]])
    return float(np.exp(np.mean(losses)))


def embeddings(path: Path, passages: list[list[int]]) -> np.ndarray:
    runner = session(path, optimized=True)
    means = np.array([run_on(runner, ids).mean(0) for ids in passages], np.float64)
    return means / np.linalg.norm(means, axis=1, keepdims=True)


def qualities(name: str, paths: dict[str, Path], text: str, count: int) -> dict[str, str]:
    from transformers import AutoTokenizer

    tokenizer, words = AutoTokenizer.from_pretrained(MODELS[name].repository), text[FRONT_MATTER:].split()
    if name == "e5":
        starts = range(0, 4 * count * PASSAGE, PASSAGE)
        passages = [tokenizer.encode(" ".join(["passage:", *words[i : i + PASSAGE]])) for i in starts]
        vectors = {tool: embeddings(path, passages) for tool, path in paths.items()}
        return {tool: f"cosine {(v * vectors['float32']).sum(1).mean():.5f}" for tool, v in vectors.items()}
    ids = tokenizer.encode(" ".join(words[: count * WINDOW]))
    windows = [ids[start : start + WINDOW] for start in range(0, count * WINDOW, WINDOW)]
    return {tool: f"perplexity {perplexity(path, windows):.2f}" for tool, path in paths.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("text", type=Path)
    options.add_list(parser, "--tools", TOOLS)
    options.add_list(parser, "--models", ["smollm2", "distilgpt2", "e5"])
    parser.add_argument("--corpus", type=Path, help="the models' folder")
    parser.add_argument("--windows", type=int, default=10, help=f"of {WINDOW} tokens each")
    args = parser.parse_args()
    text, rows = args.text.read_text(errors="replace"), []
    with tempfile.TemporaryDirectory() as folder:
        sources = {name: fetch(name, args.corpus) for name in args.models}
        paths = {name: {tool: Path(folder, f"{name}.{tool}.onnx") for tool in args.tools} for name in sources}
        # A child's peak memory starts at its parent's, so all conversions come before any session.
        costs = {
            path: convert(tool, sources[name], path) for name in paths for tool, path in paths[name].items()
        }
        for name, source in sources.items():
            files = {"float32": source, **paths[name]}
            for tool, quality in qualities(name, files, text, args.windows).items():
                seconds, peak = costs.get(files[tool], (0, 0))
                cost = [f"{seconds:.1f}", f"{peak:,.0f}"] if peak else ["", ""]
                rows.append([name, tool, quality, f"{files[tool].stat().st_size / 1e6:.0f}", *cost])
    print(
        table(["Model", "Tool", "Quality", "MB", "Seconds", "Peak MiB"], rows),
        provenance(["rewriter"]),
        sep="\n\n",
    )


if __name__ == "__main__":
    main()
