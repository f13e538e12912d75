import random

import pytest
from tracker.probing import facts_of, parse, track

import rewriter
from rewriter import OptionError
from rewriter.tracker.assumptions import record_options, recorded_assumptions


def cache_model():
    inputs = "float[past] p, float[seq] s, float[total] t, float[?, ?] z"
    model = parse(inputs, "y = Concat<axis = 0>(p, s) w = Identity(t)")
    model.graph.input[3].type.tensor_type.shape.dim[0].dim_param = "batch size"
    return model


def test_an_equality_makes_dims_one():
    names = track(cache_model(), assume=["total == past + seq"]).model.graph.names
    assert names["y"].shape == names["w"].shape


def test_names_that_are_no_identifiers():
    assert facts_of(cache_model(), "z", dims={"batch size": 2}, assume=["'z[1]' == 3"]).shape == (2, 3)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"dims": {"sqe": 1}}, "Did you mean 'seq'"),
        ({"dims": {"seq": -1}}, "whole number"),
        ({"dims": {"seq": 1.0}}, "whole number"),
        ({"assume": ["totl > 1"]}, "Did you mean 'total'"),
        ({"assume": ["seq > 4", "seq < 3"]}, "cannot hold"),
        ({"assume": ["seq < 0"]}, "cannot hold"),
        ({"assume": ["seq < past", "past < total", "total < seq"]}, "cannot hold"),
        ({"assume": ["seq % 2 == 0", "seq % 4 == 1"]}, "cannot hold"),
        ({"dims": {"seq": 3}, "assume": ["seq % 2 == 0"]}, "cannot hold"),
        ({"assume": ["seq = 1"]}, "not a comparison"),
        ({"assume": ["seq / 2 == 1"]}, "not made of"),
        ({"assume": ["seq // 0 == 1"]}, "divisor"),
        ({"assume": ["print(seq) == 1"]}, "not made of"),
        ({"assume": ["seq" + " + 1" * 500 + " > 0"]}, "longer than"),
    ],
)
def test_faulty_options_are_explained(options, message):
    with pytest.raises(OptionError, match=message):
        track(cache_model(), **options)


def test_the_record_is_idempotent_and_uses_no_pinned_name():
    proto = cache_model()
    record_options(proto, {"seq": 1}, ["total==past+seq"])
    once = proto.SerializeToString()
    record_options(proto, {"seq": 1}, ["total == past + seq"])
    assert proto.SerializeToString() == once
    assert recorded_assumptions(proto) == ["total == past + 1"]
    assert proto.graph.input[1].type.tensor_type.shape.dim[0].dim_value == 1


def test_a_damaged_record_is_reported():
    proto = cache_model()
    proto.metadata_props.add(key="rewriter.assume", value="[1]")
    with pytest.raises(OptionError, match="metadata"):
        recorded_assumptions(proto)


def test_a_stale_name_on_an_output_is_not_pinned():
    proto = parse("float[n] x", "y = Concat<axis = 0>(x, x)")
    proto.graph.output[0].type.CopyFrom(proto.graph.input[0].type)
    result = rewriter.infer_shapes(proto, dims={"n": 3})
    assert result.graph.output[0].type.tensor_type.shape.dim[0].dim_value == 6


def random_sum(r, depth):
    if depth == 0:
        return r.choice(["past", "seq", "total", "0", "1", "2", "32"])
    a, b = random_sum(r, depth - 1), random_sum(r, r.randrange(depth))
    return r.choice([f"({a} {r.choice(['+', '-', '*', '//', '%'])} {b})"] * 4 + [f"min({a}, {b})", f"-{a}"])


def test_any_text_is_learned_or_refused():
    r, proto, accepted = random.Random(0), cache_model(), 0
    junk = [*"()[]'\"\\\n\0,.=<>!*/ é", "**", "1e9", "9" * 30, "lambda", "max", "None", " and ", "\ud800"]
    for _ in range(600):
        text = f"{random_sum(r, 2)} {r.choice(['==', '<=', '>', '!='])} {random_sum(r, 1)}"
        for _ in range(r.randrange(3)):
            cut = r.randrange(len(text))
            text = text[:cut] + r.choice(junk) + text[cut + r.randrange(2) :]
        try:
            track(proto, assume=[text])
            accepted += 1
        except OptionError as error:
            assert "\n" not in str(error)
    assert 50 < accepted < 500
