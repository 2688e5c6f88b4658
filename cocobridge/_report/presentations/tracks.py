"""Tracking's examples are its identity switches, each on the frames before and after."""

from collections.abc import Mapping, Sequence
from typing import Any, cast

import numpy as np
from PIL import Image

from cocobridge._core.arrays import Bools, Floats, Ints
from cocobridge._core.errors import counted
from cocobridge._core.slices import MOST_VALUES
from cocobridge._core.tables import pick, records, stack
from cocobridge._io.annotations.pictures import Photos
from cocobridge._report.charts import Charts, cell_text
from cocobridge._report.html import data_url
from cocobridge._report.photos import PhotoSet, encoded
from cocobridge._report.presentations.base import Drawing, Pane, Shape
from cocobridge._report.presentations.samples import SamplePresentation
from cocobridge._tasks.common.scoring import SampleRun, named_units
from cocobridge._tasks.track.task import FrameBoxes, Track

_SWITCHES = 120
_CONTEXT = 2.2
"""How many times higher or wider than its box the picture of a switch is."""
_FRAMES = ("old_frame", "frame")


class TrackPresentation(SamplePresentation):
    script = "listed.js"
    draws_photos = True

    def __init__(self, truth: Any, runs: Mapping[str, SampleRun], by: Sequence[str]) -> None:
        super().__init__(truth, runs, by)
        places, tables = {name: place for place, name in enumerate(self.units.ids)}, []
        for number, run in enumerate(self):
            table = run.result._tables["switches"]
            unit = np.array([places[name] for name in table["sequence"].tolist()], int)
            order = np.lexsort((table["frame"], np.argsort(self._columns[run].worst())[unit]))
            own = table | {"run": np.full(len(unit), number), "unit": unit}
            tables.append({key: column[order] for key, column in own.items()})
        self._table = stack(tables)
        """By run, then the worst sequence first, and then by frame."""
        self._switches = records(self._table)
        self.examples = named_units([f"{row['sequence']}, frame {row['frame']}" for row in self._switches])
        self.noun = "switch"
        frames = dict.fromkeys((row["sequence"], row[key]) for row in self._switches for key in _FRAMES)
        self._frames = {each: place for place, each in enumerate(frames)}

    def usual_fields(self) -> Sequence[str]:
        """Each sequence is a slice, which lists its metrics and leads to its switches."""
        return [*(["file_name"] if 1 < len(self.units) <= 4 * MOST_VALUES else []), *super().usual_fields()]

    def _matrix(self, run: SampleRun) -> Charts:
        """Each class is matched by itself, so none is ever taken for another."""
        return {}

    def unit_of_example(self) -> Ints:
        return self._table["unit"]

    def on_the_sample(self) -> str:
        return (
            f"These are up to {_SWITCHES} identity switches, taken from all sequences. Each is shown on the frames "
            "before and after it."
        )

    def filters(self) -> dict[str, Any]:
        keys = (("tp", "the old id"), ("fp", "the new id"), ("truth", "the true box"), ("ignored", "other tracks"))
        return {"type": (), "change": (), "sort": (), "keys": keys}

    def photos(self, *, for_a_file: bool) -> PhotoSet | None:
        """These are the frames that the switches are shown on."""
        pairs, task, folder = self._pairs.get(self.first, {}), cast(Track, self.task), self.task.options.image_dir
        found = {name: task.photos_of(pair) for name, pair in pairs.items()}
        if not found or (folder is None and not any(found.values())):
            return None
        paths = [found[name].get(frame) for name, frame in self._frames]
        names = named_units([f"{name}, frame {frame}" for name, frame in self._frames])
        return PhotoSet(Photos(paths, []), names, folder)

    def example_images(self) -> tuple[list[int], int]:
        """Choose switches from each run, sequence and class in turn. They are sorted, so each file is read once."""
        turns: dict[Any, int] = {}
        ranks = []
        for row in self._switches:
            key = row["run"], row["unit"], row.get("class")
            ranks.append(turns.setdefault(key, 0))
            turns[key] += 1
        return sorted(np.argsort(ranks, kind="stable")[:_SWITCHES].tolist()), 0

    def own_tables(self, images: Bools, *, is_sample: bool) -> dict[str, Any]:
        table = {key: column[images] for key, column in self._table.items()}
        rows, key, runs = records(table), self.metrics.per_unit_metric, list(self)
        labels = np.array([self.classes.index(row["class"]) if "class" in row else -1 for row in rows], int)
        exported = table | {"run": pick(self.names, table["run"])}
        return {
            "counts": self.noun,
            "types": [],
            "runs": [{"name": name, **self._overview(run), "confusion": []} for name, run in self.runs.items()],
            "rows": {
                "image": np.arange(len(rows)),
                "run": table["run"],
                "labels": [labels],
                "text": list(map(_in_words, rows)),
            },
            "captions": [
                f"The sequence has {key} {cell_text(float(runs[row['run']].tally.per_image[key][row['unit']]), 4)}"
                for row in rows
            ],
            "columns": [[name, column.tolist()] for name, column in exported.items() if name != "unit"],
        }

    def drawings(self, runs: Sequence[int], image: int, side: int, photos: PhotoSet | None) -> list[Any]:
        """A switch belongs to one run, so the other runs have nothing to show."""
        row = self._switches[image]
        run = self.runs[self.names[row["run"]]]
        drawn = Drawing(self._panes(run, row, side, photos) if run in self._pairs else [])
        return [(drawn if each == row["run"] else Drawing([])).plain() for each in runs]

    def _panes(self, run: SampleRun, row: Mapping[str, Any], side: int, photos: PhotoSet | None) -> list[Pane]:
        frames = [cast(Track, run.task).boxes_in(self._pairs[run][row["sequence"]], row[key]) for key in _FRAMES]
        true = np.array([each.true_xyxy[each.true_ids == row["true_id"]][0] for each in frames])
        height = np.ceil(_CONTEXT * max(((true[:, 2:] - true[:, :2]) / (4 / 3, 1)).max(), 20))
        size, panes = np.array([np.ceil(height * 4 / 3), height]), []
        for key, word, boxes, box in zip(_FRAMES, ("Before", "After"), frames, true, strict=True):
            corner, frame = ((box[:2] + box[2:] - size) / 2).round(), self._frames[row["sequence"], row[key]]
            if photo := photos.picture(frame) if photos else None:
                corner = np.minimum(corner, photo.size - size).clip(min=0)
            pane = Pane(f"{word}: frame {row[key]}", (size[0], size[1]), shapes=_shapes(row, boxes, box, corner, size))
            if photo:
                width, height = np.ceil(size * min(side / size[0], 1)).astype(int).tolist()
                region = np.append(corner, corner + size).tolist()
                cut = photo.transform((width, height), Image.Transform.EXTENT, region, Image.Resampling.BICUBIC)
                pane = pane._replace(layer=data_url("image/jpeg", encoded(cut, "JPEG")), is_opaque=True)
            elif photos:
                pane = pane._replace(problem=photos.about(frame)["problem"])
            panes.append(pane)
        return panes


def _shapes(row: Mapping[str, Any], boxes: FrameBoxes, true: Floats, corner: Floats, size: Floats) -> list[Shape]:
    """An id has the same look in both frames, so that the eye can follow where it went."""

    def shape(look: str, label: tuple[str, str, str], reason: str, xyxy: Floats, item: int) -> Shape:
        box = np.append(xyxy[:2] - corner, xyxy[2:] - xyxy[:2]).round(1).tolist()
        return Shape(look, label, reason, (None, None), box=box, item=item)

    looks = {row["old_id"]: ("tp", "the old id"), row["new_id"]: ("fp", "the new id")}
    shapes = [shape("truth", ("true", str(row["true_id"]), ""), "the object that changed its id", true, -1)]
    for number, xyxy in zip(boxes.predicted_ids.tolist(), boxes.predicted_xyxy, strict=True):
        if (xyxy[2:] > corner).all() and (xyxy[:2] < corner + size).all():
            look, reason = looks.get(number, ("ignored", "another track"))
            shapes.append(shape(look, ("id", str(number), ""), reason, xyxy, number))
    return shapes


def _in_words(row: Mapping[str, Any]) -> str:
    gap = row["frame"] - row["old_frame"] - 1
    text = f"True {row.get('class', 'object')} {row['true_id']} went from id {row['old_id']} to id {row['new_id']}"
    return text + (f", after {counted(gap, 'frame')} without a match" if gap else "")
