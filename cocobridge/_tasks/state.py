"""What is kept of each image, and the same for all images as columns."""

import hashlib
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from cocobridge._model.arrays import Floats, ratio
from cocobridge._model.errors import InputError, counted
from cocobridge._model.findings import Finding
from cocobridge._model.tables import Table

NOTHING = -(2**31)
"""In place of a class: the other side of a miss or of a false prediction."""


class ImageFinding(NamedTuple):
    """Something noticed in one image.

    It gives a warning if it holds for `any` image, or for `most`. A `remark` joins the line that describes the input.
    """

    code: str
    text: str
    fix: Mapping[str, Any] | None = None
    kind: Literal["any", "most", "remark"] = "any"


class Scored(NamedTuple):
    """One image. This is all that crosses between workers or ranks."""

    truth: bytes
    """A `digest` of its ground truth."""
    figures: dict[str, Any]
    """Its row of the table per image."""
    outcomes: NDArray[Any] | None = None
    """Rows of a true class, a predicted class, how often they met, and then whatever else the task needs."""
    notes: Sequence[ImageFinding] = ()
    name: str | None = None
    """None for an image of a batch without ids, which can never be known for a repeat."""


def digest(*arrays: NDArray[Any]) -> bytes:
    """Hash arrays whose types have a stated byte order. Saved results hold it, so what goes in must never change."""
    return hashlib.sha256(b"".join(array.tobytes() for array in arrays)).digest()


def distinct(images: Sequence[Scored]) -> list[Scored]:
    """Keep the first image of each name, and order them by name, so that sums are the same for any sharding."""
    named: dict[str, Scored] = {}
    for image in images:
        if image.name is not None and named.setdefault(image.name, image).truth != image.truth:
            raise InputError(f"Two images with different truth are called {image.name!r}. Give each an id of its own.")
    return [*(named[name] for name in sorted(named)), *(image for image in images if image.name is None)]


def truth_hash(images: Sequence[Scored]) -> str:
    each = sorted((image.name or "").encode(errors="backslashreplace") + image.truth for image in images)
    return hashlib.sha256(b"".join(each)).hexdigest()


def summarise_notes(images: Sequence[Scored]) -> tuple[list[Finding], list[str]]:
    """Return a warning or a remark for each code, in the words of the first image that has it."""
    by_code: dict[str, list[ImageFinding]] = defaultdict(list)
    for image in images:
        for note in image.notes:
            by_code[note.code].append(note)
    warnings, remarks = [], []
    for code, notes in by_code.items():
        first, share = notes[0], f"{len(notes):,} of {counted(len(images), 'image')}"
        if first.kind == "remark":
            remarks.append(f"{first.text} ({share})")
        elif first.kind == "any" or 2 * len(notes) > len(images):
            warnings.append(Finding(code, f"{first.text} This holds for {share}.", first.fix or {}))
    return warnings, remarks


@dataclass(frozen=True, eq=False)
class Tally:
    """All images. `truth` and `predicted` index `classes`, where one past the last stands for no class."""

    per_image: Table
    classes: dict[int, str]
    image: NDArray[np.int32]
    truth: NDArray[np.int32]
    predicted: NDArray[np.int32]
    count: NDArray[np.int32]
    more: Floats

    @staticmethod
    def of(images: Sequence[Scored], listed: Mapping[int, str]) -> "Tally":
        """A class that is met and not `listed` is named by its number."""
        names = [str(row) if image.name is None else image.name for row, image in enumerate(images)]
        per_image = {"image": np.array(names, dtype=object)}
        for key, first in images[0].figures.items():
            per_image[key] = np.array([each.figures[key] for each in images], object if type(first) is str else None)
        blocks = [image.outcomes for image in images if image.outcomes is not None]
        met = {number for block in blocks for number in block[:, :2].ravel().tolist()}
        ids = sorted({*listed, *map(int, met)} - {NOTHING})
        known = np.array([NOTHING, *ids])

        def joined(part: Callable[[Floats], NDArray[Any]], dtype: type) -> NDArray[Any]:
            """Convert image by image: whole columns of 64 bits would be most of a run's memory."""
            return np.concatenate([part(block).astype(dtype) for block in blocks or [np.empty((0, 3))]])

        truth, predicted = joined(lambda rows: (known.searchsorted(rows[:, :2]) - 1) % len(known), np.int32).T
        count, more = joined(lambda rows: rows[:, 2], np.int32), joined(lambda rows: rows[:, 3:], np.float64)
        image = np.repeat(np.arange(len(blocks), dtype=np.int32), np.array([len(block) for block in blocks], int))
        return Tally(per_image, {n: listed.get(n, str(n)) for n in ids}, image, truth, predicted, count, more)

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
        """Average a figure over the images."""
        drawn = weights > 0  # An infinite figure times 0 would be NaN.
        return float(np.average(self.per_image[key][drawn], weights=weights[drawn]))

    def confusion(self) -> Table:
        """Return a row for each pair of classes that met. None stands for no class."""
        side = len(self.classes) + 1
        keys = self.truth.astype(np.int64) * side + self.predicted
        cells = np.unique(keys)
        names = np.array([*self.classes.values(), None], dtype=object)
        count = np.bincount(cells.searchsorted(keys), self.count, len(cells)).astype(np.int64)
        return {"truth": names[cells // side], "predicted": names[cells % side], "count": count}

    def shift(self) -> int:
        """Return 1 or -1 if the predicted class numbers fit the true ones far better with that taken off, else 0."""
        ids = np.array([*self.classes, NOTHING])
        paired = (self.truth < len(self.classes)) & (self.predicted < len(self.classes))
        apart = ids[self.predicted]
        apart -= ids[self.truth]
        for by in (1, -1):
            off = paired & (apart == by)
            # One class that is often taken for its neighbour is no such evidence.
            several = len(set(self.truth[off].tolist())) > 1
            fits = self.count[off].sum()
            if several and fits > max(3 * self.count[paired & (apart == 0)].sum(), self.count[paired].sum() / 2):
                return by
        return 0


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
