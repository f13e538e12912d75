from rule_tables import cases, check

X = "float[B,2,6] x"
BYTES = "uint8[B,2,6] q | x = Cast<to=1>(q);"
PAD = "p = Pad(x, [0,0,1,0,0,2]);"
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
fold_pad_into_pool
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
