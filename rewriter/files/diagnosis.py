"""Says what a file is when it is not a model, and what to do about it."""

from __future__ import annotations

import re
from contextlib import suppress
from pathlib import Path

_EXPORT = "Export the model to ONNX first."
_KNOWN_STARTS = {
    rb"\Z": "is empty. Download or export it again.",
    rb"version https://git-lfs": "is a git-LFS pointer, not the model. Run `git lfs pull` to fetch it.",
    rb"\x80[\x02-\x05]|PK\x03\x04.*data\.pkl": (
        "is a PyTorch checkpoint or another pickle, not ONNX. Export the model with torch.onnx.export."
    ),
    rb"PK\x03\x04": "is a zip archive or a PyTorch checkpoint. Unpack it, or export the model to ONNX.",
    rb"\x1f\x8b|\xfd7zXZ|BZh|\x28\xb5\x2f\xfd": "is compressed. Unpack it first.",
    rb'.{4}\0{4}\{"': f"holds safetensors weights without a graph. {_EXPORT}",
    rb"GGUF|\x89HDF|.{4}TFL3": f"is a GGUF, Keras or TensorFlow Lite model. {_EXPORT}",
    rb".{4}ORTM": "is in onnxruntime's own format. Use the .onnx file that it was made from.",
    rb"(?i)\s*<(!doctype|html)": "is a web page, not the model. Download the raw file.",
}
_TEXT_MODEL = rb"[^\x00-\x08]{0,200}ir_?[vV]ersion"


def starts_like_a_model(path: Path) -> bool:
    """Whether a file is worth parsing, whatever its name."""
    with suppress(OSError):
        if path.is_file():
            with path.open("rb") as file:
                return bool(re.match(rb"\x08|[^\x00-\x08]*ir_?[vV]ersion", file.read(4096)))
    return False


def known_cause(path: Path) -> str | None:
    """What the file is, where its first bytes tell."""
    with path.open("rb") as file:
        start = file.read(256)
    for pattern, cause in _KNOWN_STARTS.items():
        if re.match(pattern, start, re.DOTALL):
            return f"{path} {cause}"
    return None


def binary_cause(path: Path, needed_bytes: int) -> str:
    """Why a file does not parse as a binary model, given how long its fields say that it is."""
    with path.open("rb") as file:
        start = file.read(256)
    size = path.stat().st_size
    if re.match(_TEXT_MODEL, start):
        return f"{path} is a model in text form. Name it .onnxtxt, .textproto or .json, after its format."
    if needed_bytes > size and start.startswith(b"\x08"):  # a model starts with its IR version
        return (
            f"{path} is cut short: it has {size:,} of at least {needed_bytes:,} bytes. "
            "Download or copy it again in full."
        )
    return f"{path} is not an ONNX model, or is damaged. Check the path, or download or export it again."


def folder_cause(path: Path) -> str:
    example = min(path.glob("*.onnx"), default=None) or min(path.glob("*/*.onnx"), default=None)
    return f"{path} is a folder. Name a model file" + (f", such as {example}." if example else ".")
