import pytest
from tracker.probing import facts_of, parse, track

from rewriter import InvalidModelError
from rewriter.tracker import Tracker

CONSTANTS = "int64[1] zero = {0}, int64[1] one = {1}, int64[1] last = {-1}, bool yes = {1}"


def branching(first, second, condition="c", result="y"):
    branches = f"then_branch = t () => (t) {{ t = {first} }}, else_branch = e () => (e) {{ e = {second} }}"
    return f"{result} = If<{branches}>({condition})\n"


def model(body, inputs="float[a, b] x, float[d] z, bool c, int64 n", opset=21):
    return parse(inputs, body, opset, CONSTANTS)


def taken(tracker):
    return [branch.proto.name for branch in tracker.taken_branches.values()]


def test_branches_are_joined_dim_by_dim():
    rows, columns = facts_of(model(branching("Identity(x)", "Concat<axis = 1>(x, x)"))).shape
    assert (str(rows), columns.is_inner) == ("a", True)


def test_what_a_branch_learns_stays_inside():
    tracker = track(model(branching("MatMul(x, x)", "Identity(x)")))
    assert str(tracker.model.graph.names["x"].facts) == "float[a, b]"
    assert str(tracker.model.graph.names["y"].facts) == "float[a, b]"


def test_what_a_taken_branch_learns_holds_outside():
    tracker = track(model(branching("Squeeze(x, zero)", "Identity(x)", "yes")))
    assert (taken(tracker), str(tracker.model.graph.names["x"].facts)) == (["t"], "float[1, b]")


def test_a_branch_is_taken_if_the_other_makes_the_model_fail():
    squeezed = branching("Squeeze(x, last)", "Identity(x)", result="w")
    assert taken(track(model(squeezed + "y = Transpose<perm = [1, 0]>(w)"))) == ["e"]
    assert taken(track(model(squeezed + "y = Relu(w)"))) == []


def test_a_faulty_node_is_an_error_only_where_it_has_to_run():
    faulty = "Slice(x, zero, one, zero, zero)"
    tracker = track(model(branching(faulty, "Identity(x)")))
    assert [node.op for node in tracker.model.graph.walk() if node.is_faulty] == ["Slice"]
    with pytest.raises(InvalidModelError, match="Slice node 't' cannot run: a step is 0"):
        track(model(branching(faulty, "Identity(x)", "yes")))


def looping(step, count="n", start="x", result="y", suffix=""):
    head = f"l (int64 i{suffix}, bool go{suffix}, v{suffix}) => (bool on{suffix}, w{suffix})"
    return (
        f'{result} = Loop<body = {head} {{ on{suffix} = Identity(go{suffix}) {step} }}>({count}, "", {start})'
    )


def test_a_loop_keeps_the_dims_that_no_round_changes():
    rows, columns = facts_of(model(looping("w = Concat<axis = 0>(v, v)"))).shape
    assert (rows.is_inner, str(columns)) == (True, "b")
    assert facts_of(model(looping("w = Unsqueeze(v, zero)"))).shape is None


def test_a_counted_loop_stacks_that_many_results():
    body = "l (int64 i, bool go) => (bool on, float[?] w) { on = Identity(go) w = Neg(z) }"
    proto = model(f's = Size(x) k = Add(s, one) y = Loop<body = {body}>(k, "")')
    assert str(facts_of(proto)) == "float[a*b + 1, d]"


def test_a_sequence_that_a_loop_fills_knows_its_elements():
    body = "s = SequenceEmpty() " + looping("w = SequenceInsert(v, x)", start="s", result="t")
    assert str(facts_of(model(f"{body} y = SequenceAt(t, n)"))) == "float[a, b]"


def test_sequence_map_keeps_the_length():
    body = "s = SequenceConstruct(x, x) t = SequenceMap<body = m (v) => (w) { w = Transpose(v) }>(s)"
    assert str(facts_of(model(f"{body} y = ConcatFromSequence<axis = 0>(t)"))) == "float[2*b, a]"


def test_nested_loops_are_not_tracked_exponentially_often(monkeypatch):
    depth, calls, derive = 12, [], Tracker.derive
    body = f"w{depth} = Concat<axis = 0>(v{depth}, v{depth})"
    for level in range(depth, 0, -1):
        body = looping(body, start=f"v{level - 1}", result=f"w{level - 1}", suffix=level)
    monkeypatch.setattr(Tracker, "derive", lambda self, node: calls.append(node) or derive(self, node))
    assert facts_of(model(f"v0 = Identity(x) {body} y = Identity(w0)")).dtype == 1
    assert len(calls) < 50 * depth


def test_the_subgraph_of_an_unknown_operator_is_tracked():
    tracker = track(model("y = acme.Twice<body = g (float[3] v) => (w) { w = Neg(x) }>(x)"))
    assert [str(node.out.facts) for node in tracker.model.graph.walk()] == ["?[...]", "float[a, b]"]
