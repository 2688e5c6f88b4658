"""`--by`: the metrics of each slice, with their intervals."""

from collections.abc import Mapping, Sequence
from typing import Any

from cocobridge._commands.bootstrap import FEWEST_UNITS, intervals_of
from cocobridge._commands.inputs import names_in
from cocobridge._core.advice import flag
from cocobridge._core.errors import OptionError
from cocobridge._core.parallel.mapping import parallel_map
from cocobridge._core.progress import track
from cocobridge._core.slices import MOST_SLICES, Slice, partition
from cocobridge._core.task import Run


def cut_alike(by: str | Sequence[str] | None, runs: Mapping[str, Run]) -> list[dict[str, Slice]]:
    """List each slice of each field, as every run has it. The runs share a ground truth."""
    alike: list[dict[str, Slice]] = []
    for name in names_in(by):
        cut = [partition(run.field_named(name), MOST_SLICES) for run in runs.values()]
        if cut[0] is None:
            raise OptionError(
                f"{name} has more than {MOST_SLICES:,} values. To slice by a part of the file name, write a pattern, "
                f"as in {flag(by='file_name:^[a-z]+')}."
            )
        alike += [dict(zip(runs, each, strict=True)) for each in zip(*filter(None, cut), strict=True)]
    return alike


def score_slices(run: Run, by: str | Sequence[str] | None, resamples: int, seed: int) -> list[dict[str, Any]]:
    """Score each slice. The images of a slice of objects are those that contain at least one of those objects."""

    def entry(each: Slice) -> dict[str, Any]:
        part = run.within([each])
        support = int(part.support()[-1])
        return {
            "by": each.field.name,
            "value": each.value,
            f"{run.unit}s": len(part.units) if each.field.of_images else support,
            **part.sizes(),
            **part.result._summary,
            "few_images": bool(resamples and support < FEWEST_UNITS),
            "intervals": intervals_of(part, resamples, seed),
        }

    slices = [each[""] for each in cut_alike(by, {"": run})]
    if resamples:  # The workers then share each slice's resamples.
        return list(map(entry, track(slices, "Scoring slices")))
    return parallel_map(entry, slices, "Scoring slices", seconds=70 * run.seconds_a_resample, portable=False)
