from rule_tables import cases, check

from rewriter import Target

X = "float[B,16,T] x"
IMAGE = "float[B,16,4,5] x"
CONV = "Conv<pads=[1,1]>"
AHEAD = "c = Conv(x, W[16,16,1,1]); r = Relu(c);"
PADDED = "y = Conv<pads=[1,1,1,1], group=16>(a, W[16,1,3,3])"


@cases(f"""
fold_taps_of_thin_conv
+ {X} | y = {CONV}(x, W[1,16,3]) | Conv Pad Slice Slice Slice Sum
+ {X} | y = Conv<pads=[2,0], dilations=[2]>(x, W[2,16,2], W[2]) | Conv Pad Slice Slice Sum Add
+ float[B,16,H,V] x | y = Conv<pads=[1,0,0,2], strides=[1,2]>(x, W[3,16,2,3], W[3])
- {X} | y = Conv<pads=[2,2]>(x, W[1,16,3])
- {X} | y = Conv<strides=[2]>(x, W[1,16,3])
- {X} | y = Conv<group=2>(x, W[2,8,3])
- {X} | y = {CONV}(x, W[5,16,3])
- {X} | w = Div(W[1,16,3], 0.0); y = {CONV}(x, w)
- float[B,16,9] x | y = {CONV}(x, W[1,16,3])
conv_instead_of_transposed
+ {X} | y = ConvTranspose<strides=[4], pads=[2,2]>(x, W[16,4,8], W[4])
+ {X} | y = ConvTranspose<strides=[2]>(x, W[16,8,2])
+ float[B,16,5] x | y = ConvTranspose<strides=[2], pads=[0,2], output_padding=[1]>(x, W[16,8,6])
- {X} | y = ConvTranspose<strides=[2]>(x, W[16,8,4])
- {X} | y = ConvTranspose<strides=[2], pads=[1,1]>(x, W[16,8,3])
- {X} | y = ConvTranspose<strides=[2], output_padding=[1]>(x, W[16,8,2])
- {X} | y = ConvTranspose<strides=[2], dilations=[2]>(x, W[16,8,2])
- {X} | y = ConvTranspose<strides=[2], group=2>(x, W[16,8,2])
- {IMAGE} | y = ConvTranspose<strides=[2,2]>(x, W[16,8,2,2])
conv_in_two_dimensions
+ {X} | y = Conv<pads=[2,1], strides=[2], dilations=[2]>(x, W[16,16,2], W[16]) | Unsqueeze Conv Squeeze
+ {X} | y = Conv<pads=[1,1], group=16>(x, W[16,1,3])
- {X} | y = Conv(x, W[16,16,1])
- {X} | y = {CONV}(x, W[64,16,3])
- {X} | y = Conv<pads=[1,1], group=2>(x, W[16,8,3])
- {X} | y = Conv<auto_pad="SAME_UPPER">(x, W[16,16,3])
- {X}, float[16,16,3] w | y = {CONV}(x, w)
- int8[B,16,T] q | x = DequantizeLinear(q, 0.5); y = {CONV}(x, W[16,16,3])
stay_in_two_dimensions
+ {X} | a = {CONV}(x, W[16,16,3]); r = Relu(a); b = {CONV}(r, W[16,16,3]); s = Add(a, b); m = Max(s, W[16,1]);
  y = {CONV}(m, W[16,16,3]) | Unsqueeze Conv Relu Conv Add Max Conv Squeeze
- {X} | a = {CONV}(x, W[16,16,3]); y = Add(a, x)
- float[B,16,1,T] x | s = Squeeze(x, [2]); y = Relu(s)
shift_by_batch_normalization
+ {IMAGE} | {AHEAD} a = Add(r, 0.5); {PADDED} | Conv Relu BatchNormalization Conv
+ {IMAGE} | {AHEAD} a = Sub(r, W[16,1,1]); {PADDED} | Conv Relu BatchNormalization Conv
- {IMAGE} | {AHEAD} a = Add(r, W[5]); {PADDED}
- {IMAGE} | {AHEAD} y = Add(r, 0.5)
- {IMAGE} | a = Add(x, 0.5); {PADDED}
""")
def test_rule(case):
    check(case, target=Target("blocked", prefers=["conv_spellings"]))
