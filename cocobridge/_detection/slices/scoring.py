"""`--by`: the figures of each slice, with their intervals."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from cocobridge._detection.comparison import bootstrap
from cocobridge._detection.comparison.bootstrap import FEWEST_IMAGES, METRICS, Resampler
from cocobridge._detection.evaluation import Evaluation
from cocobridge._detection.slices.fields import field_named
from cocobridge._detection.slices.partition import Slice, partition
from cocobridge._model.errors import OptionError
from cocobridge._model.output import defined
from cocobridge._model.progress import track
from cocobridge._parallel.spread import spread

MOST_SLICES = 2000


def slices_by(by: str | Sequence[str] | None, *runs: Evaluation) -> Iterator[tuple[Slice, list[Evaluation]]]:
    """Yield each slice of each field, and the part of every run that lies in it. The runs share a ground truth."""
    for slices in track(_cut_alike(by, runs), "Scoring slices"):
        yield slices[0], [each.of(run) for each, run in zip(slices, runs, strict=True)]


def _cut_alike(by: str | Sequence[str] | None, runs: Sequence[Evaluation]) -> list[tuple[Slice, ...]]:
    alike: list[tuple[Slice, ...]] = []
    for name in [by] if isinstance(by, str) else by or ():
        cut = [partition(field_named(name, run.matcher), MOST_SLICES) for run in runs]
        if cut[0] is None:
            raise OptionError(
                f"{name} has more than {MOST_SLICES:,} values. To slice by a part of the file name, write a "
                "pattern, as in --by 'file_name:^[a-z]+'."
            )
        alike += zip(*filter(None, cut), strict=True)
    return alike


def score_slices(run: Evaluation, by: str | Sequence[str] | None, resamples: int, seed: int) -> list[dict[str, Any]]:
    """An image counts for a slice of objects if it holds one of them."""

    def entry(each: Slice) -> dict[str, Any]:
        part = each.of(run)
        holding = bootstrap.images_with_objects(part)[-1]
        return {
            "by": each.field.name,
            "value": each.value,
            "images": len(part.gt.images) if each.field.of_images else int(holding),
            "objects": part.fixed.micro.objects,
            "metrics": part.result.metrics,
            "fixed": part.fixed.to_dict(),
            "few_images": bool(resamples and holding < FEWEST_IMAGES),
            "intervals": _intervals(part, holding, resamples, seed),
        }

    slices = [each for (each,) in _cut_alike(by, [run])]
    if resamples:  # The workers then share each slice's resamples.
        return list(map(entry, track(slices, "Scoring slices")))
    return spread(entry, slices, "Scoring slices", seconds=7e-7 * len(run.predictions), portable=False)


def _intervals(run: Evaluation, images: int, resamples: int, seed: int) -> dict[str, list[float] | None]:
    bounds = np.full((2, len(METRICS)), np.nan)
    if resamples:
        bounds = bootstrap.interval(bootstrap.resample([Resampler(run)], resamples, seed)[0, :, :, -1], images)
    values = run.result.metrics | vars(run.fixed.micro)
    return {
        name: None if values[name] is None or defined(ends[0]) is None else ends
        for name, ends in zip(METRICS, bounds.T.tolist(), strict=True)
    }
