"""Check a range of seeds, and report what was found."""

import contextlib
import ctypes
import multiprocessing
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

import onnx
import sympy.polys.rings  # noqa: F401, or else each forked process would import it against the clock

from .check import Fault, examine_apart, find_fault, optimize, reference_runs
from .generate import Case, generate
from .isolation import Died, apart, restart_clock
from .shrink import shrink

BATCH = 500  # seeds for one process


@dataclass
class Findings:
    checked: int = 0  # graphs whose original ran
    hits: Counter[str] = field(default_factory=Counter)
    excused: Counter[str] = field(default_factory=Counter)  # runs, by the stated limit that they met
    seeds: dict[str, list[int]] = field(default_factory=lambda: defaultdict(list))  # by kind of fault

    def add(self, other: "Findings") -> None:
        self.checked += other.checked
        self.hits += other.hits
        self.excused += other.excused
        for kind, seeds in other.seeds.items():
            self.seeds[kind] += seeds

    def note(self, seed: int, fault: Fault | None) -> None:
        self.checked += 1
        if fault:
            self.seeds[fault.kind].append(seed)


def check_together(seeds: range, reached: ctypes.c_int) -> Findings:
    findings = Findings()
    for index, seed in enumerate(seeds):
        reached.value = index
        restart_clock()
        case = generate(seed)
        if runs := reference_runs(case):
            findings.note(seed, find_fault(case, runs, findings.hits, findings.excused))
    return findings


def check_batch(seeds: range) -> Findings:
    reached = multiprocessing.RawValue(ctypes.c_int)
    with contextlib.suppress(Died):
        return apart(check_together, seeds, reached)
    deadly = reached.value
    findings = check_batch(seeds[:deadly])
    runs, fault = examine_apart(generate(seeds[deadly]))
    if runs:
        findings.note(seeds[deadly], fault)
    findings.add(check_batch(seeds[deadly + 1 :]))
    return findings


def check_seeds(seeds: range) -> Findings:
    findings = Findings()
    for start in range(0, len(seeds), BATCH):
        findings.add(check_batch(seeds[start : start + BATCH]))
    return findings


def example(seed: int) -> str:
    case, fault = shrink(generate(seed))
    if not fault:
        return f"seed {seed} does not fail on its own\n"
    hits = Counter()
    with contextlib.suppress(Died):
        hits = apart(rules_that_fire, case)
    heading = f"seed {seed}{f' with {case.options}' if case.options else ''}: {fault.details}"
    return f"{heading}\nrules: {', '.join(hits) or 'none'}\n{onnx.printer.to_text(case.model)}\n"


def rules_that_fire(case: Case) -> Counter[str]:
    hits = Counter()
    with contextlib.suppress(Fault):
        optimize(case.model, case.options, hits)
    return hits


def describe_faults(findings: Findings, examples: int) -> Iterator[str]:
    for kind, seeds in sorted(findings.seeds.items(), key=lambda item: -len(item[1])):
        yield f"== {kind}: {len(seeds)} graphs, seeds {' '.join(map(str, seeds[:20]))}\n"
        yield from map(example, seeds[:examples])
