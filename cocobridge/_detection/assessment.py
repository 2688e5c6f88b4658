"""What `evaluate` adds to a result on request: slices, and the verdicts of gates."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from cocobridge._detection.comparison.bootstrap import check_resampling
from cocobridge._detection.evaluation import Evaluation
from cocobridge._detection.gates import Gates
from cocobridge._detection.result import Result
from cocobridge._detection.slices.scoring import score_slices


@dataclass(frozen=True)
class Assessment:
    by: str | Sequence[str] | None
    resamples: int
    seed: int
    gates: Gates

    def __post_init__(self) -> None:
        check_resampling(self.resamples, self.seed)

    @property
    def takes_slices(self) -> bool:
        return bool(self.by) or any(set(each.subject or "") & set("=<>") for each in self.gates.requirements)

    def of(self, run: Evaluation, result: Result) -> Result:
        extras = dict(result._extras)
        verdicts = self.gates.judge(run, result)
        if self.by:
            extras["slices"] = score_slices(run, self.by, self.resamples, self.seed)
        if self.gates.requirements or self.gates.drop:
            extras |= {"passed": bool(verdicts) and all(each["passed"] for each in verdicts), "gates": verdicts}
        return replace(result, _extras=extras)
