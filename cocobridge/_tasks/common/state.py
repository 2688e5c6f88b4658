"""What is kept of each scored image, and the same data for all images as columns."""

import hashlib
import math
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from cocobridge._core.arrays import Floats, ratio
from cocobridge._core.columns import NOTHING
from cocobridge._core.errors import counted
from cocobridge._core.findings import Finding
from cocobridge._core.tables import Table
from cocobridge._tasks.common.evidence import most_images_show
from cocobridge._tasks.common.numbering import ClassPairs

_SURE_ALONE = 7
"""The strength at which one image among thousands shows a fault."""


class ImageFinding(NamedTuple):
    """Something noticed in one image.

    It is reported if it holds for `any` image, for `most` or for `all`. A `remark` joins the line on the input.
    """

    code: str
    text: str
    fix: Mapping[str, Any] | None = None
    kind: Literal["any", "most", "all", "remark"] = "any"
    strength: float = math.inf
    """The strength of the evidence, as `evidence.resemblance` measures it.

    Weak evidence turns a stop into a warning.
    """
    if_unsure: Finding | None = None
    """The warning to give for weak evidence, if it has a different code."""


class SampleResult(NamedTuple):
    """One image. This is all that crosses between workers or ranks."""

    truth: bytes
    """A `digest` of its ground truth."""
    metrics: dict[str, Any]
    """Its row of the table per image."""
    outcomes: NDArray[Any] | None = None
    """Rows of a true class, a predicted class, how often they met, and then the task's `outcome_columns`."""
    notes: Sequence[ImageFinding] = ()
    name: str | None = None
    """None for an image in a batch without ids, which cannot be recognised if it is repeated."""
    evidence: Any = None
    """What the task needs of this image to judge the whole run."""
    sketch: Any = None
    """A small sample of its truth and its prediction, to compare with other images. For maps, it is a `Sketch`."""


def digest(*arrays: NDArray[Any]) -> bytes:
    """Hash arrays whose types have a stated byte order. Saved results hold it, so what goes in must never change."""
    return hashlib.sha256(b"".join(array.tobytes() for array in arrays)).digest()


def in_order(images: Sequence[SampleResult]) -> list[SampleResult]:
    """Order the images by name, so that sums are the same for any sharding. Those without one come last."""
    return sorted(images, key=lambda image: (image.name is None, image.name or ""))


def truth_hash(images: Sequence[SampleResult]) -> str:
    each = sorted((image.name or "").encode(errors="backslashreplace") + image.truth for image in images)
    return hashlib.sha256(b"".join(each)).hexdigest()


def summarise_notes(images: Sequence[SampleResult]) -> tuple[list[Finding], list[str]]:
    """Return a finding or a remark for each code, in the words of the image that shows it most clearly."""
    by_code: dict[tuple[str, str], list[ImageFinding]] = defaultdict(list)
    for image in images:
        for note in image.notes:
            by_code[note.code, note.kind].append(note)
    findings, remarks = [], []
    different = len({image.truth for image in images})
    for (code, kind), notes in by_code.items():
        clearest = max(notes, key=lambda note: note.strength)
        share = f"{len(notes):,} of {counted(len(images), 'image')}"
        is_in_most = 2 * len(notes) > len(images)
        if kind == "remark":
            remarks.append(f"{clearest.text} ({share})")
        elif kind != "all" or len(notes) == len(images):
            found = Finding(code, clearest.text, clearest.fix or {})
            is_sure = kind == "any" and clearest.strength >= _SURE_ALONE
            if not (is_sure or most_images_show([note.strength for note in notes], len(images), different)):
                found = clearest.if_unsure or found.as_warning()
            if is_sure or is_in_most:
                findings.append(replace(found, text=f"{found.text} This holds for {share}."))
    return findings, remarks


@dataclass(frozen=True, eq=False)
class Tally:
    """All images. `truth` and `predicted` index `classes`, where one past the last stands for no class."""

    per_image: Table
    classes: dict[int, str]
    image: NDArray[np.int32]
    truth: NDArray[np.int32]
    predicted: NDArray[np.int32]
    count: NDArray[np.int32]
    columns: dict[str, Floats]
    """The task's own columns, by name."""

    @staticmethod
    def of(images: Sequence[SampleResult], listed: Mapping[int, str], names: Sequence[str]) -> "Tally":
        """A class that is met and not `listed` is named by its number."""
        per_image: Table = {}
        for key, first in images[0].metrics.items():
            per_image[key] = np.array([each.metrics[key] for each in images], object if type(first) is str else None)
        blocks = [image.outcomes for image in images if image.outcomes is not None]
        met = {number for block in blocks for number in block[:, :2].ravel().tolist()}
        ids = sorted({*listed, *map(int, met)} - {NOTHING})
        known = np.array([NOTHING, *ids])

        def joined(part: Callable[[Floats], NDArray[Any]], dtype: type) -> NDArray[Any]:
            """Convert image by image: whole columns of 64 bits would be most of a run's memory."""
            return np.concatenate([part(block).astype(dtype) for block in blocks or [np.empty((0, 3 + len(names)))]])

        truth, predicted = joined(lambda rows: (known.searchsorted(rows[:, :2]) - 1) % len(known), np.int32).T
        count, more = joined(lambda rows: rows[:, 2], np.int32), joined(lambda rows: rows[:, 3:], np.float64)
        columns = dict(zip(names, more.T, strict=True))
        image = np.repeat(np.arange(len(blocks), dtype=np.int32), np.array([len(block) for block in blocks], int))
        return Tally(per_image, {n: listed.get(n, str(n)) for n in ids}, image, truth, predicted, count, columns)

    def __len__(self) -> int:
        return len(self.per_image["image"])

    def by_class(self, labels: NDArray[np.int32], values: Floats) -> Floats:
        return np.bincount(labels, values, len(self.classes) + 1)[:-1].astype(np.float64)

    def margins(self, weights: Floats) -> tuple[Floats, Floats, Floats]:
        """Return each class's correct, true and predicted count, with each image counted `weights` times."""
        count = self.count * weights[self.image]
        correct = self.by_class(self.truth, count * (self.truth == self.predicted))
        return correct, self.by_class(self.truth, count), self.by_class(self.predicted, count)

    def mean(self, key: str, weights: Floats) -> float:
        """Average a metric over the images."""
        drawn = weights > 0  # An infinite metric times 0 would be NaN.
        return float(np.average(self.per_image[key][drawn], weights=weights[drawn]))

    def confusion(self) -> Table:
        """Return a row for each pair of classes that met. None stands for no class."""
        side = len(self.classes) + 1
        keys = self.truth.astype(np.int64) * side + self.predicted
        cells = np.unique(keys)
        names = np.array([*self.classes.values(), None], dtype=object)
        count = np.bincount(cells.searchsorted(keys), self.count, len(cells)).astype(np.int64)
        return {"truth": names[cells // side], "predicted": names[cells % side], "count": count}

    def class_pairs(self) -> ClassPairs:
        """Return the rows in which a true class met a predicted one, by the classes' numbers."""
        ids = np.array([*self.classes, NOTHING])
        pairs = ClassPairs(self.image.astype(int), ids[self.truth], ids[self.predicted], self.count.astype(float))
        return pairs.where((pairs.true != NOTHING) & (pairs.predicted != NOTHING))


def mean_of(values: Floats, among: NDArray[np.bool_], otherwise: float = np.nan) -> float:
    return float(values[among].mean()) if among.any() else otherwise


def rates(correct: Floats, true: Floats, predicted: Floats) -> dict[str, Floats]:
    """Return precision, recall and F1 by class. 0/0 is 0, but a class that is neither true nor predicted has none."""
    absent = np.where(true + predicted > 0, 0, np.nan)
    return {
        "precision": ratio(correct, predicted, 0) + absent,
        "recall": ratio(correct, true, 0) + absent,
        "f1": ratio(2 * correct, true + predicted),
    }


def counts(correct: Floats, true: Floats, predicted: Floats) -> Table:
    each = {"tp": correct, "fp": predicted - correct, "fn": true - correct}
    return {key: values.astype(np.int64) for key, values in each.items()}
