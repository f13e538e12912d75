"""A model as it travels between files, onnx-ir and the engine: a proto whose weights may be held aside."""

from __future__ import annotations

from dataclasses import dataclass, field

from onnx import ModelProto, TensorProto

from .tensors import ProtoTensor, Tensor


@dataclass
class Bundle:
    """A held tensor stands in `proto` as external data whose location, "#0" or "#1", is its key in `held`.

    onnx's checker and converter accept that spelling, so they can work on `proto` without the weights.
    """

    proto: ModelProto
    held: dict[str, Tensor] = field(default_factory=dict)
    external: bool = False  # whether the weights came from a data file, a layout that saving keeps

    def hold(self, tensor: Tensor, placeholder: TensorProto) -> None:
        """Make `placeholder`, a tensor of `proto` that has no data, stand for `tensor`."""
        key = f"#{len(self.held)}"
        self.held[key] = tensor
        placeholder.data_type = tensor.dtype
        placeholder.dims[:] = tensor.shape
        placeholder.data_location = TensorProto.EXTERNAL
        del placeholder.external_data[:]
        placeholder.external_data.add(key="location", value=key)

    def tensor(self, proto: TensorProto) -> Tensor | None:
        """What a tensor of `proto` stands for. None for external data that the caller did not load."""
        if proto.data_location != TensorProto.EXTERNAL:
            return ProtoTensor(proto)
        return next((self.held.get(e.value) for e in proto.external_data if e.key == "location"), None)
