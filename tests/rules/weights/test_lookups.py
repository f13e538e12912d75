import numpy as np
from rule_tables import cases, check

HOT = "u = Unsqueeze(x, [1]); e = Equal(u, [0,1,2]); h = Cast<to=1>(e);"


@cases(f"""
look_up_instead_of_one_hot
+ int64[N] x | {HOT} y = MatMul(h, W[3,4]) | Clip Add Gather
+ int64[N] i | x = Clip(i, 0, 2); {HOT} y = MatMul(h, W[3,4]) | Clip Gather
- int64[N] x | {HOT.replace("[0,1,2]", "[0,2,1]")} y = MatMul(h, W[3,4])
- int64[N] x | {HOT} w = Div(W[3,4], 0.0); y = MatMul(h, w)
- int64[N] x | {HOT} y = MatMul(h, W[3,4]); z = Neg(h)
- int64[N] x | {HOT} m = MatMul(h, W[3,4]); y = Reciprocal(m)
- int64[N] x | {HOT.replace("Unsqueeze(x, [1])", "Unsqueeze<axes=[1]>(x)")} y = MatMul(h, W[3,4]) | @11
""")
def test_rule(case):
    check(case, feeds={"i" if " i " in case[1] else "x": np.array([-9, -1, 0, 2, 3, 2**62])})
