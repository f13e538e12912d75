from rule_tables import cases, check

IDS = "bool[B,3] c"
ROWS = "i = Cast<to=7>(c); e = Gather(W[2,4], i);"


@cases(f"""
compute_on_table
+ {IDS} | {ROWS} a = Add(e, W[1,1,4]); s = Sigmoid(a); y = Mul(a, s) | Cast Gather
+ {IDS} | {ROWS} t = Tanh(e); y = Add(t, W[3,4]) | Cast Gather Add
+ {IDS} | i = Cast<to=7>(c); e = Gather(W[2], i); y = Add(e, W[1,1]) | Cast Gather
- {IDS} | {ROWS} y = Tanh(e); z = Softmax(e)
- {IDS} | {ROWS} y = Add(e, W[1,1,1,4])
- {IDS} | {ROWS} t = Mul(e, 3.0); y = Floor(t)
- {IDS} | i = Cast<to=7>(c); e = Gather(W[2,70000], i); y = Tanh(e)
- {IDS} | i = Cast<to=7>(c); w = Neg(W[3,4]); e = Gather(w, i); y = Tanh(e); f = Cast<to=1>(c); z = MatMul(f, w)
""")
def test_rule(case):
    check(case)
