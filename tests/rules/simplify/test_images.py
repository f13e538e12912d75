from rule_tables import cases, check

from rewriter import Target

X, FIXED = "float[B,2,H,W] x", "float[B,2,4,6] x"
DIMS = "n = Shape<end=2>(x); d = Shape<start=2>(x);"
RESIZE = 's = Concat<axis=0>(n, t); y = Resize<mode="linear">(x, "", "", s)'
ROWS = "a = Unsqueeze(x, [3]); b = Expand(a, [1,1,1,2,1]);"
COLUMNS = "c = Reshape(b, [0,2,8,6,1]); d = Tile(c, [1,1,1,1,3]); y = Reshape(d, [0,2,8,18])"


def scaled(scales, how=""):
    return f's = Constant<value=float[4]{{{scales}}}>(); r = Resize{how}(x, "", s); y = Neg(r)'


def shuffled(before, perm, after):
    return f"a = Reshape(x, [0,{before}]); b = Transpose<perm=[0,{perm}]>(a); y = Reshape(b, [0,{after}])"


@cases(f"""
drop_idle_resize
+ {X} | {scaled("1,1,1,1", '<mode="cubic">')} | Neg
+ float[1,2,4,6] x | r = Resize(x, "", "", [1,2,4,6]); y = Neg(r) | Neg
- {FIXED} | {scaled("1,1,1.1,1")}
- {FIXED} | {scaled("1,1,2,1")}
scale_instead_of_sizing
+ {X} | {DIMS} t = Mul(d, [2,3]); {RESIZE} | Resize
+ {X} | {DIMS} f = Cast<to=1>(d); m = Mul(f, 2.0); w = Floor(m); t = Cast<to=7>(w); {RESIZE} | Resize
+ {FIXED} | {DIMS} t = Div(d, 2); {RESIZE} | Resize
- {X} | {DIMS} t = Div(d, 2); {RESIZE}
- {X} | {DIMS} t = Add(d, 1); {RESIZE}
- {X} | {DIMS} f = Cast<to=1>(d); m = Mul(f, 1.5); t = Cast<to=7>(m); {RESIZE}
- {X} | {DIMS} f = Cast<to=10>(d); t = Cast<to=7>(f); {RESIZE}
resize_instead_of_repeating
+ {FIXED} | {ROWS} {COLUMNS} | Resize
+ {FIXED} | {ROWS} y = Reshape(b, [0,2,8,6]) | Resize
- {FIXED} | {ROWS.replace("[3]", "[2]").replace("1,2,1]", "2,1,1]")} y = Reshape(b, [0,2,8,6])
- {FIXED} | {ROWS} y = Reshape(b, [0,4,4,6])
- {FIXED} | {ROWS} y = Reshape(b, [0,2,8,6]); z = Neg(b)
- int32[B,2,4,6] x | {ROWS} y = Reshape(b, [0,2,8,6])
fuse_block_shuffle
+ {FIXED} | {shuffled("2,2,2,3,2", "3,5,1,2,4", "8,2,3")} | SpaceToDepth
+ float[B,8,2,3] x | {shuffled("2,2,2,2,3", "3,4,1,5,2", "2,4,6")} | DepthToSpace
+ float[B,8,2,3] x | {shuffled("2,2,2,2,3", "1,4,2,5,3", "2,4,6")} | DepthToSpace
- {FIXED} | {shuffled("2,2,2,3,2", "1,3,5,2,4", "8,2,3")}
- float[B,8,2,3] x | {shuffled("2,2,2,2,3", "1,4,3,5,2", "2,4,6")}
- int64[B,8,2,3] x | {shuffled("2,2,2,2,3", "1,4,2,5,3", "2,4,6")}
""")
def test_rule(case):
    check(case)


@cases(f"""
resize_instead_of_repeating
- {FIXED} | {ROWS} {COLUMNS}
""")
def test_rule_where_the_target_lacks_resize(case):
    check(case, target=Target("plain", without=["Resize"]))
