from rule_tables import cases, check


@cases("""
drop_reduction_of_unit_axes
+ float[N,1] x | a = ReduceMean(x, [1]); y = Neg(a) | Neg
+ float[N,1] x | y = ReduceSum<keepdims=0>(x, [1]) | Reshape
- float[N,1] x | y = ReduceSum(x)
- float[N,1] x | y = ReduceL2(x, [1])
fill_index_of_unit_axis
+ float[N,1] x | y = ArgMax<axis=1>(x) | Shape ConstantOfShape
- float[N,1] x | y = ArgMax<axis=0>(x)
choose_keepdims
+ float[N,3,4] x | a = ReduceSum<keepdims=0>(x, [1]); y = Unsqueeze(a, [1]) | ReduceSum
+ float[N,3,4] x | a = ReduceL2<axes=[1,2]>(x); y = Squeeze<axes=[1,2]>(a) | ReduceL2 @11
+ float[N,3] x | a = ArgMin<axis=1, select_last_index=1>(x); y = Squeeze(a, [1]) | ArgMin
- float[N,3,4] x | a = ReduceSum<keepdims=0>(x, [1]); y = Unsqueeze(a, [2])
- float[N,3,4] x | z = ReduceSum<keepdims=0>(x, [1]); y = Unsqueeze(z, [1])
merge_reductions
+ float[N,3,4] x | a = ReduceL2(x, [2]); y = ReduceL2(a, [0]) | ReduceL2
+ float[N,3,4] x | a = ReduceL1(x, [2]); y = ReduceSum(a, [1]) | ReduceL1
+ float[N,3,4] x | a = ReduceLogSumExp(x, [2]); y = ReduceLogSumExp(a, [1]) | ReduceLogSumExp
- float[N,3,4] x | a = ReduceSumSquare(x, [2]); y = ReduceSumSquare(a, [1])
- float[N,3,4] x | a = ReduceLogSum(x, [2]); y = ReduceLogSum(a, [1])
+ float[N,3,4] x | a = ReduceSum<keepdims=0>(x, [1]); y = ReduceSum<keepdims=0>(a, [1]) | ReduceSum
+ float[N,3,4] x | a = ReduceMean(x, [2]); y = ReduceMean(a, [0]) | ReduceMean
+ int32[N,3,4] x | a = ReduceMax(x, [2]); y = ReduceMax(a, [1]) | ReduceMax
- float[N,3,4] x | a = ReduceMax(x, [2]); y = ReduceMax(a, [1])
- float[N,3,4] x | a = ReduceProd(x, [2]); y = ReduceProd(a, [1])
- float16[N,3,4] x | a = ReduceSum(x, [2]); y = ReduceSum(a, [1])
- int32[N,3,4] x | a = ReduceMean(x, [2]); y = ReduceMean(a, [1])
- float[N,3,4] x | a = ReduceMean(x, [2]); y = ReduceSum(a, [1])
- float[N,3,4] x | a = ReduceSum(x, [2]); y = ReduceSum<keepdims=0>(a, [1])
+ bool[N,3,4] b | x = Cast<to=7>(b); a = ReduceSum(x, [2]); y = ReduceSum(a, [1]) | Cast ReduceSum
- int32[N,3,4] x | a = ReduceSum(x, [2]); y = ReduceSum(a, [1])
- int32[N,3,4] x | a = ReduceProd(x, [2]); y = ReduceProd(a, [1])
- float[N,3,4] x | a = ReduceMean(x, [2]); m = ReduceMean(a, [1]); y = Round(m)
""")
def test_rule(case):
    check(case)
