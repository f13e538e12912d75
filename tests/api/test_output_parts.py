import numpy as np
import onnxruntime
import pytest

import rewriter
from rewriter.testing import parse

TEXT = """g (float[N,T,3] x) => (float[N,T,3] y, float[N,T,3] "z[0]") { y = Neg(x) "z[0]" = Abs(y) }"""


def run(model, x):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, {"x": x})


WITHOUT_STEPS = {
    ":, -1:": np.s_[:, -1:],
    ":,0": np.s_[:, 0],
    "..., -1": np.s_[..., -1],
    "None, 0, ..., None, 1:": np.s_[None, 0, ..., None, 1:],
    "-1, :-2, 2,": np.s_[-1, :-2, 2],
    "...": np.s_[...],
}
WITH_STEPS = {
    ":, ::2": np.s_[:, ::2],
    ":, ::-1": np.s_[:, ::-1],
    ":, -3::-2": np.s_[:, -3::-2],
    ":, 9:0:-1, 1::-1": np.s_[:, 9:0:-1, 1::-1],
}


@pytest.mark.parametrize(
    ("opset", "text"),
    [*((9, text) for text in WITHOUT_STEPS), *((18, text) for text in WITHOUT_STEPS | WITH_STEPS)],
)
def test_part_is_what_numpy_takes(opset, text):
    result = rewriter.optimize(parse(TEXT, opset), outputs=[f"y[{text}]", "z[0]"])
    assert [info.name for info in result.graph.output] == ["y", "z[0]"]
    for length in (5, 1) if text == ":,0" else (5, 2, 1, 0):
        x = np.arange(6 * length, dtype=np.float32).reshape(2, length, 3)
        part, other = run(result, x)
        np.testing.assert_array_equal(part, (-x)[(WITHOUT_STEPS | WITH_STEPS)[text]], strict=True)
        np.testing.assert_array_equal(other, x, strict=True)


def test_name_with_brackets_takes_an_index_and_verification_follows():
    result, verification = rewriter.optimize_and_verify(parse(TEXT), outputs=["z[0][:, -1:]"])
    assert verification
    assert run(result, np.ones((2, 4, 3), np.float32))[0].shape == (2, 1, 3)


def test_branches_still_read_the_whole():
    text = """g (float[2] x) => (float[2] y, float[2] z) <bool c = {1}> {
        y = Neg(x)
        z = If<then_branch = a () => (float[2] p) { p = Abs(y) }, else_branch = b () => (float[2] q) { q = Sin(y) }>(c)
    }"""
    part, whole = run(rewriter.optimize(parse(text), outputs=["y[1]", "z"]), np.float32([1, 2]))
    assert (part.tolist(), whole.tolist()) == (-2, [1, 2])


@pytest.mark.parametrize(
    ("outputs", "complaint"),
    [
        (["y[1 + 1]"], "no whole number"),
        (["y[print()]"], "no whole number"),
        (["y[]"], "no whole number"),
        (["y[::0]"], "cannot be 0"),
        (["y[0, 0, 0, 0]"], "more axes"),
        (["y[..., 0, ...]"], "more than one"),
        (["y[..., 3]"], "no index 3"),
        (["y[..., -4]"], "no index -4"),
        (["y[::2]"], "has a step"),
        (["y", "y[0]"], "Only one part"),
        (["x[0]"], "part of the input"),
        (["w[0]"], "no value 'w'"),
    ],
)
def test_refusals(outputs, complaint):
    with pytest.raises(rewriter.OptionError, match=complaint):
        rewriter.optimize(parse(TEXT, 9), outputs=outputs)
