"""The opsets at which onnxruntime has no kernel. They bound every conversion, since `verify` runs there."""

from onnx import TensorProto

NEWEST_LOADED_OPSET = 28
LAST_OPSETS = {
    **dict.fromkeys(("Crop", "GivenTensorFill", "GRUUnit"), 9),  # experiments that onnx has withdrawn
    **dict.fromkeys(("Bernoulli", "Multinomial", "GlobalLpPool", "MaxRoiPool", "RoiAlign"), 21),
    **dict.fromkeys(("RandomNormal", "RandomNormalLike", "RandomUniform", "RandomUniformLike"), 21),
    **dict.fromkeys(
        ("DequantizeLinear", "QuantizeLinear", "Optional", "OptionalGetElement", "OptionalHasElement"), 27
    ),
}
# From the next one on, a default session fails to load the pairs that it adds itself around int8 activations.
LAST_OPSET_FOR_INT8_PAIRS = 20

# These types have no kernel. They run through the operator's function body, which only a few opsets have.
BODY_OPSETS = range(16, 19)
TYPES_WITHOUT_KERNEL = {
    **dict.fromkeys(
        "Elu HardSigmoid HardSwish LeakyRelu Mish Selu Softplus Softsign ThresholdedRelu".split(),
        (TensorProto.DOUBLE,),
    ),
    "PRelu": (TensorProto.DOUBLE, TensorProto.INT32, TensorProto.INT64, TensorProto.UINT32),
    "Relu": (TensorProto.INT64,),
}
# The specification allows these types earlier.
FIRST_OPSETS: dict[tuple[str, int], int] = {
    ("Clip", TensorProto.DOUBLE): 12,
    ("DepthToSpace", TensorProto.INT8): 11,
    ("DepthToSpace", TensorProto.UINT8): 11,
    ("GridSample", TensorProto.DOUBLE): 20,
    **{(op_type, TensorProto.DOUBLE): 8 for op_type in ("Max", "MaxPool", "Min")},
}
# Lowerings write these operators on whatever type they meet, and no opset has these kernels.
MISSING_KERNELS: dict[str, tuple[int, ...]] = {
    **dict.fromkeys(("Max", "Min"), (TensorProto.INT16, TensorProto.UINT16)),
    "ReduceSum": (TensorProto.UINT32, TensorProto.UINT64),
    "Where": (TensorProto.BOOL, TensorProto.INT16, TensorProto.UINT16, TensorProto.UINT64),
}
