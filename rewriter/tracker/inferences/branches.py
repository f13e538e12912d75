"""If: what both branches agree on, or the results of the only one that can be taken."""

from __future__ import annotations

from ...dims import Kind, Knowledge, Size, known
from ...graph.facts import Facts
from ...graph.nodes import Graph, Node
from ..bounds import range_of
from ..intervals import ONE, ZERO
from ..joining import VARYING, instantiated, join
from ..registry import infers_with_subgraphs, subgraph_of
from ..tracker import Tracker


@infers_with_subgraphs("If")
def if_(tracker: Tracker, node: Node, condition: Facts) -> list[Facts]:
    branches = [subgraph_of(node, name, len(node.outputs)) for name in ("then_branch", "else_branch")]
    tracker.taken_branches.pop(node, None)
    if (taken := {ONE: 0, ZERO: 1}.get(range_of(condition))) is not None:
        tracker.track_subgraph(branches[1 - taken])
        return _taking(tracker, node, branches[taken])
    results = [tracker.track_subgraph(branch) for branch in branches]
    if tracker.may_repeat and len(viable := _viable(tracker, node, branches, results)) == 1:
        with tracker.repeating():
            return _taking(tracker, node, viable[0])
    return _joined(branches, results)


def _taking(tracker: Tracker, node: Node, branch: Graph) -> list[Facts]:
    tracker.taken_branches[node] = branch
    branch.knowledge = known()
    with tracker.inside(branch):
        tracker.track_nodes(branch)
    return [value.facts for value in branch.outputs]


def _joined(branches: list[Graph], results: list[list[Facts]]) -> list[Facts]:
    first, second = (branch.knowledge for branch in branches)

    def common(a: Size, b: Size) -> Size:
        """A branch may know a dim as a number that the other knows by name."""
        if a == b or (_is_polynomial(a) and second.resolve(a) == b):
            return a
        return b if _is_polynomial(b) and first.resolve(b) == a else VARYING

    return [instantiated(join(a, b, common)) for a, b in zip(*results)]


def _is_polynomial(size: Size) -> bool:
    """A quotient or a broadcast has a value only in the branch that computes it."""
    return isinstance(size, int) or all(atom.kind is Kind.SYMBOL for atom in size.atoms)


def _viable(tracker: Tracker, node: Node, branches: list[Graph], results: list[list[Facts]]) -> list[Graph]:
    """The branches that can run, and on whose results the nodes that follow can."""
    running = [branch for branch in branches if not any(map(tracker.fails, branch.nodes))]
    differ_in_rank = any(a.rank != b.rank and None not in (a.rank, b.rank) for a, b in zip(*results))
    is_nested = any(inner.subgraphs for branch in branches for inner in branch.nodes)
    if len(running) < 2 or not differ_in_rank or is_nested:
        return running
    return [
        branch
        for branch, outputs in zip(branches, results)
        if not tracker.fails_from(node, Knowledge(branch.knowledge), outputs)
    ]
