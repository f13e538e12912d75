"""Full-size models with their published weights, and feeds of the sizes that people serve. They take 2 GB."""

import json
import os
import subprocess
import tempfile
import venv
from pathlib import Path
from typing import NamedTuple

from .cases import padding_mask, token_ids
from .published import PUBLISHED
from .suites import CACHE, download

# optimum wants an older transformers than the narrow models' exporter, so it gets a venv of its own.
OPTIMUM = "torch==2.13.0 optimum-onnx==0.1.0 transformers==4.57.6 onnxruntime onnxscript pillow accelerate"


class Deployed(NamedTuple):
    repository: str | None  # on Hugging Face; None for a model that is published as ONNX
    task: str
    feeds: dict[str, dict]  # by the workload's name
    file: str = "model"


def text(batch: int, length: int, types: bool = False) -> dict:
    feed = {
        "input_ids": token_ids(batch, length, among=(1000, 20000)),
        "attention_mask": {"shape": [batch, length], "mask": "right"},  # as tokenizers pad for encoders
    }
    return feed | ({"token_type_ids": token_ids(batch, length, among=(0, 1))} if types else {})


def cache(layers: int, heads: int, length: int, kind: str = "") -> dict:
    names = (f"past_key_values.{layer}.{kind}{part}" for layer in range(layers) for part in ("key", "value"))
    return {name: {"shape": [1, heads, length, 64], "scale": 0.3} for name in names}


def generation(layers: int, heads: int, cached: int) -> dict[str, dict]:
    def step(new: int, past: int) -> dict:
        positions = {"value": [list(range(past, past + new))]}
        feed = text(1, new) | {"attention_mask": padding_mask(1, past + new), "position_ids": positions}
        return feed | cache(layers, heads, past)

    return {"prefill of 256": step(256, 0), f"step after {cached:,}": step(1, cached)}


def translation(layers: int, width: int, source: int, **more: dict) -> dict[str, dict]:
    feed = {"input_ids": text(1, 1)["input_ids"], "use_cache_branch": {"value": [True]}, **more}
    feed["encoder_hidden_states"] = {"shape": [1, source, width], "scale": 0.2}
    return {"step after 32": feed | cache(layers, 6, 32, "decoder.") | cache(layers, 6, source, "encoder.")}


IMAGE = {"one image": {"pixel_values": {"shape": [1, 3, 224, 224]}}}
WHISPER = "openai/whisper-tiny", "automatic-speech-recognition-with-past"
T5 = "google/flan-t5-small", "text2text-generation-with-past"
SPEECH = {"input": token_ids(1, 60), "input_lengths": {"value": [60]}, "scales": {"value": [0, 1, 0]}}
MODELS = {
    "e5": Deployed(
        "intfloat/e5-small-v2",
        "feature-extraction",
        {"4 x 128": text(4, 128, True), "1 x 16": text(1, 16, True)},
    ),
    "reranker": Deployed(
        "cross-encoder/ms-marco-MiniLM-L6-v2", "text-classification", {"8 x 128": text(8, 128, True)}
    ),
    "dinov2": Deployed("facebook/dinov2-small", "feature-extraction", IMAGE),
    "whisper_encoder": Deployed(
        *WHISPER, {"30 s": {"input_features": {"shape": [1, 80, 3000], "scale": 0.5}}}, "encoder_model"
    ),
    "whisper_decoder": Deployed(*WHISPER, translation(4, 384, 1500), "decoder_model_merged"),
    "t5_encoder": Deployed(*T5, {"1 x 256": text(1, 256)}, "encoder_model"),
    "t5_decoder": Deployed(
        *T5, translation(8, 512, 128, encoder_attention_mask=padding_mask(1, 128)), "decoder_model_merged"
    ),
    "smollm2": Deployed(
        "HuggingFaceTB/SmolLM2-135M-Instruct", "text-generation-with-past", generation(30, 3, 1024)
    ),
    "distilgpt2": Deployed("distilbert/distilgpt2", "text-generation-with-past", generation(6, 12, 512)),
    "resnet50": Deployed("microsoft/resnet-50", "image-classification", IMAGE),
    "piper": Deployed(None, "", {"60 phonemes": SPEECH}),
    "ppocr_rec": Deployed(None, "", {"4 lines": {"x": {"shape": [4, 3, 48, 320]}}}),
    "magika": Deployed(None, "", {"one file": {"bytes": token_ids(1, 2048, among=(0, 256))}}),
}


def export(model: Deployed, path: Path) -> None:
    command = CACHE / "optimum" / "bin" / "optimum-cli"
    if not command.exists():
        venv.create(command.parents[1], with_pip=True)
        subprocess.run([command.with_name("pip"), "install", "--quiet", *OPTIMUM.split()], check=True)
    with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
        flags = ["--model", model.repository, "--task", model.task, "--library-name", "transformers"]
        subprocess.run([command, "export", "onnx", *flags, scratch], check=True)
        os.replace(Path(scratch, f"{model.file}.onnx"), path)


def fetch(name: str, folder: Path | None = None) -> Path:
    """The model's file, with its feeds beside it. It is exported or downloaded if the folder lacks it."""
    model, path = MODELS[name], (folder or CACHE / "deployed") / f"{name}.onnx"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        export(model, path) if model.repository else download(PUBLISHED[name], path)
        path.with_suffix(".json").write_text(json.dumps({"feeds": list(model.feeds.values())}))
    return path
