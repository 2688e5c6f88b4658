"""How each of the other tasks is saved: an image's output as a record and perhaps a file, and all records as one."""

import csv
import io
import json
import zlib
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from cocobridge._core.advice import flag
from cocobridge._core.columns import NOTHING
from cocobridge._core.errors import InputError
from cocobridge._inference.adapters.base import Adapter
from cocobridge._inference.classes import ModelClasses, RenumberedClasses, ScoredClasses
from cocobridge._io.live.tensors import to_numpy
from cocobridge._io.samples.maps import read_map
from cocobridge._io.samples.pairing import Dataset
from cocobridge._io.samples.point_lists import read_points
from cocobridge._io.samples.segments import read_segments


class Layout:
    """How a task is saved: as a file (`suffix`), a folder with a file per image (`file_suffix`), or both."""

    suffix = ""
    file_suffix = ".png"
    applies: tuple[str, ...] = ()
    """The options that are applied on saving, and so not again in scoring."""

    def __init__(self, task: Any, truth: Dataset, adapter: Adapter) -> None:
        """`task` must have read `truth` already."""
        self.task, self.truth, self.adapter = task, truth, adapter

    @cached_property
    def classes(self) -> ModelClasses | None:
        return None

    def scoring_options(self) -> dict[str, Any]:
        """Return the options that the saved files need."""
        return {}

    def record(self, output: Any, photo_wh: tuple[int, int]) -> tuple[Any, bytes | None]:
        """Return what the journal holds, and the file's content."""
        content = self.content(output, photo_wh)
        return zlib.crc32(content), content

    def content(self, output: Any, photo_wh: tuple[int, int]) -> bytes:
        raise NotImplementedError

    def write(self, records: dict[str, Any], path: Path) -> None:
        """Write the file with `suffix`. The records go by the names of their images."""


class Renumbered(Layout):
    """A layout that saves the ground truth's class numbers instead of the model's."""

    applies: tuple[str, ...] = ("labels", "class_map")

    @cached_property
    def classes(self) -> RenumberedClasses:
        return RenumberedClasses(self.adapter, self.task, self.labelled())

    def labelled(self) -> set[int | None] | None:
        """Return the numbers of the classes that occur in the truth, or None if only decoding it would tell."""
        return None


class Semantic(Renumbered):
    @property
    def _dropped(self) -> int:
        """The value of the pixels whose class is dropped. It is not 255, which a mask of two classes may use for 1."""
        return 254 if max(self.task.classes, default=254) < 253 else 65534

    def scoring_options(self) -> dict[str, Any]:
        drops = any(new in ("", None) for new in self.task.class_map.values())
        return {"class_map": {str(self._dropped): ""}} if drops else {}

    def content(self, output: Any, photo_wh: tuple[int, int]) -> bytes:
        values = read_map(output, "its output")
        if values.ndim == 3:
            values = values.argmax(axis=2 if values.shape[1::-1] == photo_wh != values.shape[:0:-1] else 0)
        if values.shape[::-1] != photo_wh or (values % 1).any() or values.min() < 0:
            raise InputError(f"its output is not a class number for each of the {photo_wh[0]} x {photo_wh[1]} pixels.")
        values = values.astype(np.int64)
        table = np.bincount(values.ravel())
        shown = np.flatnonzero(table)
        table[shown] = self.classes.true_numbers(shown.tolist(), keep_others=True)
        table[: self.task.offset] = NOTHING  # If classes are numbered from 1, the value 0 is not a class.
        table[table == NOTHING] = self._dropped
        return _png(table.astype(np.uint8 if table.max() < 256 else np.uint16)[values])


class Depth(Layout):
    file_suffix = ".npy"

    def content(self, output: Any, photo_wh: tuple[int, int]) -> bytes:
        values = read_map(output, "its output")
        if values.ndim != 2:
            raise InputError(f"its output has the shape {values.shape}, but should have one depth per pixel.")
        return _npy(values)


class Restore(Layout):
    """Saves 8-bit images if the ground truth has them. Finer ground truth gets arrays, so that nothing is rounded."""

    def __init__(self, task: Any, truth: Dataset, adapter: Adapter) -> None:
        super().__init__(task, truth, adapter)
        self.file_suffix = ".png" if read_map(truth.items[0], truth.source, exact=False).itemsize == 1 else ".npy"

    def content(self, output: Any, photo_wh: tuple[int, int]) -> bytes:
        """Floating-point values run from 0 to 1 and 16-bit ones to 65535, unless `data_range` says otherwise."""
        values, stated = read_map(output, "its output", exact=False), self.task.given.get("data_range")
        if values.ndim == 3 and values.shape[0] == 3 != values.shape[2]:
            values = values.transpose(1, 2, 0)
        usual = 1 if values.dtype.kind == "f" else 65535 if values.dtype == np.uint16 else None
        white = 255 if usual is None else stated or usual
        if not np.abs(values).mean() < 2 * white:
            raise InputError(
                f"its output is not an image with values from 0 to {white:g}. Return floating-point values, and pass "
                f"{flag('data_range')} with the value of white."
            )
        if self.file_suffix == ".npy":
            return _npy((values / white).clip(0, 1) * (stated or 255))
        return _png((values * (255 / white)).round().clip(0, 255).astype(np.uint8))


class Panoptic(Renumbered):
    suffix = ".json"
    applies = ("labels", "class_map", "names")

    def labelled(self) -> set[int | None]:
        return {segment.category_id for image in self.truth.items for segment in image.info}

    def record(self, output: Any, photo_wh: tuple[int, int]) -> tuple[Any, bytes | None]:
        (found,) = read_segments([output], "predictions").side.items
        given = read_map(found.ids, "its output").astype(np.int64)
        shown, places = np.unique(given, return_inverse=True)
        own: dict[int, Any] = {}
        for each in (each for each in found.info if each.id >= 0 and each.id in shown):
            label = each.label_id if each.category_id is None else each.category_id
            if own.setdefault(each.id, label) != label:
                raise InputError(f"its segments_info gives the segment {each.id} two classes.")
        if unlisted := [key for key in shown.tolist() if key > 0 and key not in own]:
            raise InputError(f"its map has the segment {unlisted[0]}, which its segments_info does not list.")
        labels = dict(zip(own, self.classes.true_numbers(list(own.values())), strict=True))
        saved_as = self._saved_ids(labels)
        ids = np.array([saved_as.get(key, 0) for key in shown.tolist()])[places].reshape(given.shape)
        content = _png(np.dstack([ids & 255, ids >> 8 & 255, ids >> 16]).astype(np.uint8))
        info = {new: {"id": new, "category_id": labels[key]} for key, new in saved_as.items()}
        return (list(info.values()), zlib.crc32(content)), content

    def _saved_ids(self, labels: dict[int, int]) -> dict[int, int]:
        """Leave out dropped segments, keep 0 for void, and give the parts of one class of stuff one id."""
        things = self.task.things if self.adapter.splits_stuff else None
        ids = {key: key + (0 in labels) for key, label in labels.items() if label != NOTHING}
        first: dict[int, int] = {}
        return {
            key: new if things is None or labels[key] in things else first.setdefault(labels[key], new)
            for key, new in ids.items()
        }

    def write(self, records: dict[str, Any], path: Path) -> None:
        ids = {name: int(key) if key.isdigit() else key for key, name in (self.truth.ids or {}).items()}
        entries = [
            {"image_id": ids.get(name, name), "file_name": f"{name}.png", "segments_info": info}
            for name, (info, _) in records.items()
        ]
        path.write_text(json.dumps({"annotations": entries}), encoding="utf-8")


class Points(Renumbered):
    suffix, file_suffix = ".json", ""

    def labelled(self) -> set[int | None]:
        keys = list({key for image in self.truth.items for key in image.classes} - {None})
        return {*self.task.class_numbers(keys, predicted=False)}

    def record(self, output: Any, photo_wh: tuple[int, int]) -> tuple[Any, bytes | None]:
        (found,) = read_points([output], "predictions").items
        scores = np.ones(len(found.xy)) if found.scores is None else found.scores
        if not (np.isfinite(found.xy).all() and np.isfinite(scores).all()):
            raise InputError("its output holds NaN or an infinite number.")
        rows = zip(found.xy.tolist(), self.classes.true_numbers(found.classes), scores.tolist(), strict=True)
        points = [{"point_xy": xy, "class_id": n, "confidence": score} for xy, n, score in rows if n != NOTHING]
        return {"original_shape": photo_wh[::-1], "detections": points}, None

    def write(self, records: dict[str, Any], path: Path) -> None:
        results = [{"path": f"{name}.png", **each} for name, each in records.items()]
        path.write_text(json.dumps({"results": results}), encoding="utf-8")


class Classify(Layout):
    """Saves every score under the model's own class name. The class map is applied later, in scoring."""

    suffix, file_suffix = ".csv", ""

    @cached_property
    def classes(self) -> ScoredClasses:
        return ScoredClasses(self.adapter, self.task, self.truth.items)

    def record(self, output: Any, photo_wh: tuple[int, int]) -> tuple[Any, bytes | None]:
        scores = to_numpy(getattr(output, "logits", output)).squeeze()
        if scores.ndim != 1 or scores.dtype.kind not in "biuf" or not np.isfinite(scores).all():
            raise InputError(f"its output must be one finite score for each class (its shape is {scores.shape}).")
        return ",".join(map(str, scores.astype(np.result_type(scores, np.float32)))), None

    def write(self, records: dict[str, Any], path: Path) -> None:
        named = self.classes.columns
        header = [named.get(number, str(number)) for number in range(next(iter(records.values())).count(",") + 1)]
        with path.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file:
            writer = csv.writer(file)
            writer.writerow(["image", *_told_apart(header)])
            writer.writerows([f"{name}.png", *row.split(",")] for name, row in records.items())


def _told_apart(names: Sequence[str]) -> list[str]:
    """Add the class number to a name that repeats. ImageNet has two classes called "crane"."""
    first: dict[str, int] = {}
    return [name if first.setdefault(name, n) == n else f"{name} ({n})" for n, name in enumerate(names)]


def _npy(values: Any) -> bytes:
    np.save(file := io.BytesIO(), values.astype(np.float32))
    return file.getvalue()


def _png(pixels: Any) -> bytes:
    Image.fromarray(pixels).save(file := io.BytesIO(), "PNG", compress_level=1)
    return file.getvalue()


LAYOUTS = {kind.__name__.lower(): kind for kind in (Classify, Points, Semantic, Panoptic, Depth, Restore)}
