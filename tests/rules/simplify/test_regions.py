import itertools
import random

import pytest
from rewriter_rules.analysis.minimum_cut import CHANGED, KEPT, Toll, cheapest_change
from rule_tables import cases, check
from shorthand import model

from rewriter import optimize
from rewriter.testing import operators

X, W = "float[B,4,H,3] x", "float[B,4,H,3] w"
LAST, FIRST = "Transpose<perm=[0,2,3,1]>", "Transpose<perm=[0,3,1,2]>"
A, B, Y = f"a = {LAST}(x);", f"b = {LAST}(w);", f"y = {FIRST}(r)"
SWAP = "Transpose<perm=[1,0,2]>"
STACK = "a = Reshape(x, [0,0,2,2,3]); t = Transpose<perm=[2,0,3,1,4]>(a); p, q = Split(t, [1,1]);"
ZERO = "o = Cast<to=3>(0);"
SCALES = "s = Constant<value=float[4]{1,2,2,1}>();"


@cases(f"""
choose_layout
+ {X} | {A} b = Add(a, W[4]); c = Sigmoid(b); r = Mul(b, c); {Y} | Add Sigmoid Mul
+ {X}, {W} | {A} {B} y = Sub(b, a) | Sub Transpose
+ {X}, {W} | {A} {B} r = Concat<axis=-1>(a, b, a); {Y} | Concat
+ {X} | {A} r, q = Split<axis=3>(a, [1,3]); {Y}; z = {FIRST}(q) | Split
+ {X} | {A} r = Pad(a, [0,1,0,2,0,0,3,0], 1.5); {Y} | Pad
+ {X} | {A} r = Pad<mode="reflect">(a, [1,2], "", [-2]); {Y} | Pad
+ {X} | {A} r = Slice<starts=[0,1], ends=[1,9]>(a); {Y} | Slice @9
+ {X} | {A} r = Slice(a, [-1,1], [-9,9], [-1,1], [-1,2]); {Y} | Slice
+ {X} | {A} r = Tile(a, [1,2,1,3]); {Y} | Tile
+ float[B,4,1,3] x | {A} r = Expand(a, [2,1,1]); {Y} | Expand
+ float[B,4,2,3] x | {A} {SCALES} r = Resize<mode="linear">(a, "", s); {Y} | Resize
+ float[B,4,2,3] x | {A} r = Resize<axes=[2,1]>(a, "", "", [5,3]); {Y} | Shape Concat Resize
+ {X} | {A} r = Softmax(a); {Y} | Softmax
+ {X} | {A} r = Gather<axis=3>(a, [3,0]); {Y} | Gather
+ {X} | {A} r = CumSum(a, -1); {Y} | CumSum
+ {X} | {A} r, i = TopK(a, [2]); {Y}; z = {FIRST}(i) | TopK
+ {X} | {A} r = PRelu(a, W[4]); {Y} | PRelu
+ {X} | {A} r = ReduceSum(a, [2]); {Y} | ReduceSum
+ {X} | {A} y = ArgMax<axis=3, keepdims=0>(a) | ArgMax
+ {X} | {A} y = ReduceSum<keepdims=0>(a, [1,2]); z = MatMul(a, W[4,2]) | ReduceSum Transpose MatMul
+ {X} | {A} {ZERO} q = QuantizeLinear(a, 0.1, o); r = DequantizeLinear(q, 0.1, o); {Y}
  | QuantizeLinear DequantizeLinear
+ {X} | {A} s = Abs(W[4]); r = QuantizeLinear<axis=3>(a, s); {Y} | QuantizeLinear
+ float[B,4,2,3] x | {A} g = Reshape(a, [0,2,3,2,2]); m = ReduceSum(g, [4]); d = Sub(g, m);
  r = Reshape(d, [0,2,3,4]); {Y} | Reshape ReduceSum Sub Reshape
+ {X}, float[B,1,1,4] w | {A} r = Mul(a, w); {Y} | Reshape Mul
+ {X} | {A} r = Relu(a); z = MatMul(r, W[4,2]); {Y} | Relu Transpose MatMul
+ {X} | {A} r = Tanh(a); y = Transpose(r) | Tanh Transpose
- {X} | {A} y = Tanh(a)
- {X} | {A} y = ReduceSum<keepdims=0>(a, [0])
- {X} | {A} r = Softmax<axis=3>(a); {Y} | @11
- {X} | {A} r = Reshape(a, [0,0,12,1]); {Y}
+ {X}, int64[1] p | q = Abs(p); n = Concat<axis=0>(q, [1,2,1]); {A} r = Tile(a, n); {Y} | Abs Concat Gather Tile
+ {X} | {A} y = Gather<axis=3>(a, 1) | Gather
+ {X} | a = Transpose<perm=[0,1,3,2]>(x); r = Softmax<axis=2>(a); y = Transpose<perm=[0,1,3,2]>(r) | Softmax @11
+ float[T,B,4] x | a = {SWAP}(x); n = LayerNormalization(a, W[4]); r = MatMul(n, W[4,4]); y = {SWAP}(r)
  | LayerNormalization MatMul
- float[3,B,4] x | a = {SWAP}(x); r = LayerNormalization(a, W[3,4]); y = {SWAP}(r)
- float[3,2,4] x | a = {SWAP}(x); r = MatMul(a, W[2,4,4]); y = {SWAP}(r)
- float[2,1,3] x, float[2,5,1] w | a = Transpose(x); b = Transpose(w); y = Add(a, b)
- float[B,3,2,4] x | a = {FIRST}(x); s = Constant<value=float[4]{{1,1,2,2}}>(); r = Resize(a, "", s); y = {LAST}(r)
- {X}, {W} | {A} {B} {ZERO} s = Add(a, b); q = QuantizeLinear(s, 0.1, o); d = DequantizeLinear(q, 0.1, o);
  y = MatMul(d, W[4,2])
transpose_before_unsqueezing
+ float[B,T,4] x | u = Unsqueeze(x, [1]); t = {FIRST}(u); k = Conv(t, W[4,4,1,1]); s = Squeeze(k, [2]);
  e = Tanh(s); l = Transpose<perm=[0,2,1]>(e); a = Add(x, l); y = Transpose<perm=[0,2,1]>(a)
  | Transpose Unsqueeze Conv Squeeze Tanh Add
- float[B,T,4] x | u = Unsqueeze(x, [1]); y = {FIRST}(u)
split_without_stacking
+ float[B,S,12] x | {STACK} y = Squeeze(p, [0]); z = Squeeze(q, [0]) | Reshape Transpose Split
- float[B,S,12] x | {STACK} y = Squeeze(p, [0]); z = Neg(q)
""")
def test_rule(case):
    check(case)


def test_a_long_residual_stream_keeps_one_transpose_at_each_end():
    def block(i):
        return f"""t{i} = {FIRST}(s{i}); k{i} = Conv(t{i}, W[4,4,1,1]); u{i} = {LAST}(k{i});
            a{i} = Add(s{i}, u{i}); s{i + 1} = Tanh(a{i});"""

    network = model("float[B,5,3,4] s0", " ".join(map(block, range(20))), "s20")
    assert operators(optimize(network))["Transpose"] == 2


@pytest.mark.parametrize("seed", range(10))
def test_no_choice_is_cheaper_than_the_cut(seed):
    rng, things = random.Random(seed), range(6)
    tolls = [
        Toll(rng.randint(1, 9), rng.sample([CHANGED, *things], 2), rng.sample([KEPT, *things], 2))
        for _ in range(12)
    ]

    def price(chosen):
        return sum(toll.price for toll in tolls if toll.is_due({CHANGED, *chosen}))

    choices = (chosen for count in range(7) for chosen in itertools.combinations(things, count))
    assert price(cheapest_change(tolls)) == min(map(price, choices))
