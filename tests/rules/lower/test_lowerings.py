"""Rows as in `rule_tables`, and rows that begin with `x`, which must be refused. They have more notes:

>11      the opset to go down to           finite   feed no NaN or infinity
!Erf     an operator to do without         filled   feed nothing empty, which crashes the original
~casts   rules to skip                     opencv   that target
"""

import re

import pytest
from rewriter_rules.lower.specification import GUARDS_MASKED_ROWS
from rule_tables import cases, check

from rewriter import OptionError

TABLE = """
compute_half_in_float32
+ float16[N,3] x | y = Softmax(x) | !Softmax(float16) Cast Softmax Cast
- float16[N,3] x | y = Softmax(x) | !Softmax
lower_sum
+ float[N,3] a, float[3] b, float[N,1] c | y = Sum(a, b, c) | !Sum Add Add
+ float[N,3] a, float[3] b | y = Mean(a, b) | @8 >7
- float[N,3] a, float[3] b, float[N,1] c | y = Sum(a, b, c) | !Add
lower_extreme
+ int64[N] a, int64[N] b | y = Min(a, b) | >11 Less Where
+ int16[N] a | c = Cast<to=6>(a); y = Max(c, c, c) | !Max
+ float[N] a, float[N] b, float[1] c | y = Max(a, b, c) | !Max
lower_clip
+ int64[N] x | y = Clip(x, -1, 2) | >11
+ float[N] x | y = Clip(x, 0.5, -0.5) | >10
+ float[N] x, float top | y = Clip(x, "", top) | >10
- float[N] x | y = Clip(x, -0.5, 0.5) | >10 Clip
lower_relu
+ int32[N] x | y = Relu(x) | >13 Max
x float[N] x | y = Relu(x) | @7 !Relu
lower_negation
+ float[N] x | y = Neg(x) | !Neg Mul
lower_subtraction
+ int64[N] a, int64[N] b | y = Sub(a, b) | !Sub !Neg Add Mul
lower_reciprocal
+ float[N] x | y = Reciprocal(x) | !Reciprocal Div
lower_power
+ float[N] x | y = Pow(x, 3.0) | !Pow Mul Mul
x float[N] x | y = Pow(x, 2.5) | !Pow
lower_remainder
+ int64[N,2] x | y = Mod(x, [3,-4]) | >9
+ int64[N,2] x | y = Mod<fmod=1>(x, [3,-4]) | >9 Div Mul Sub
x float[N] x | y = Mod<fmod=1>(x, 0.3) | >9
give_gemm_a_bias
+ float[N,3] x | y = Gemm<transB=1>(x, W[2,3]) | >10 Gemm
lower_gemm
+ float[3,N] x, float[2] c | y = Gemm<transA=1, alpha=0.5, beta=2.0>(x, W[3,2], c) | !Gemm

lower_is_nan
+ float[N] x | y = IsNaN(x) | !IsNaN Equal Not
+ float[N] x | y = IsNaN(x) | >8
lower_is_inf
+ float[N] x | y = IsInf(x); z = IsInf<detect_positive=0>(x) | >9
+ float[N] x | y = IsInf(x) | !IsInf !IsNaN !Equal
lower_weak_comparison
+ int64[N] a, int64[N] b | y = LessOrEqual(a, b) | >11 Greater Not
+ float[N] a, float[N] b | y = GreaterOrEqual(a, b); z = LessOrEqual(a, a) | >11
mirror_comparison
+ float[N] a, float[N] b | y = Less(a, b) | !Less Greater
x float[N] a, float[N] b | y = Less(a, b) | !Less !Greater
lower_equality
+ float[N] a, float[N] b | c = Floor(b); d = Floor(a); y = Equal(c, d) | >10
+ bool[N] a, bool[N] b | y = Equal(a, b) | !Equal
lower_exclusive_or
+ bool[N] a, bool[N] b | y = Xor(a, b) | !Xor
lower_by_de_morgan
+ bool[N] a, bool[N] b | y = Or(a, b) | !Or

lower_normalization
+ float[N,3,4] x | y = LayerNormalization<axis=1>(x, W[3,4], W[3,4]) | >11
+ float[N,4] x | y, m, z = LayerNormalization(x, W[4]) | !LayerNormalization
+ float[N,4] x | y = RMSNormalization<epsilon=0.1>(x, W[4]) | @23 >18 Pow ReduceMean Add Sqrt Div Mul
- float[N,4] x | y = LayerNormalization(x, W[4]) | >17 LayerNormalization
lower_instance_normalization
+ float[N,2,5] x | y = InstanceNormalization(x, W[2], W[2]) | !InstanceNormalization
lower_group_normalization
+ float[N,4,5] x | y = GroupNormalization<num_groups=2>(x, W[4], W[4]) | @21 >13
lower_gelu
+ float[N] x | y = Gelu(x); z = Gelu<approximate="tanh">(x) | @20 >13
x float[N] x | y = Gelu(x) | @20 >13 !Erf
lower_hard_swish
+ float[N] x | y = HardSwish(x) | >11
+ double[N] x | y = HardSwish(x) | !HardSwish
lower_softplus
+ float[N] x | a = Mul(x, 200.0); y = Softplus(a) | !Softplus
move_softmax_axis_last
+ float[N,3,M] x | y = Softmax<axis=1>(x); z = Hardmax<axis=0>(x) | >11
- float[N,3,M] x | y = LogSoftmax<axis=2>(x) | >11 LogSoftmax
lower_softmax
+ float[N,3,4] x | y = Softmax<axis=1>(x); z = LogSoftmax(x) | !Softmax !LogSoftmax
+ float[N,3,4] x | y = Softmax<axis=1>(x) | @11 !Softmax
lower_dequantization
+ int8[N,2,3] x, int8[2] zero | y = DequantizeLinear(x, W[2], zero) | >12
- int8[N,2,3] x | y = DequantizeLinear(x, 0.5) | >12 DequantizeLinear

lower_einsum
+ float[B,H,S,4] q, float[B,H,T,4] k | y = Einsum<equation="bhsd,bhtd->bhst">(q, k) | !Einsum Transpose MatMul filled
+ float[B,S,2,3] a | y = Einsum<equation="bshd,hdo->bso">(a, W[2,3,4]) | >11 filled
+ float[B,2,3] a, float[3,M] b, float[M] c | y = Einsum<equation="...ij,jk,k">(a, b, c) | !Einsum filled
+ float[N,N,2] a | y = Einsum<equation="iij->ji">(a); z = Einsum<equation="iij">(a) | !Einsum filled
+ float[N] a, float[M] b | y = Einsum<equation="i,j->ji">(a, b); z = Einsum<equation="i,i">(a, b) | !Einsum filled

lower_allowzero
+ float[A,B,4] x | s = Shape<end=2>(x); t = Concat<axis=0>([2,2], s); y = Reshape<allowzero=1>(x, t) | >13
+ float[0,3] x | y = Reshape<allowzero=1>(x, [3,2,0]) | >13
+ float[A,B] x, float[C,D] other | s = Shape(other); y = Reshape<allowzero=1>(x, s) | >13
lower_shape_range
+ float[A,B,C] x | y = Shape<start=1>(x) | >14 ~reuse_known_dims
lower_size
+ float[A,B] x | y = Size(x) | !Size ~reuse_known_dims
lower_view
+ float[A,B,3] x | y = Flatten<axis=2>(x) | !Flatten
+ float[A,B] x | y = Unsqueeze(x, [1]) | !Unsqueeze
lower_depth_to_space
+ float[N,8,H,2] x | y = DepthToSpace<blocksize=2, mode="CRD">(x) | >10
+ float[N,8,3,2] x | y = DepthToSpace<blocksize=2>(x) | !DepthToSpace
lower_expand
+ float[N,1] x | y = Expand(x, [2,1,3]) | !Expand

give_split_sizes
+ float[N,7] x | y, z = Split<axis=1, num_outputs=2>(x) | >11 Split
lower_split
+ float[N] x | y, z = Split<num_outputs=2>(x) | !Split
+ float[N] x, float[A] a, float[B] b | p = Shape(a); q = Shape(b); s = Concat<axis=0>(p, q);
    y, z = Split(x, s) | >12
drop_unit_steps
+ float[N,5] x | y = Slice(x, [1], [3], [1], [1]) | >9 Slice
lower_slice
+ float[N,5] x | y = Slice(x, [-1], [-9], [1], [-2]) | >9 Gather
x float[N,5] x | y = Slice(x, [0], [9], [0], [2]) | >9
lower_gather
+ float[N,5] x | y = Gather<axis=1>(x, [-1,0,2]); z = Gather<axis=-1>(x, 3) | !Gather
x float[N,5] x, int64[2] i | y = Gather<axis=1>(x, i) | !Gather
pad_all_axes
+ float[N,3,4] x | y = Pad(x, [1,2,0,1], 0.5, [-1,0]) | >10 Pad
lower_wrapping
+ float[N,3] x | y = Pad<mode="wrap">(x, [0,1,0,2]) | @19 >15
+ float[2,N] x | y = Pad<mode="wrap">(x, [0,2,0,1]) | @19 >15 filled
lower_triangle
+ float[2,N,M] x, int64 k | y = Trilu(x); z = Trilu<upper=0>(x, k) | >13
+ bool[N,M] x | y = Trilu(x, -1) | >11
lower_range
+ float[N] x | n = Size(x); y = Range(1, n, 2); z = Range(n, 1, -3) | >9
x float n | y = Range(0.5, n, 0.1) | >9

count_axis_from_the_front
+ float[N,4] x | a = Concat<axis=-1>(x, x); y = Softmax(a); z = Flatten<axis=-1>(x) | >10
count_axes_from_the_front
+ float[N,4] x | a = Unsqueeze(x, [-2]); y = ReduceMax(a, [-1]); z = Slice(x, [1], [3], [-1]) | >10
count_indices_from_the_front
+ float[N,3] x, float[M] u | s = Shape(u); i = Sub(s, [2]); y = Gather(x, i) | >9
+ float[N,3] x | y = Gather(x, [-2,-1]) | >9
+ float[5,2] x, int64[N] i | y = Gather(x, i) | >10
- float[N,2] x | y = Gather<axis=1>(x, [1,1,0]) | >10 Gather
lower_idle_reduction
+ float[N,4] x | y = ReduceSumSquare<noop_with_empty_axes=1>(x, [1]) | >13 ReduceSumSquare
+ float[N,4] x | y = ReduceL1<noop_with_empty_axes=1>(x) | >13
drop_unit_dilations
+ float[N,2,5] x | y = AveragePool<kernel_shape=[2], dilations=[1]>(x) | @19 >13
x float[N,2,5] x | y = AveragePool<kernel_shape=[2], dilations=[2]>(x) | @19 >13
lower_top_order
+ float[N,5] x | y, z = TopK<axis=1, largest=0>(x, [2]) | >9 finite
lower_last_index
+ int32[N,5] x | y = ArgMax<axis=1, select_last_index=1>(x) | >11
lower_quantizer_attributes
+ float[N,2] x | y = QuantizeLinear<output_dtype=2, axis=0>(x, 0.1) | @21 >11 finite
resize_all_axes
+ float[1,2,3,4] x | y = Resize<axes=[3,2], mode="linear">(x, "", "", [5,7]) | >13
give_resize_empty_operands
+ float[1,2,3,4] x | y = Resize<mode="cubic">(x, "", "", [1,2,5,7]) | >11 Resize
resize_by_whole_factors
+ float[1,2,3,4] x | y = Resize(x, "", "", [1,2,6,12]) | >10 Resize
+ float[1,2,3,4] x | y = Resize(x, "", "", [1,2,6,12]) | >7 Upsample
x float[1,2,3,4] x | y = Resize(x, "", "", [1,2,6,7]) | >10

lower_by_specification
+ float[N] x | y = Celu(x); z = Mish(x) | >11
+ float[N] x | y = Elu<alpha=0.5>(x); z = LeakyRelu(x) | @11 !Elu !LeakyRelu
+ float[B,4,S,2] q, float[B,2,T,2] k, float[B,2,T,2] v, bool[S,T] m | y = Attention(q, k, v, m) | @23 >13 finite
+ float[B,S,4] q | y = Attention<q_num_heads=2, kv_num_heads=2, is_causal=1>(q, q, q) | @23 !Attention finite
+ float[B,1,S,2] q, bool[S,S] m | f = Where(m, 0.0, -3.4028235e38); y = Attention(q, q, q, f) | @23 >18 finite
+ float[B,2,S,4] x, float[B,S,2] c, float[B,S,2] s | y = RotaryEmbedding(x, c, s) | @23 >11

cast_exponent
+ float[N] x | y = Pow(x, 5) | >11 Pow
choose_in_int32
+ uint8[N,2] x | y = ArgMax<axis=1>(x) | !ArgMax(uint8) Cast ArgMax
+ bool[N,M] x | y = ReduceMax(x, [1]); z = ReduceMin(x, [0]) | @20 >13
choose_in_float32
+ uint8[1,1,4] x | y = MaxPool<kernel_shape=[2]>(x) | >11
x int64[N,2] x | y = Pad(x, [0,1,0,1]) | >10
widen_integer_arithmetic
+ uint8[N] a, uint8[N] b | y = Sub(a, b) | >13

halve_gelu_input
+ float[N] x | e = Erf(x); s = Add(e, 1.0); h = Mul(0.5, s); y = Mul(x, h) | opencv
- float[N] x | e = Erf(x); s = Add(e, 1.0); z = Mul(0.5, s); y = Mul(x, z) | opencv
- float[N] x | e = Erf(x); s = Add(e, 1.0); h = Mul(0.5, s); y = Mul(x, h) |
flatten_constant_row
+ float[N,4] x | y = Mul(W[1,4], x) | opencv
- float[N,4] x | y = Mul(W[1,1,4], x) | opencv
- float[N,3,4] x | y = Mul(W[3,1], x) | opencv
"""


def split(row):
    """The row without the notes that are options, and those options."""
    head, _, tail = row.rpartition("|")
    notes = tail.split()
    options = {
        "without": [note[1:] for note in notes if note[0] == "!"],
        "skip": [note[1:] for note in notes if note[0] == "~"],
        "opset": next((int(note[1:]) for note in notes if note[0] == ">"), None),
        "target": "opencv" if "opencv" in notes else "portable",
        "nonfinite": "finite" not in notes,
        "sizes": [1, 2, 3] if "filled" in notes else None,
    }
    return f"{head}| {' '.join(note for note in notes if re.match('[@A-Z]', note))}", options


@cases(re.sub(r"\nx .*", "", TABLE))
def test_lowerings(case):
    rule, row = case
    if re.search(r"Attention(<.*>)?\((\w+, ){3}\w", row) and not GUARDS_MASKED_ROWS:
        pytest.skip("this onnx has no exact body for a masked Attention")
    row, options = split(row)
    check((rule, row), **options)


@pytest.mark.parametrize("row", re.findall(r"\nx (.*)", TABLE))
def test_what_has_no_exact_lowering_is_refused(row):
    row, options = split(row)
    with pytest.raises(OptionError, match="cannot be said exactly"):
        check(("lowering", f"+ {row}"), **options)
