import onnx
import pytest
from rule_tables import cases, check
from shorthand import model

from rewriter.testing import check_rule

X = "float[B,S,4] x"
LAST = "Slice(h, [-1], [9223372036854775807], [1])"
HEADS = "Transpose<perm=[0,2,1,3]>"
FEED_FORWARD = """n = LayerNormalization(a, W[4], W[4]); u = MatMul(n, W[4,8]); g = Relu(u); d = MatMul(g, W[8,4]);
    h = Add(a, d);"""
SPELLED_OUT = f"""p = MatMul(x, W[4,4]); r = Reshape(p, [0,0,2,2]); q = {HEADS}(r); e = Reshape(x, [0,0,2,2]);
    v = {HEADS}(e); k = Transpose<perm=[0,2,3,1]>(e); s = MatMul(q, k); m = Add(s, mask); w = Softmax(m);
    o = MatMul(w, v); t = {HEADS}(o); c = Reshape(t, [0,0,4]); a = Add(c, x); {FEED_FORWARD}"""
JOINT = "m = MatMul(x, W[4,12]); a = Add(m, W[12]);"
FUSED = "q = MatMul(x, W[4,4]); h = Attention<q_num_heads=2, kv_num_heads=2{}>(q, k, k{});"


@cases(f"""
cut_before_multiplying
+ float[B,S,4] x | m = MatMul(x, W[4,6]); y = Slice(m, [-1], [99], [1]) | Slice MatMul
+ float[B,S,4] x | m = MatMul(x, W[4,6]); a = Add(W[6], m); y = Gather<axis=1>(a, -1) | Gather Gemm
+ float[B,S,4] x | m = MatMul(x, W[4,6]); a = Add(m, W[6]); y = Slice(a, [1], [4], [-1]) | MatMul Add
+ float[B,S,4] x | m = MatMul(x, W[4,6]); y = Slice(m, [1,5], [3,0], [0,2], [1,-2]) | Slice MatMul
- float[B,S,4] x | z = MatMul(x, W[4,6]); y = Slice(z, [-1], [99], [1])
- float[B,S,4] x | m = MatMul(x, W[4,6]); z = Add(m, W[6]); y = Slice(z, [-1], [99], [1])
+ float[2,S,4] x | m = MatMul(x, W[2,4,6]); y = Slice(m, [1], [2], [0])
+ float[B,3,4] x | m = MatMul(x, W[4,6]); a = Add(m, W[3,6]); y = Slice(a, [1], [2], [1])
- float[B,S,4] x, float[4,6] w | m = MatMul(x, w); y = Slice(m, [1], [4], [2])
- float[B,S,4] x | m = MatMul(x, W[4,6]); n = Shape<end=1>(x); y = Slice(m, [0], n, [2])
+ float[B,S,4] x | m = MatMul(x, W[4,6]); y = Gather<axis=2>(m, 1)
- float[B,2,4] x | m = MatMul(x, W[4,6]); y = Gather<axis=1>(m, [1,0,1,1])
- float[B,S,4] x, int8[4,6] q | w = DequantizeLinear(q, 0.5); m = MatMul(x, w); y = Slice(m, [0], [1], [1])
+ {X} | a = Sin(x); {FEED_FORWARD} y = Gather<axis=1>(h, 0)
+ {X}, float[B,1,1,S] mask | {SPELLED_OUT} y = Gather<axis=1>(h, 0)
+ {X}, float[B,1,S,S] mask | {SPELLED_OUT} y = {LAST}
+ {X}, float[B,1,T,S] mask | {SPELLED_OUT} y = {LAST}
+ {X}, float[B,1,S,S] mask | {SPELLED_OUT} y = Slice(h, [1], [3], [1])
+ {X} | h = Tanh(x); y = Slice(h, [1], [99], [1], [2]) | Slice Tanh
+ {X} | h = Softmax(x); y = {LAST} | Slice Softmax
+ {X}, float[B,1,4] t | m = MatMul(x, W[4,4]); h = Mul(m, t); y = Gather<axis=1>(h, 0)
+ {X}, int64 i | h = MatMul(x, W[4,4]); y = Gather<axis=1>(h, i) | Gather MatMul
+ float[B,8,4] x | h = MatMul(x, W[4,2]); y = Gather<axis=1>(h, [5,0,5]) | Gather MatMul
+ float[B,2,5] x | h = Conv(x, W[3,2,2]); y = Gather(h, -1)
+ int64[B,S] x, float[4] b | e = Gather(W[9,4], x); h = Add(e, b); y = {LAST}
- {X} | h = Softmax<axis=1>(x); y = {LAST}
- {X} | h = Softmax(x); y = Slice(h, [1], [2], [1])
- {X} | h = Transpose<perm=[1,0,2]>(x); y = {LAST}
- {X}, float[B,S,4] t | h = Add(x, t); y = {LAST}
- {X}, float[B,T,4] t | m = MatMul(x, W[4,4]); h = Add(m, t); y = Slice(h, [1], [2], [1])
- float[B,9,8] x | h = MatMul(x, W[8,2]); y = Slice(h, [1], [9], [1])
- float[B,4,4] x | m = MatMul(x, W[4,4]); h = Reshape(m, [0,8,2]); y = {LAST}
- {X} | m = MatMul(x, W[4,4]); h = CumSum(m, 1); y = {LAST}
- {X} | w = Neg(W[4,20]); m = MatMul(x, w); y = Slice(m, [0], [2], [2]); t = Sin(x); z = MatMul(t, w)
+ {X}, float[B,T,4] k | {FUSED.format("", "")} y = {LAST} | Slice MatMul Attention @23
+ {X}, float[B,T,4] k, float[S,T] mask | {FUSED.format("", ", mask")} y = {LAST} | @23
- {X}, float[B,T,4] k | {FUSED.format(", is_causal=1", "")} y = {LAST} | @23
+ {X}, float[B,S,1] c | q = MatMul(x, W[4,4]); h = RotaryEmbedding<num_heads=2>(q, c, c); y = {LAST} | @23
part_joint_projection
+ {X} | {JOINT} h, z, u = Split<axis=2>(a, [2,4,6]); y = {LAST}
+ {X} | {JOINT} h, z = Split<axis=2>(a, [4,8]); y = Gather<axis=1>(h, 0)
+ {X} | {JOINT} r = Reshape(a, [0,0,6,2]); t = {HEADS}(r); h, z = Split<axis=1>(t, [2,4]);
  y = Slice(h, [0], [1], [2])
- {X} | {JOINT} h, z = Split<axis=2>(a, [4,8]); y = Slice(h, [1], [9223372036854775807], [1])
- {X} | {JOINT} h, z = Split<axis=2>(a, [4,8]); y = Slice(h, [0], [1], [2])
- {X} | {JOINT} r = Reshape(a, [0,0,2,6]); h, z = Split<axis=3>(r, [2,4]); y = {LAST}
- {X} | {JOINT} h, u = Split<axis=2>(a, [4,8]); y = {LAST}; z = Concat<axis=2>(u, m)
- {X}, float[4,12] w | a = MatMul(x, w); h, z = Split<axis=2>(a, [4,8]); y = {LAST}
""")
def test_rule(case):
    check(case)


@pytest.mark.parametrize(("is_causal", "fires"), [(0, True), (1, False)])
def test_queries_of_multi_head_attention(is_causal, fires):
    attention = f"com.microsoft.MultiHeadAttention<num_heads=2, unidirectional={is_causal}>"
    original = model(X, f"q = MatMul(x, W[4,4]); h = {attention}(q, x, x); y = {LAST}")
    original.opset_import.append(onnx.helper.make_opsetid("com.microsoft", 1))
    check_rule(original, "cut_before_multiplying", fires, sizes=[1, (2, 5)])


def test_last_layer_of_a_classifier_multiplies_one_row():
    original = model(f"{X}, float[B,1,1,S] mask", f"{SPELLED_OUT} y = Gather<axis=1>(h, 0)")
    graph = check_rule(original, "cut_before_multiplying").graph
    shapes = {info.name: info.type.tensor_type.shape.dim for info in graph.value_info}
    assert {shapes[node.output[0]][-2].dim_value for node in graph.node if node.op_type == "MatMul"} == {1}
