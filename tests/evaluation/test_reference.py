"""What `onnx.reference` computes for us is what onnxruntime computes, whatever the attributes."""

import os
import random
import re

import onnx
import pytest
from shorthand import model
from tracker.probing import assert_close, run, session

from rewriter import optimize
from rewriter.evaluation.reference import ESTIMATES, IS_TRUSTED
from rewriter.testing import operators, parse

DRAWS = int(os.environ.get("REWRITER_FOLDED_MODELS", 4))  # of each case
IMAGE, ROWS = "W[2,2,5,7]", "W[2,3,4]"
WINDOW = """strides=[{1|2|3},{1|2}], {auto_pad="{SAME_UPPER|SAME_LOWER|VALID}"|pads=[{0|1},{0|1},{0|1},{0|1}]|
    pads=[1,0,{0|1},1]}"""
DILATED = f"dilations=[{{1|1|2}},1], {WINDOW}"
POOL = f"kernel_shape=[{{2|3}},2], ceil_mode={{0|1}}, {DILATED}"
MAPPING = """coordinate_transformation_mode="{asymmetric|half_pixel|pytorch_half_pixel|align_corners}",
    {mode="linear"|mode="linear", antialias=1|mode="cubic", antialias={0|0|1}, exclude_outside={0|1},
    cubic_coeff_a={-0.5|-0.75}|nearest_mode="{floor|ceil|round_prefer_floor|round_prefer_ceil}"}"""
BYTES = "a = Abs(W[1,2,3,3]); b = Mul(a, 50.0); q = Cast<to=2>(b);"
UNARY = "Celu Elu HardSigmoid HardSwish LeakyRelu Mish Selu Shrink Softsign Swish ThresholdedRelu"
# {a|b} is a choice, and @ gives the opset.
CASES = [
    *(f"y = {op}({ROWS}) @24" for op in UNARY.split()),
    *(f"y = {op}Window<periodic={{0|1}}>({{2|5|16}})" for op in ("Blackman", "Hamming", "Hann")),
    *(f"y = {op}<{POOL}>({IMAGE})" for op in ("MaxPool", "LpPool")),
    *(f"y = {op}({{{IMAGE}|{ROWS}}})" for op in ("GlobalAveragePool", "GlobalMaxPool")),
    f"y = AveragePool<count_include_pad={{0|1}}, {POOL}>({IMAGE})",
    f"y = {{MaxPool|AveragePool}}<kernel_shape=[2,3], {WINDOW}>({IMAGE}) @{{7|11}}",
    f"y = Conv<{DILATED}>({IMAGE}, W[3,2,{{1|2|3}},2]{{|, W[3]}})",
    f"y = {{Max|Average|Lp}}Pool<kernel_shape=[3], pads=[{{0|2}},0], ceil_mode={{0|1}}>({ROWS})",
    f"y = Conv<group=2, {DILATED}>({IMAGE}, W[4,1,2,3], W[4])",
    f"y = ConvTranspose<{DILATED}>(W[2,2,3,3], W[2,3,{{2|3}},2]{{|, W[3]}})",
    f"y = ConvTranspose<strides=[2], output_padding=[{{0|1}}], group={{1|1|3}}>({ROWS}, W[3,2,3])",
    f"y = Resize<{MAPPING}>({IMAGE}, , , [2,2,{{1|2|3|5|10|15}},{{3|7|9|14|21}}])",
    f"y = Resize<axes=[3,2], {MAPPING}>({IMAGE}, , , [{{3|7|14}},{{4|10}}])",
    f"s = Constant<value=float[4]{{1,1,{{0.5|0.6|1.1|2|3}},{{0.3|1|1.5|2}}}}>(); y = Resize<{MAPPING}>({IMAGE}, , s)",
    f'y = GridSample<align_corners={{0|1}}, padding_mode="{{zeros|border|reflection}}">({IMAGE}, W[2,2,2,2])',
    "y = AffineGrid<align_corners={0|1}>(W[2,2,3], [2,1,{2|3},4])",
    f"v = Abs(W[3]); y = BatchNormalization<momentum=0.8>({ROWS}, W[3], W[3], W[3], v) @{{7|9|14|22}}",
    f"y = InstanceNormalization<epsilon=0.1>({ROWS}, W[3], W[3])",
    "y = GroupNormalization<num_groups=2>(W[2,4,3], W[4], W[4])",
    f"y, z = LayerNormalization<axis={{1|-1}}>({ROWS}, W[4]{{|, W[4]}})",
    f"y = RMSNormalization<axis={{1|-1}}>({ROWS}, W[4]) @23",
    f"y = LpNormalization<p={{1|2}}, axis={{0|-1}}>({ROWS})",
    f"y = MeanVarianceNormalization({IMAGE})",
    "y = LRN<size=3, alpha=0.5>(W[{1|2},4,2,2])",
    f'y = Gelu<approximate="{{none|tanh}}">({ROWS})',
    f"y = PRelu({ROWS}, {{W[4]|W[3,1]|W[1]}})",
    "y = PRelu(W[2,3,3], W[3])",
    f"y = Hardmax<axis={{0|1|-1}}>({ROWS}) @{{11|13|13}}",
    f"y = ReduceLogSumExp<keepdims={{0|1}}>({ROWS}{{|, [1]|, [0,-1]}})",
    f"y = ReduceLogSumExp<axes=[1]>({ROWS}) @11",
    f"y = CumProd<exclusive={{0|1}}, reverse={{0|1}}>({ROWS}, {{0|-1}}) @26",
    f"a = Round({ROWS}); y, z = TopK<axis={{1|-1}}, largest={{0|1}}>(a, [2])",
    f"a = Round({ROWS}); b = Add(a, 3.0); y, i, z, n = Unique<sorted={{0|1}}{{|, axis=1}}>(b)",
    f"c = Greater([1,0,1], 0); y = Compress{{|<axis=1>}}({ROWS}, c)",
    'y = Einsum<equation="{bij,bjk->bik|...j,...jk|bij, bjk|aij,bjk->}">(W[3,3,3], W[3,3,2])',
    'y = Einsum<equation="{i,ij,j->|i,ii,j}">(W[3], W[3,3], W[3])',
    "y = Det(W[2,3,3])",
    "y = EyeLike<k={0|1|-1}>(W[3,4])",
    'y = DepthToSpace<blocksize=2, mode="{DCR|CRD}">(W[1,8,2,3])',
    "y = SpaceToDepth<blocksize=2>(W[1,2,4,6])",
    f"y = CenterCropPad({ROWS}, [{{1|2|5}},{{2|6}},3])",
    "y = Col2Im<strides=[1,1]>(W[1,4,6], [3,4], [2,2])",
    f"y = ReverseSequence<batch_axis=0, time_axis=1>({ROWS}, [{{0|1|3}},2])",
    'y = TensorScatter<mode="{linear|circular}">(W[2,4,3], W[2,2,3], [{0|2},1]) @24',
    "i = Reshape([1,{2|3}], [1,1,2]); y = MaxUnpool<kernel_shape=[2], strides=[2]>(W[1,1,2], i)",
    "y = RotaryEmbedding<interleaved={0|1}>(W[1,2,3,4], W[1,3,2], W[1,3,2]) @23",
    "y = DFT<{onesided=1|inverse=1|inverse=0}>(W[2,{4|8},1]{|, 4|, 16}) @{17|20}",
    f"y, z = GRU<hidden_size=2, linear_before_reset={{0|1}}>({ROWS}, W[1,6,4], W[1,6,2]{{|, W[1,12]}})",
    f"y, h, z = LSTM<hidden_size=2>({ROWS}, W[1,8,4], W[1,8,2]{{|, W[1,16], , W[1,3,2], W[1,3,2], W[1,6]}})",
    f"y, z = RNN<hidden_size=2>({ROWS}, W[1,2,4], W[1,2,2]{{|, W[1,4]}})",
    f"y = QuantizeLinear({ROWS}, 0.004) @{{10|13|21}}",
    f"y, z, p = DynamicQuantizeLinear({ROWS})",
    f"{BYTES} y = MatMulInteger(q, q)",
    f"{BYTES} y = ConvInteger<pads=[1,0,{{0|1}},1]>(q, q)",
]


def drawn(case, rng, floats):
    """The model for one of the case's choices, innermost first."""
    while choice := re.search(r"\{([^{}]*\|[^{}]*)\}", case):
        case = case[: choice.start()] + rng.choice(choice[1].split("|")) + case[choice.end() :]
    body, _, opset = case.replace(", ,", ', "",').replace(", ,", ', "",').partition("@")
    return model("", body, "y, z" if re.search(r"\bz\b", body) else "y", int(opset or 22), floats)


@pytest.mark.skipif(not IS_TRUSTED, reason="this release of onnx folds none of these")
@pytest.mark.parametrize("case", CASES, ids=lambda case: re.findall(r"= \{?(\w+)", case)[-1])
def test_folded_results_are_those_of_the_runtime(case):
    compared = 0
    for seed in range(DRAWS * (4 if "Resize" in case else 1) if "|" in case else 1):
        proto = drawn(
            case, random.Random(seed), "float16" if seed % 4 == 3 and "Quant" not in case else "float32"
        )
        if (runner := session(proto)) and (expected := run(runner, {})):
            stored = {tensor.name: tensor for tensor in optimize(proto).graph.initializer}
            for name in expected.keys() & stored.keys():
                compared += 1
                try:
                    assert_close(onnx.numpy_helper.to_array(stored[name]), expected[name])
                except AssertionError as error:
                    error.add_note(onnx.printer.to_text(proto.graph.node[-1]))
                    raise
    assert compared


def test_each_operator_has_a_case():
    assert ESTIMATES.keys() <= set(re.findall(r"\w+", " ".join(CASES)))


@pytest.mark.parametrize(
    ("body", "left"),
    [
        ("y = MaxPool<kernel_shape=[9999,9999], pads=[4999,4999,4999,4999]>(W[1,1,2,2])", "MaxPool"),
        ("y = Conv<pads=[0,0,99999,99999], strides=[99999,99999]>(W[1,1,2,2], W[1,1,1,1])", "Conv"),
        ('y = Einsum<equation="ab,cd,ef,ace->">(W[99,99], W[99,99], W[99,99], W[99,99,99])', "Einsum"),
        ("y = AveragePool<kernel_shape=[3], strides=[3], ceil_mode=1>(W[1,1,4])", "AveragePool"),
        ("a = Div(W[1,1,2,2], 0.0); y = GlobalMaxPool(a)", "GlobalMaxPool"),
        ("q = Cast<to=3>(W[3,4]); y = DequantizeLinear(q, 0.5)", "DequantizeLinear"),
    ],
)
def test_what_is_costly_or_uncertain_is_left_to_the_runtime(body, left):
    assert operators(optimize(model("", body))) == {left: 1}


def test_an_empty_constant_takes_no_memory_by_its_other_axis():
    folded = optimize(parse(f"g () => (y) <float[0,{10**12}] c = {{}}> {{ y = Trilu(c) }}"))
    assert not operators(folded)


def test_a_folded_string_keeps_its_trailing_nul():
    joined = parse('g () => (y) <string[1] a = {"a"}, string[1] b = {"a"}> { y = Concat<axis=0>(a, b) }')
    joined.graph.initializer[0].string_data[0] = b"a\0"
    assert optimize(joined).graph.initializer[0].string_data == [b"a\0", b"a"]
