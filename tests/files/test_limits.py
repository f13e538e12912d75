import sys

import pytest
from onnx import ModelProto, TensorProto, helper

from rewriter.files import read
from rewriter.files.external import set_location
from rewriter.interop import save

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="uses Linux's resource limits")


def write_external_model(path, locations, size):
    model = ModelProto(ir_version=10, opset_import=[helper.make_opsetid("", 18)])
    for index, (location, offset) in enumerate(locations):
        tensor = model.graph.initializer.add(name=f"w{index}", data_type=TensorProto.UINT8, dims=[size])
        set_location(tensor, location, offset, size)
    path.write_bytes(model.SerializeToString())


def test_more_data_files_than_descriptors(path, run_python):
    for index in range(5000):
        path.with_name(f"w{index}").write_bytes(index.to_bytes(2) * 1000)
    write_external_model(path, [(f"w{index}", 0) for index in range(5000)], 2000)
    run_python("""
        import resource, sys
        from rewriter.files import read, write

        resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))
        write(read("model.onnx"), "model.onnx")
        assert "onnx_ir" not in sys.modules
    """)
    assert [t.head()[:2] for t in read(path).held.values()] == [index.to_bytes(2) for index in range(5000)]


def test_memory_follows_the_largest_tensor(path, run_python):
    size, count = 4 << 20, 40
    with path.with_name("zeros").open("wb") as file:
        file.truncate(size * count)
    write_external_model(path, [("zeros", index * size) for index in range(count)], size)
    run_python("""
        import os, resource
        from rewriter.opsets import convert_opset
        from rewriter.files import read, write
        from rewriter.graph.tensors import LazyTensor

        used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (used + (64 << 20),) * 2)
        write(read("model.onnx"), "single.onnx", external_data=False)
        bundle = convert_opset(read("single.onnx"), 23)
        for key, old in bundle.held.items():
            bundle.held[key] = LazyTensor(old.dtype, old.shape, lambda old=old: old.array() + 1)
        write(bundle, "single.onnx")
        assert [int(tensor.array().min()) for tensor in read("single.onnx").held.values()] == [1] * 40
        os.remove("single.onnx")
    """)


def test_a_write_that_the_system_cuts_off_leaves_the_old_model(model, path, run_python):
    save(model, path, external_data=True)
    before = {file: file.read_bytes() for file in path.parent.iterdir()}
    output = run_python("""
        import resource
        from rewriter.errors import SaveError
        from rewriter.files import read, write

        resource.setrlimit(resource.RLIMIT_FSIZE, (30_000, 30_000))
        for external in (False, True):
            try:
                write(read("model.onnx"), "model.onnx", external)
            except SaveError as error:
                print(error)
    """)
    assert output.count("File too large") == 2
    assert {file: file.read_bytes() for file in path.parent.iterdir()} == before
