"""What onnxruntime can run, and running it."""

import functools
from collections import defaultdict

import numpy as np
import onnx
import onnxruntime as ort
from onnxruntime.capi._pybind_state import get_all_opkernel_def

OLDEST_OPSET, NEWEST_OPSET = 7, min(28, onnx.defs.onnx_opset_version())

KERNELS = defaultdict(list)
for kernel in get_all_opkernel_def():
    if kernel.provider == "CPUExecutionProvider" and not kernel.domain:
        KERNELS[kernel.op_name].append(kernel)

Feed = dict[str, np.ndarray]


@functools.cache
def can_run(operator: str, opset: int, dtype: np.dtype | None, operand: int) -> bool:
    """Whether both the schema and a kernel allow this type for this operand."""
    if not onnx.defs.has(operator, opset):
        return False
    if dtype is None:
        return True
    schema = onnx.defs.get_schema(operator, opset)
    formal = schema.inputs[operand]
    name = f"tensor({onnx.TensorProto.DataType.Name(onnx.helper.np_dtype_to_tensor_dtype(dtype)).lower()})"
    if name not in formal.types:
        return False
    kernels = [
        k for k in KERNELS[operator] if k.version_range[0] <= schema.since_version <= k.version_range[1]
    ]
    if not kernels:
        return schema.has_function or schema.has_context_dependent_function
    # Without a float16 kernel, onnxruntime casts to float32 and back.
    usable = {name, "tensor(float)"} if dtype == np.float16 else {name}
    return any(usable & set(kernel.type_constraints.get(formal.type_str, usable)) for kernel in kernels)


def session(model: onnx.ModelProto, optimizes: bool = False) -> ort.InferenceSession:
    options = ort.SessionOptions()
    if not optimizes:
        options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 4
    options.intra_op_num_threads = 1
    options.enable_cpu_mem_arena = options.enable_mem_pattern = False  # they only pay over many runs
    return ort.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])


def run(runner: ort.InferenceSession, feed: Feed) -> dict[str, np.ndarray]:
    return dict(zip([output.name for output in runner.get_outputs()], runner.run(None, feed)))


def with_inner_outputs(model: onnx.ModelProto) -> onnx.ModelProto:
    probe = onnx.ModelProto()
    probe.CopyFrom(model)
    outputs = {output.name for output in model.graph.output}
    for node in model.graph.node:
        if node.op_type not in ("Constant", "Optional"):
            for name in node.output:
                if name and name not in outputs:
                    probe.graph.output.add(name=name)
    return probe
