from rule_tables import cases, check

from rewriter import Target

X = "float[B,3,3] x"
PARTS = "p = Relu(x); n = Neg(x); r = Relu(n);"
SMALL = "s = Tanh(W[3]);"


@cases(f"""
fuse_leaky_relu
+ {X} | {PARTS} m = Mul(r, 0.2); y = Sub(p, m) | LeakyRelu
+ {X} | {PARTS} m = Mul(-0.2, r); y = Add(m, p) | LeakyRelu
+ {X} | p = Max(x, 0.0); r = Min(0.0, x); m = Mul(r, 3.0); y = Add(p, m) | LeakyRelu
+ {X} | g = GreaterOrEqual(x, 0.0); m = Mul(x, 0.01); y = Where(g, x, m) | LeakyRelu
+ {X} | g = Less(x, 0.0); m = Mul(x, 0.01); y = Where(g, m, x) | LeakyRelu
+ {X} | m = Mul(x, 0.2); y = Max(m, x) | LeakyRelu
- {X} | m = Mul(x, 2.0); y = Max(m, x)
- {X} | g = Less(x, 0.0); m = Mul(x, 0.01); y = Where(g, x, m)
- {X} | {PARTS} m = Mul(r, 0.2); y = Sub(m, p)
- {X} | {PARTS} m = Mul(r, 0.2); a = Sub(p, m); y = Reciprocal(a)
- {X} | {PARTS} m = Mul(r, inf); y = Sub(p, m)
rectify_by_maximum
+ {X} | {SMALL} {PARTS} m = Mul(r, s); y = Add(p, m) | Mul Max
+ {X} | {SMALL} g = Greater(x, 0.0); m = Mul(s, x); y = Where(g, x, m) | Mul Max
- {X} | {SMALL} t = Add(s, 2.0); {PARTS} m = Mul(r, t); y = Sub(p, m)
- {X} | {SMALL} t = Relu(s); {PARTS} m = Mul(r, t); y = Sub(p, m)
- float[B,1] x | {SMALL} {PARTS} m = Mul(r, s); y = Add(p, m)
""")
def test_rule(case):
    check(case)


@cases(f"""
fuse_prelu
+ {X} | {PARTS} m = Mul(r, W[3]); y = Add(p, m) | PRelu
+ {X} | {PARTS} m = Mul(r, W[3,1]); y = Sub(p, m) | PRelu
- {X}, float[3] s | {PARTS} m = Mul(r, s); y = Add(p, m)
""")
def test_rule_on_request(case):
    check(case, target=Target("rectifiers", prefers=["fuse_prelu"]))
