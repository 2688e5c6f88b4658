"""The detections of each finished image, on disk at once, so that a run that is stopped or killed can go on."""

from collections.abc import Mapping
from pathlib import Path

import msgspec
import numpy as np

from cocobridge._formats.raw import Keys, Predictions
from cocobridge._model.columns import Images
from cocobridge._model.options import LabelRule


class Found(msgspec.Struct, array_like=True, gc=False):
    label: int
    score: float
    box_xyxy: list[float]
    polygons: list[list[float]] | None = None


_Line = tuple[int, list[Found]]


class Journal:
    """A line of JSON per image. It is no format to keep: its name holds a hash of the release and of the run."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.finished: dict[int, list[Found]] = {}
        """By index into the ground truth's images."""
        for line in path.read_bytes().splitlines() if path.is_file() else ():
            try:
                image, found = msgspec.json.decode(line, type=_Line)
            except msgspec.DecodeError:
                continue  # Cut off when the run was killed: that image is done again.
            self.finished[image] = found

    def add(self, image: int, found: list[Found]) -> None:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with self.path.open("ab") as file:
            file.write(b"\n" + msgspec.json.encode((image, found)))
        self.finished[image] = found


def as_predictions(
    finished: Mapping[int, list[Found]], images: Images, source: str, labels: LabelRule, names: dict[int, str] | None
) -> Predictions:
    order = sorted(finished)
    rows = [found for image in order for found in finished[image]]
    slots = np.repeat(np.arange(len(order)), [len(finished[image]) for image in order]).astype(np.int64)
    return Predictions(
        source=source,
        where=lambda row: f"{source} on {images.file_names[order[slots[row]]]}",
        format="sahi",
        images=Keys([images.ids[image] for image in order], slots),
        classes=Keys.of([found.label for found in rows]),
        scores=np.array([found.score for found in rows], dtype=np.float64),
        boxes=np.array([found.box_xyxy for found in rows], dtype=np.float64).reshape(-1, 4),
        box_format="xyxy",
        segmentations=[found.polygons for found in rows] if any(found.polygons for found in rows) else None,
        labels=labels,
        names=names,
    )
