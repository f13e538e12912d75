"""The outcome of comparing two models."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Literal

from ..errors import RewriterError
from ..running.accuracy import Accuracy

Status = Literal["equal", "different", "unchecked"]


@dataclass
class Run:
    """Both models on one set of inputs."""

    sizes: dict[str, int]  # of the dynamic dims
    status: Status
    detail: str
    accuracy: dict[str, Accuracy] = field(default_factory=dict)  # of each float output

    def __str__(self) -> str:
        sizes = ", ".join(f"{name}={size}" for name, size in self.sizes.items())
        return f"{sizes or 'fixed shapes'}: {self.detail}"


@dataclass
class Verification:
    """True only if the models were run and their outputs agree."""

    status: Status
    reason: str = ""  # unless they are equal
    runs: list[Run] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)  # what the runs do not cover
    wrong_rewrite: tuple[str, str] | None = None  # the rule and the node, if they were looked for
    accuracy: dict[str, Accuracy] = field(init=False)  # of each float output, at its worst in any run

    def __post_init__(self) -> None:
        self.accuracy = least_accuracy(run.accuracy for run in self.runs)

    def __bool__(self) -> bool:
        return self.status == "equal"

    def __str__(self) -> str:
        if self.status == "equal":
            return f"The outputs agree in {len(self.runs)} run{'s' * (len(self.runs) > 1)}."
        if self.status == "unchecked":
            return f"Could not verify: {self.reason}"
        blame = (
            "\nThe first wrong rewrite is by {!r} at the {}.".format(*self.wrong_rewrite)
            if self.wrong_rewrite
            else ""
        )
        return f"The models differ: {self.reason}{blame}"


def least_accuracy(measurements: Iterable[Mapping[str, Accuracy]]) -> dict[str, Accuracy]:
    least: dict[str, Accuracy] = {}
    for name, new in (entry for measured in measurements for entry in measured.items()):
        old = least.get(name, new)
        top_class = min((each.top_class for each in (old, new) if each.top_class is not None), default=None)
        least[name] = Accuracy(max(old.error, new.error), min(old.cosine, new.cosine), top_class)
    return least


class VerificationError(RewriterError):
    """The optimized model differs from the original, or could not be compared with it."""

    def __init__(self, verification: Verification) -> None:
        super().__init__(verification)
        self.verification = verification
