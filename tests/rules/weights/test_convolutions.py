from rule_tables import cases, check

X = "float[B,2,6] x"
BYTES = "uint8[B,2,6] q | x = Cast<to=1>(q);"
PAD = "p = Pad(x, [0,0,1,0,0,2]);"
FIRST = "t = Transpose<perm=[0,2,1]>(p);"
SWAP = "Transpose<perm=[1,0,2,3]>"
TO_BATCH = f"t = {SWAP}(x); s = SpaceToDepth<blocksize=2>(t); b = {SWAP}(s);"
TO_SPACE = f"u = {SWAP}(c); d = DepthToSpace<blocksize=2>(u); y = {SWAP}(d)"
ODD = "length = Shape<start=2>(x); n = Mod(length, [2]); more = Add(n, [1]);"
EVENED = "pads = Concat<axis=0>([0,0,1,0,0], more); p = Pad(x, pads);"
END = """none = Equal(n, [0]); some = Not(none); s = Cast<to=7>(some); minus = Neg(s); a = Mul(n, minus);
    f = Cast<to=7>(none); b = Mul([{}], f); end = Add(a, b); ends = Concat<axis=0>(end);"""
WINDOW = "kernel_shape=[3]"


@cases(f"""
fold_pad_into_conv
+ float[B,2,T] x | {PAD} y = Conv<pads=[1,0], strides=[2]>(p, W[3,2,3], W[3]) | Conv
+ {X} | p = Pad(x, [2,1], 0.0, [-1]); y = Conv<auto_pad="VALID">(p, W[3,2,3]) | Conv
+ {X} | p = Pad<pads=[0,0,1,0,0,2]>(x); y = Conv(p, W[3,2,3]) | Conv @10
- {X} | {PAD} y = Conv<auto_pad="SAME_UPPER">(p, W[3,2,3])
- {X} | p = Pad(x, [0,0,1,0,0,2], 0.5); y = Conv(p, W[3,2,3])
- {X} | p = Pad<mode="edge">(x, [0,0,1,0,0,2]); y = Conv(p, W[3,2,3])
- {X} | p = Pad(x, [0,0,-1,0,0,2]); y = Conv(p, W[3,2,3])
- {X} | p = Pad(x, [0,1,1,0,0,2]); y = Conv(p, W[3,3,3])
+ float[B,2,T] x | {PAD} u = Unsqueeze(p, [2]); y = Conv(u, W[3,2,1,3]) | Unsqueeze Conv
+ float[B,T,2] x | p = Pad(x, [0,1,0,0,2,0]); {FIRST} y = Conv(t, W[3,2,3]) | Transpose Conv
+ float[B,T,2] x | p = Pad(x, [0,1,0,0,2,0]); {FIRST} u = Unsqueeze(t, [3]); y = Conv(u, W[3,2,3,1])
- {X} | {PAD} {FIRST} y = Conv(t, W[3,9,1])
- {X} | {PAD} r = Reshape(p, [0,2,3,3]); y = Conv(r, W[3,2,2,2])
- float[B,T,2] x | p = Pad(x, [0,1,0,0,2,0]); {FIRST} y = Conv(t, W[3,2,3]); z = Sin(t)
- {X}, float fill | p = Pad(x, [0,0,1,0,0,2], fill); y = Conv(p, W[3,2,3])
fold_crop_into_conv
+ {X} | c = Conv<pads=[2,2]>(x, W[3,2,3]); y = Slice(c, [0], [-2], [2]) | Conv
+ {X} | c = Conv<pads=[2,2], strides=[2]>(x, W[3,2,3]); y = Slice(c, [1], [-1], [2]) | Conv
+ {X} | c = ConvTranspose<strides=[2]>(x, W[2,3,3], W[3]); y = Slice(c, [0], [-1], [2]) | ConvTranspose
- {X} | c = Conv<pads=[1,1]>(x, W[3,2,3]); y = Slice(c, [0], [-2], [2])
- {X} | c = Conv<pads=[2,2]>(x, W[3,2,3]); y = Slice(c, [0], [-1], [1])
- {X} | c = Conv<pads=[2,2]>(x, W[3,2,3]); y = Slice(c, [0], [-1], [2], [2])
- {X} | c = Conv<auto_pad="SAME_UPPER">(x, W[3,2,3]); y = Slice(c, [0], [-1], [2])
- {X} | c = ConvTranspose<output_shape=[8]>(x, W[2,3,3]); y = Slice(c, [0], [-1], [2])
- {X} | z = Conv<pads=[2,2]>(x, W[3,2,3]); y = Slice(z, [0], [-2], [2])
- float[B,2,T] x | c = ConvTranspose(x, W[2,3,3]); y = Slice(c, [2], [-2], [2])
+ float[1,2,T] i | x = Concat<axis=2>(i, W[1,2,1]); {ODD} {EVENED} c = Conv(p, W[3,2,3]);
  e = Shape<start=2>(x); y = Slice(c, [0], e, [2])
settle_crop_amounts
+ float[B,2,T] x | {ODD} {EVENED} {END.format(2147483647)} y = Slice(p, [0], ends, [2])
- float[B,2,T] x | {ODD} {EVENED} {END.format(3)} y = Slice(p, [0], ends, [2])
- float[B,2,T] x, float[B,2,U] p | {ODD} {END.format(2147483647)} y = Slice(p, [0], ends, [2])
dilate_conv
+ float[B,2,8,6] x | {TO_BATCH} c = Conv(b, W[3,2,3,2], W[3]); {TO_SPACE} | Conv
+ float[B,2,8,6] x | {TO_BATCH} c = Conv<pads=[1,0,0,2], dilations=[2,1]>(b, W[3,2,2,2]); {TO_SPACE} | Conv
+ float[B,12,2] x | r = Reshape(x, [-1,4,3,2]); t = Transpose<perm=[2,0,3,1]>(r); b = Reshape(t, [-1,2,4]);
  c = Conv(b, W[5,2,3]); s = Reshape(c, [3,-1,5,2]); u = Transpose<perm=[1,3,0,2]>(s); y = Reshape(u, [-1,6,5])
  | Transpose Conv Transpose
- float[B,2,8,6] x | {TO_BATCH} c = Conv<strides=[2,2]>(b, W[3,2,2,2]); {TO_SPACE}
- float[B,2,8,6] x | {TO_BATCH} c = Conv<auto_pad="SAME_UPPER">(b, W[3,2,2,2]); {TO_SPACE}
- float[B,2,8,6] x | {TO_BATCH} y = Conv(b, W[3,2,2,2])
- float[B,2,8,6] x | {TO_BATCH} c = Conv(b, W[3,2,2,2]); {TO_SPACE}; z = Sin(c)
+ float[1,2,8,6] x | {TO_BATCH} c = Conv(b, W[3,2,2,2]); {TO_SPACE.replace("size=2", 'size=2, mode="CRD"')}
- float[B,2,8,6] x | r = Reshape(x, [-1,2,2,4,6]); t = Transpose<perm=[2,0,1,3,4]>(r); b = Reshape(t, [-1,2,4,6]);
  c = Conv(b, W[3,2,2,2]); y = Transpose(c)
fold_pad_into_pool
+ float[B,6,2] x | p = Pad(x, [0,1,0,0,2,0]); {FIRST} y = AveragePool<{WINDOW}>(t) | Transpose AveragePool
+ {X} | {PAD} y = AveragePool<{WINDOW}>(p) | AveragePool
+ {BYTES} p = Pad(x, [0,0,1,0,0,2], -inf); y = MaxPool<{WINDOW}, pads=[1,0]>(p) | Cast MaxPool
- {X} | p = Pad(x, [0,0,1,0,0,2], -inf); y = MaxPool<{WINDOW}>(p)
+ {BYTES} {PAD} y = MaxPool<{WINDOW}>(p) | Cast MaxPool
- {X} | r = Relu(x); p = Pad(r, [0,0,1,0,0,2]); y = MaxPool<{WINDOW}>(p)
- {BYTES} p = Pad(x, [0,0,1,0,0,2], 0.5); y = MaxPool<{WINDOW}>(p)
- {BYTES} p = Pad(x, [0,0,1,0,0,2], -inf); y, z = MaxPool<{WINDOW}>(p)
- {BYTES} p = Pad(x, [0,0,1,0,0,2], -inf); y = MaxPool<{WINDOW}, dilations=[2]>(p)
- {X} | p = Pad(x, [0,0,1,0,0,2], 0.5); y = AveragePool<{WINDOW}>(p)
- {X} | {PAD} y = AveragePool<{WINDOW}, pads=[1,0]>(p)
- {X} | {PAD} y = AveragePool<{WINDOW}, strides=[2], ceil_mode=1>(p)
- {X} | {PAD} y = AveragePool<kernel_shape=[2]>(p)
- float[B,2,T] x | {PAD} y = AveragePool<{WINDOW}>(p)
""")
def test_rule(case):
    check(case)
