"""How each of the other tasks is saved: an image's output as a record and perhaps a file, and all records as one."""

import csv
import io
import json
import zlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from cocobridge._core.advice import flag
from cocobridge._core.errors import InputError
from cocobridge._io.live.tensors import to_numpy
from cocobridge._io.samples.maps import read_map
from cocobridge._io.samples.pairing import Dataset
from cocobridge._io.samples.point_lists import read_points
from cocobridge._io.samples.segments import read_segments


class Layout:
    """Without a `suffix`, a run is a folder of files. With both that and a `file_suffix`, it is a file and a folder."""

    suffix = ""
    file_suffix = ".png"

    def __init__(self, task: Any, truth: Dataset, names: Mapping[int, str], labels: str) -> None:
        """`names` and `labels` say what the model's class numbers mean."""
        self.task, self.truth, self.names = task, truth, names
        ids = {name.casefold(): number for number, name in task.classes.items()}
        self.numbers = {number: ids.get(name.casefold()) for number, name in names.items()}
        if not any(each is not None for each in self.numbers.values()):
            order = list(task.classes) if labels == "listed" else sorted(task.classes)
            self.numbers = {} if labels == "ids" else dict(enumerate(order, int(labels == "index+1")))

    def record(self, output: Any, photo_wh: tuple[int, int]) -> tuple[Any, bytes | None]:
        """Return what the journal holds, and the file's content."""
        content = self.content(output, photo_wh)
        return zlib.crc32(content), content

    def content(self, output: Any, photo_wh: tuple[int, int]) -> bytes:
        raise NotImplementedError

    def write(self, records: Sequence[Any], path: Path) -> None:
        """Write the file with `suffix`. The records are in the order of the truth."""

    def true_number(self, number: int) -> int:
        found = self.numbers.get(number) if self.numbers else number
        if found is None:
            raise InputError(
                f"it predicts the class {self.names.get(number, number)!r}, which {self.truth.source} has not. Pass "
                f"{flag(labels='index')} to go by class numbers, or {flag('names', 'FILE')} with the truth's names in "
                "the model's order."
            )
        return found


class Semantic(Layout):
    def content(self, output: Any, photo_wh: tuple[int, int]) -> bytes:
        values = read_map(output, "its output")
        if values.ndim == 3:
            values = values.argmax(axis=2 if values.shape[1::-1] == photo_wh != values.shape[:0:-1] else 0)
        if values.shape[::-1] != photo_wh or (values % 1).any() or values.min() < 0:
            raise InputError(f"its output is not a class number for each of the {photo_wh[0]} x {photo_wh[1]} pixels.")
        values = values.astype(np.int64)
        table = np.bincount(values.ravel())
        for number in np.flatnonzero(table).tolist():
            table[number] = self.true_number(number) if number in self.numbers else number - self.task.offset
        return _png(table.astype(np.uint8 if table.max() < 256 else np.uint16)[values])


class Depth(Layout):
    file_suffix = ".npy"

    def content(self, output: Any, photo_wh: tuple[int, int]) -> bytes:
        values = read_map(output, "its output").astype(np.float32)
        if values.ndim != 2:
            raise InputError(f"its output has the shape {values.shape}, and no depth per pixel.")
        np.save(file := io.BytesIO(), values)
        return file.getvalue()


class Restore(Layout):
    def content(self, output: Any, photo_wh: tuple[int, int]) -> bytes:
        """Floating-point images run from 0 to 1, or to `data_range`."""
        values = read_map(output, "its output", exact=False)
        if values.ndim == 3 and values.shape[0] == 3 != values.shape[2]:
            values = values.transpose(1, 2, 0)
        if values.dtype.kind == "f":
            white = self.task.given.get("data_range", 1)
            if not np.abs(values).mean() < 2 * white:
                raise InputError(
                    f"its output is not an image from 0 to {white:g}. Pass {flag('data_range')} with its white."
                )
            values = (values * (255 / white)).round()
        return _png(values.clip(0, 255).astype(np.uint8))


class Panoptic(Layout):
    suffix = ".json"

    def record(self, output: Any, photo_wh: tuple[int, int]) -> tuple[Any, bytes | None]:
        (found,) = read_segments([output], "predictions").side.items
        ids = read_map(found.ids, "its output").astype(np.int64).clip(0)
        content = _png(np.dstack([ids & 255, ids >> 8 & 255, ids >> 16]).astype(np.uint8))
        shown = set(np.unique(ids).tolist())
        numbers = {each.id: each.label_id if each.category_id is None else each.category_id for each in found.info}
        info = [{"id": n, "category_id": self.true_number(label)} for n, label in numbers.items() if n in shown]
        return (info, zlib.crc32(content)), content

    def write(self, records: Sequence[Any], path: Path) -> None:
        ids = {name: int(key) if key.isdigit() else key for key, name in (self.truth.ids or {}).items()}
        entries = [
            {"image_id": ids.get(name, name), "file_name": f"{name}.png", "segments_info": info}
            for name, (info, _) in zip(self.truth.names or (), records, strict=True)
        ]
        path.write_text(json.dumps({"annotations": entries}), encoding="utf-8")


class Points(Layout):
    suffix, file_suffix = ".json", ""

    def record(self, output: Any, photo_wh: tuple[int, int]) -> tuple[Any, bytes | None]:
        (found,) = read_points([output], "predictions").items
        scores = np.ones(len(found.xy)) if found.scores is None else found.scores
        if not (np.isfinite(found.xy).all() and np.isfinite(scores).all()):
            raise InputError("its output holds NaN or an infinite number.")
        rows = zip(found.xy.tolist(), found.classes, scores.tolist(), strict=True)
        points = [{"point_xy": xy, "class_id": self.true_number(int(n)), "confidence": score} for xy, n, score in rows]
        return {"original_shape": photo_wh[::-1], "detections": points}, None

    def write(self, records: Sequence[Any], path: Path) -> None:
        named = zip(self.truth.names or (), records, strict=True)
        path.write_text(json.dumps({"results": [{"path": f"{n}.png", **each} for n, each in named]}), encoding="utf-8")


class Classify(Layout):
    suffix, file_suffix = ".csv", ""

    def record(self, output: Any, photo_wh: tuple[int, int]) -> tuple[Any, bytes | None]:
        scores = to_numpy(getattr(output, "logits", output)).squeeze()
        if scores.ndim != 1 or scores.dtype.kind not in "biuf" or not np.isfinite(scores).all():
            raise InputError(f"its output has the shape {scores.shape}, and is not a finite score for each class.")
        return ",".join(map(str, scores.astype(np.result_type(scores, np.float32)))), None

    def write(self, records: Sequence[Any], path: Path) -> None:
        """Columns have the model's names if the truth shares any, where "tench" may stand for "tench, Tinca tinca"."""
        true, numbers = {str(item) for item in self.truth.items}, range(records[0].count(",") + 1)
        header = [self.names.get(number, str(number)) for number in numbers]
        header = [name if name in true or name.split(",")[0] not in true else name.split(",")[0] for name in header]
        if true.isdisjoint(header):
            header = list(map(str, numbers))
        header = [name if header.index(name) == n else f"{name} ({n})" for n, name in enumerate(header)]
        with path.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file:
            writer = csv.writer(file)
            writer.writerow(["image", *header])
            writer.writerows(
                [f"{n}.png", *row.split(",")] for n, row in zip(self.truth.names or (), records, strict=True)
            )


def _png(pixels: Any) -> bytes:
    Image.fromarray(pixels).save(file := io.BytesIO(), "PNG", compress_level=1)
    return file.getvalue()


LAYOUTS = {kind.__name__.lower(): kind for kind in (Classify, Points, Semantic, Panoptic, Depth, Restore)}
