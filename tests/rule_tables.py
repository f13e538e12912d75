"""Tables of cases for rules, in the text of `shorthand`.

    drop_identity                                   the rule that the next rows are about
    + float[N] x | a = Identity(x); y = Neg(a) | Neg    it fires, and these operators are left
    - float[N] x | y = Neg(x) | @11                 it does not fire, here at opset 11

The outputs are `y` and `z`. An indented line continues its row.
"""

import re
from collections import Counter

import pytest
from shorthand import model

from rewriter import Target
from rewriter.testing import check_rule, operators

ANY = Target("any")  # unlike the default, it avoids no operator, so a near miss is the rule's own


def cases(table):
    """Parametrizes a test's argument `case`."""
    rows, rule = [], None
    for line in re.sub(r"\n +", " ", table).split("\n"):
        if line.startswith(("+", "-")):
            rows.append(pytest.param((rule, line), id=f"{rule}{line[0]}{len(rows)}"))
        elif line:
            rule = line
    return pytest.mark.parametrize("case", rows)


def check(case, **options):
    rule, row = case
    inputs, body, notes, *_ = [*row[1:].split("|"), ""]
    opset = next((int(note[1:]) for note in notes.split() if note[0] == "@"), 18)
    outputs = ", ".join(name for name in "yz" if re.search(rf"\b{name}\b", body))
    options.setdefault("target", ANY)
    result = check_rule(model(inputs, body, outputs, opset), rule, fires=row[0] == "+", **options)
    if left := [note for note in notes.split() if note[0] != "@"]:
        assert operators(result) == Counter(left)
