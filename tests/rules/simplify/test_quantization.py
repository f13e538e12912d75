from rule_tables import cases, check


@cases("""
cancel_requantization
+ uint8[N] x | p = Cast<to=2>(3); a = DequantizeLinear(x, 0.1, p); b = QuantizeLinear(a, 0.1, p);
  y = DequantizeLinear(b, 0.1, p) | DequantizeLinear
- uint8[N] x | p = Cast<to=2>(3); a = DequantizeLinear(x, 0.1, p); y = QuantizeLinear(a, 0.2, p)
- uint8[N] x | p = Cast<to=2>(3); a = DequantizeLinear(x, 3e38, p); y = QuantizeLinear(a, 3e38, p)
- float[N] x | p = Cast<to=2>(3); a = QuantizeLinear(x, 0.1, p); y = DequantizeLinear(a, 0.1, p)
+ uint8[0,0] x | s = Abs(W[0]); p = Cast<to=2>(s); a = DequantizeLinear(x, s, p); y = QuantizeLinear(a, s, p)
drop_clip_ahead_of_quantization
+ float[N] x | p = Cast<to=3>(-128); a = Relu(x); y = QuantizeLinear(a, 0.1, p) | QuantizeLinear
+ float[N] x | p = Cast<to=2>(0); a = Clip(x, 0.0, 6.0); y = QuantizeLinear(a, 0.02, p) | QuantizeLinear
- float[N] x | p = Cast<to=2>(0); a = Clip(x, 0.0, 6.0); y = QuantizeLinear(a, 0.03, p)
- float[N] x | p = Cast<to=2>(1); a = Relu(x); y = QuantizeLinear(a, 0.1, p)
- float[N] x | p = Cast<to=2>(0); a = Relu(x); y = QuantizeLinear(a, -0.1, p)
""")
def test_rule(case):
    check(case)
