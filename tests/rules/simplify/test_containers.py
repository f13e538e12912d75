from rule_tables import cases, check


@cases("""
insert_at_construction
+ float[N] x, float[M] w | e = SequenceEmpty(); a = SequenceInsert(e, x); y = SequenceInsert(a, w, -1)
  | SequenceConstruct
- float[N] x, int64 p | a = SequenceConstruct(x, x); y = SequenceInsert(a, x, p)
erase_at_construction
+ float[N] x, float[M] w | a = SequenceConstruct(x, w); y = SequenceErase(a) | SequenceConstruct
- float[N] x | a = SequenceConstruct(x); y = SequenceErase(a)
read_constructed_sequence
+ float[N] x, float[M] w | a = SequenceConstruct(x, w); b = SequenceAt(a, -1); y = Neg(b) | Neg
- float[N] x, float[M] w, int64 p | a = SequenceConstruct(x, w, x); y = SequenceAt(a, p)
concat_constructed_sequence
+ float[N] x, float[M] w | a = SequenceConstruct(x, w); y = ConcatFromSequence<axis=0>(a) | Concat
+ float[N] x, float[N] w | a = SequenceConstruct(x, w); y = ConcatFromSequence<axis=-1, new_axis=1>(a)
  | Unsqueeze Unsqueeze Concat
- float[N] x | a = SequenceConstruct(x, x, x, x, x, x, x, x, x); y = ConcatFromSequence<axis=0, new_axis=1>(a)
gather_instead_of_unbinding
+ float[N,M] x, int64 p | a = SplitToSequence<axis=1, keepdims=0>(x); y = SequenceAt(a, p) | Gather
- float[N,M] x, int64 p | a = SplitToSequence<axis=1>(x); y = SequenceAt(a, p)
split_instead_of_sequence
+ float[N,5] x | a = SplitToSequence<axis=1>(x, 3); y = SequenceAt(a, 0); z = SequenceAt(a, 1) | Split
+ float[N,5] x | a = SplitToSequence<axis=1>(x, 3); y = SequenceAt(a, 1); z = SequenceLength(a) | Slice
- float[N,5] x | z = SplitToSequence<axis=1>(x, 3); y = SequenceAt(z, 0)
- float[N] x | a = SplitToSequence(x, 3); y = SequenceAt(a, 0)
cancel_split_and_concat
+ float[N,2] x | a = SplitToSequence(x, 2); b = ConcatFromSequence<axis=0>(a); y = Neg(b) | Neg
+ float[N,2] x | a = SplitToSequence<keepdims=0>(x); b = ConcatFromSequence<axis=0, new_axis=1>(a);
  y = Neg(b) | Neg
- float[N,2] x | a = SplitToSequence(x); y = ConcatFromSequence<axis=1>(a)
- float[N,2] x | a = SplitToSequence<keepdims=0>(x); y = ConcatFromSequence<axis=0>(a)
- float[N,2] x | a = SplitToSequence(x); y = ConcatFromSequence<axis=-2, new_axis=1>(a)
unwrap_optional
+ float[N] x | a = Optional(x); b = OptionalGetElement(a); y = Neg(b) | Neg
drop_unwrapping_of_tensor
+ float[N] x | b = OptionalGetElement(x); y = Neg(b) | Neg
- optional(float[2]) x | y = OptionalGetElement(x)
""")
def test_rule(case):
    check(case)
