"""What `evaluate` adds to a result on request: slices, and the verdicts of gates."""

from collections.abc import Sequence
from dataclasses import replace

from cocobridge._detection.comparison.bootstrap import check_resampling
from cocobridge._detection.comparison.gate import Gate
from cocobridge._detection.evaluation import Evaluation
from cocobridge._detection.gates import Requirement, check_drop, drops, not_in_baseline
from cocobridge._detection.result import Result
from cocobridge._detection.slices.scoring import score_slices
from cocobridge._model.options import PathLike


class Assessment:
    def __init__(
        self,
        by: str | Sequence[str] | None,
        resamples: int,
        seed: int,
        require: str | Sequence[str] | None,
        baseline: PathLike | None,
        drop: Gate | None,
    ) -> None:
        check_drop(baseline, drop)
        self.requirements, self.baseline, self.drop = Requirement.listed(require), baseline, drop
        check_resampling(resamples, seed)
        self.by, self.resamples, self.seed = by, resamples, seed
        self.takes_slices = bool(by) or any(each.may_be_of_slice for each in self.requirements)

    def of(self, run: Evaluation, result: Result) -> Result:
        extras, found = dict(result._extras), list(result._findings)
        verdicts = [each for wanted in self.requirements for each in wanted.judge(run, result)]
        if self.baseline is not None and self.drop is not None:
            verdicts += drops(
                self.drop.under(run.benchmark), self.baseline, result, every_output=run.scoring.iou_type is None
            )
            found += not_in_baseline(self.baseline, result)
        if self.by:
            extras["slices"] = score_slices(run, self.by, self.resamples, self.seed)
        if self.requirements or self.drop:
            extras |= {"passed": bool(verdicts) and all(each["passed"] for each in verdicts), "gates": verdicts}
        return replace(result, _extras=extras, _findings=tuple(found))
