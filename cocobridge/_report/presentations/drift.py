"""The examples of `drift`: the images on which something changed, the worst first, with both sides."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from cocobridge._commands.drift import Drift
from cocobridge._core.arrays import Bools
from cocobridge._core.drift import SIDES
from cocobridge._core.errors import counted
from cocobridge._core.options import PathLike
from cocobridge._core.output import threshold_text
from cocobridge._core.tables import records
from cocobridge._io.annotations.pictures import confined
from cocobridge._report.packing import svg_paths
from cocobridge._report.photos import PhotoSet
from cocobridge._report.presentations.base import Drawing, Gallery, Pane, Shape
from cocobridge._tasks.detection.scenes import outline_as

_IMAGES = 120
_SLIGHT = 0.1
"""A change of score or of overlap up to this does not stand out."""
_CHANGES = {
    "vanished": ("vanished", "fn"),
    "appeared": ("appeared", "fp"),
    "class": ("changed class", "fp"),
    "moved": ("moved", "changed"),
    "score": ("changed score", "changed"),
}
"""The text and the style of each kind of change."""


class DriftGallery(Gallery):
    script = "listed.js"
    has_drawings = True
    noun, decimals = "image", 4

    def __init__(self, drift: Drift, image_dir: PathLike | None) -> None:
        self.drift, self._pairing, self._image_dir, self.names = drift, drift._pairing, image_dir, ["Drift"]
        self.examples = self._pairing.images

    def about(self) -> str:
        values = self.drift._values
        text = f"Old and new predictions: {', '.join(values['outputs'])} in {counted(values['images'], 'image')}"
        if "iou_threshold" in values:
            score = threshold_text(values["score_threshold"])
            text += f", paired at IoU ≥ {values['iou_threshold']:g}, with a score ≥ {score}"
        return f"{text}. {counted(values['changed'], 'change')} in all."

    @property
    def classes(self) -> Sequence[str]:
        return self._pairing.classes.names

    def class_rows(self) -> dict[int, dict[str, Any]]:
        labels = {key: label for label, key in enumerate(self._pairing.classes.ids)}
        return {labels[row["id"]]: row for row in self.drift._classes}

    def filters(self) -> dict[str, Any]:
        keys = (("fn", "vanished"), ("fp", "appeared or changed class"), ("changed", "moved or changed score"))
        return {
            "type": (("", "any change"), *((name, words) for name, (words, _) in _CHANGES.items())),
            "change": (),
            "sort": (("", "worst first"), ("order", "image")),
            "keys": (*keys, ("tp", "the same")) if self._pairing.detections else (),
        }

    def photos(self, *, for_a_file: bool) -> PhotoSet | None:
        if self._image_dir is None:
            return None
        names = [str(self.examples.called(image)) for image in range(len(self.examples))]
        return PhotoSet(
            confined(names, [None] * len(names), self._image_dir, search=True), self.examples, self._image_dir
        )

    def example_images(self) -> tuple[list[int], int]:
        changed = self.drift._changed
        images, labels = self._pairing.image[changed], self._pairing.labels[:, changed]
        worst = self.drift._changed_images.tolist()
        firsts = [np.unique(each, return_index=True)[1] for each in (*labels, self.drift._rows(changed)["change"])]
        needed = dict.fromkeys([*worst[:12], *images[np.sort(np.concatenate(firsts))].tolist()])
        return list(needed | dict.fromkeys(worst))[: max(len(needed), _IMAGES)], len(needed)

    def own_tables(self, images: Bools, *, is_sample: bool) -> dict[str, Any]:
        pairing = self._pairing
        held = self.drift._changed[images[pairing.image[self.drift._changed]]]
        table, image, types = self.drift._rows(held), (np.cumsum(images) - 1)[pairing.image[held]], list(_CHANGES)
        kinds = np.array([types.index(each) for each in table["change"]], int)
        rescored = np.abs(table["new_score"] - table["old_score"])
        counts = Counter(zip(image.tolist(), kinds.tolist(), strict=True))
        return {
            "counts": "change",
            "types": types,
            "runs": [{"name": self.names[0]}],
            "rows": {
                "image": image,
                "run": np.zeros(len(held), int),
                "item": held,
                "type": kinds,
                "is_slight": (kinds >= types.index("moved")) & ~(np.fmax(1 - table["iou"], rescored) > _SLIGHT),
                "labels": list(pairing.labels[:, held]),
                "text": list(map(_in_words, records(table))),
            },
            "captions": [
                ", ".join(
                    f"{counts[each, at]:,} {_CHANGES[name][0]}" for at, name in enumerate(types) if counts[each, at]
                )
                for each in range(int(images.sum()))
            ],
            "columns": [[name, each.tolist() if each.dtype == object else each] for name, each in table.items()],
        }

    def drawings(self, runs: Sequence[int], image: int, side: int, photos: PhotoSet | None) -> list[Any]:
        if self._pairing.detections is None:
            return [Drawing().plain()]
        rows, changed = np.flatnonzero(self._pairing.image == image), self.drift._changed
        changed = changed[self._pairing.image[changed] == image]
        rows = np.append(changed, np.setdiff1d(rows, changed))
        described = list(zip(rows.tolist(), records(self.drift._rows(rows)), strict=True))
        width, height = self._frame(image, described)
        panes = []
        for number, name in enumerate(SIDES):
            shapes = [self._shape(number, *each, is_changed=at < len(changed)) for at, each in enumerate(described)]
            panes.append(Pane(name.capitalize(), (width, height), shapes=[each for each in shapes if each]))
        return [Drawing(panes).plain()]

    def _frame(self, image: int, described: Sequence[tuple[int, Mapping[str, Any]]]) -> list[float]:
        """Return the size to draw. Without an image size or a photo, it is the extent of both sides' boxes."""
        size: list[float] = self.examples.sizes_wh[image].tolist()
        if min(size) > 0 or self._image_dir is not None:
            return size
        rows = [(row, side) for _, row in described for side in SIDES if row[f"{side}_class"] is not None]
        return [
            1.02 * max([2, *(row[f"{side}_{start}"] + row[f"{side}_{length}"] for row, side in rows)])
            for start, length in (("x", "width"), ("y", "height"))
        ]

    def _shape(self, side: int, item: int, row: Mapping[str, Any], *, is_changed: bool) -> Shape | None:
        """Draw the output (box, mask or keypoints) that differs most. If none differs, draw the most detailed one."""
        assert self._pairing.detections is not None
        frame, old, new, old_rows, new_rows = self._pairing.detections
        found, place, name = (old, new)[side], int((old_rows, new_rows)[side][item]), SIDES[side]
        if place < 0:
            return None
        output = min(reversed(self.drift._values["outputs"]), key=lambda each: row.get(f"{each}_iou") or 0)
        words, look = _CHANGES[row["change"]] if is_changed else ("", "tp")
        score = "" if row[f"{name}_score"] is None else f"{row[f'{name}_score']:.2f}"
        return Shape(
            look,
            (words if row["change"] in ("vanished", "appeared") else "", row[f"{name}_class"], score),
            _in_words(row) if is_changed else "the same",
            (None, None),
            svg_paths(outline_as(output, frame.classes, found, place)),
            found.boxes_xywh[place].tolist(),
            item,
        )


def _in_words(row: Mapping[str, Any]) -> str:
    names = " → ".join(dict.fromkeys(row[f"{side}_class"] for side in SIDES if row[f"{side}_class"] is not None))
    scores = " → ".join(f"{row[f'{side}_score']:.3f}" for side in SIDES if row[f"{side}_score"] is not None)
    text = f"{_CHANGES[row['change']][0].capitalize()}: {names}"
    if scores:
        text += f", score {scores}"
    return text if row["iou"] is None else f"{text}, IoU {row['iou']:.3f}"
