from rule_tables import cases, check


@cases("""
drop_identity
+ float[N] x | a = Identity(x); y = Neg(a) | Neg
- float[N] x | y = Identity(x)
drop_idle_cast
+ float[N] x | a = Cast<to=1>(x); y = Neg(a) | Neg
- float[N] x | y = Cast<to=11>(x)
spell_out_cast_like
+ float[N] x, double[N] w | y = CastLike(x, w) | Cast
drop_idle_layout
+ float[N,2] x | a = Expand(x, [1,2]); y = Neg(a) | Neg
- float[N,1] x | y = Expand(x, [1,2])
drop_whole_slice
+ float[4] x | a = Slice(x, [0], [9]); y = Neg(a) | Neg
- float[N] x | y = Slice(x, [0], [4])
- float[4] x | y = Slice(x, [-1], [-9], [0], [-1])
drop_empty_pad
+ float[N] x | a = Pad(x, [0,0]); y = Neg(a) | Neg
- float[N] x | y = Pad(x, [1,-1])
drop_empty_parts
+ float[N] x, float[0] e | a = Concat<axis=0>(e, x); y = Neg(a) | Neg
- float[N] x, float[M] e | y = Concat<axis=0>(e, x)
drop_split_into_one
+ float[4] x | a = Split(x, [4]); y = Neg(a) | Neg
- float[4] x | y, z = Split(x, [1,3])
drop_dropout
+ float[N] x | a = Dropout(x, 0.5); y = Neg(a) | Neg
- float[0] x, bool t | y = Dropout(x, 0.5, t)
drop_zero_states
+ float[3,4,2] x | s = Shape<start=1>(x); t = Concat<axis=0>([1], s); h = ConstantOfShape(t);
  y = LSTM<hidden_size=2>(x, W[1,8,2], W[1,8,2], "", "", h, h) | LSTM
+ float[3,1,2] x | h = Expand(0.0, [1,1,2]); y, z = GRU<hidden_size=2>(x, W[1,6,2], W[1,6,2], "", "", h) | GRU
- float[3,1,2] x | y = RNN<hidden_size=2>(x, W[1,2,2], W[1,2,2], "", "", W[1,1,2])
- float[3,1,2] x, float[1,1,2] h | y = RNN<hidden_size=2>(x, W[1,2,2], W[1,2,2], "", "", h)
drop_unused_results
+ float[N,2,4] x | a, m, s = LayerNormalization(x, W[4]); y = Sin(a) | LayerNormalization Sin
+ int8[1,2,4] x | y, i = MaxPool<kernel_shape=[2]>(x) | MaxPool
- float[1,2,4] x | y, z = MaxPool<kernel_shape=[2]>(x)
- float[1,2,4] x | y, i = MaxPool<kernel_shape=[2]>(x)
""")
def test_rule(case):
    check(case)
