"""Takes a model in any of its three forms, and gives it back in the same form."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, TypeVar, cast

from onnx import ModelProto

from ..files.reading import read
from ..files.writing import write
from ..graph.bundle import Bundle
from ..graph.protos import with_weights

if TYPE_CHECKING:
    import onnx_ir as ir

# `ir_models` is imported where it is needed, so that work from file to file never pays for importing onnx-ir.
AnyModel = TypeVar("AnyModel", bound="ModelProto | ir.Model | Bundle")


def to_bundle(model: ModelProto | ir.Model | Bundle) -> Bundle:
    """The model as a bundle. No weight is copied or read, and the model stays as it is."""
    if isinstance(model, Bundle):
        return model
    if isinstance(model, ModelProto):
        return Bundle(model)
    _require_ir_model(model)
    from . import ir_models

    return ir_models.bundle_of(model)


def from_bundle(bundle: Bundle, original: AnyModel) -> AnyModel:
    """The bundle in the form of `original`. An onnx-ir model is changed in place and returned."""
    if isinstance(original, Bundle):
        return cast(AnyModel, bundle)
    if isinstance(original, ModelProto):
        return cast(AnyModel, with_weights(bundle))
    from . import ir_models

    ir_models.update(original, bundle)
    return original


def load(path: str | os.PathLike[str]) -> ir.Model | ModelProto:
    """Load a model as an `onnx_ir.Model` whose weights stay on disk until they are needed.

    A model that onnx-ir cannot hold without loss, such as one with maps, sparse tensors or training
    information, comes as a whole `ModelProto`.
    """
    bundle = read(path)
    from . import ir_models

    return ir_models.model_of(bundle) or with_weights(bundle)


def save(
    model: ModelProto | ir.Model | Bundle, path: str | os.PathLike[str], external_data: bool | None = None
) -> None:
    """Save a model atomically, in the format that the suffix of `path` names.

    `external_data` says whether the weights go into a data file beside the model. By default they do if they
    came from one, or if the model is past 2 GB.
    """
    write(to_bundle(model), path, external_data)


def _require_ir_model(model: object) -> None:
    import onnx_ir as ir

    if not isinstance(model, ir.Model):
        raise TypeError(
            f"Expected an onnx.ModelProto or an onnx_ir.Model, not {type(model).__name__}. "
            "rewriter.load(path) reads one from a file."
        )
