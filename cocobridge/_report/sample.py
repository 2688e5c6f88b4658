"""The examples that go into a report: as many images as keep the file small enough to mail."""

import gzip
from base64 import b64encode
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from cocobridge._core.errors import counted
from cocobridge._core.findings import Finding
from cocobridge._core.progress import track
from cocobridge._report.html import data_url
from cocobridge._report.packing import pack, svg_paths
from cocobridge._report.photos import as_jpeg, missing_photos, size_of
from cocobridge._tasks.detection.evaluation import Evaluation
from cocobridge._tasks.detection.examples import example_images, telling
from cocobridge._tasks.detection.scenes import Part, renumbered, scene_tables, shapes_of

MOST_BYTES = 9_800_000
SUSPECTS = 12
_IMAGES = 120
_SIDES = (960, 720, 560, 420, 320, 240, 160)
_OTHER_SHAPE = 0.02
"""By how much the ratio of a photo's sides may differ from the annotated one. The page's script has the same."""

Suspects = Sequence[Sequence[dict[str, Any]]]
"""By run."""


class Sample(NamedTuple):
    tables: str
    """Packed, compressed, and in base 64."""
    photos: list[dict[str, Any] | None]
    findings: list[Finding]


def sample(
    runs: Sequence[Evaluation], by: Sequence[str], suspects: Suspects, paths: Sequence[Path | None] | None, room: int
) -> Sample:
    """Fit into `room` bytes. With `paths`, photos get at least two thirds of those, and shrink to fit."""
    images, needed = example_images(runs, [row["image"] for rows in suspects for row in rows[:SUSPECTS]], _IMAGES)
    limit, found = room if paths is None else room // 3, []
    while (size := len(tables := _tables(runs, by, suspects, images))) > limit and images:
        images = images[: int(len(images) * 0.9 * limit / size)]
    if len(images) < needed:
        message = (
            f"It takes {counted(needed, 'image')} to show every class with errors, but the page has room for "
            f"{len(images):,}. `cocobridge explore` shows them all."
        )
        found.append(Finding("examples-cut", message))
    if paths is None:
        return Sample(tables, [None] * len(images), found)
    photos = []
    room -= size
    for done, image in enumerate(track(sorted(images), "Shrinking photos")):
        photos.append(photo := _photo(paths[image], room // (len(images) - done)))
        room -= len(str(photo))
    return Sample(tables, photos, found + _faults(runs[0], dict(zip(sorted(images), photos, strict=True))))


def _tables(runs: Sequence[Evaluation], by: Sequence[str], suspects: Suspects, images: Sequence[int]) -> str:
    gt, geometry = runs[0].gt, runs[0].geometry
    shown = np.isin(np.arange(len(gt.images)), images)
    part = Part(shown, shown[gt.image], [telling(run) & shown[run.predictions.image] for run in runs])
    suspect_rows = []
    for rows, held in zip(suspects, part.detections, strict=True):
        here = [row for row in rows if shown[row["image"]]]
        objects, detections = (np.array([row[key] for row in here], dtype=int) for key in ("object", "detection"))
        held[detections[detections >= 0]] = True
        columns = renumbered(objects, part.objects).tolist(), renumbered(detections, held).tolist()
        suspect_rows.append([row | {"object": a, "detection": b} for row, a, b in zip(here, *columns, strict=True)])
    tables = scene_tables(runs, by, part)
    outlines = [
        [svg_paths(geometry.outline(table, row)) for row in np.flatnonzero(held).tolist()]
        for table, held in zip(shapes_of(runs), [part.objects, *part.detections], strict=True)
        if tables["outlined"]
    ]
    packed = pack(tables | {"outlines": outlines, "suspects": suspect_rows, "sampled_from": len(gt.images)})
    return b64encode(gzip.compress(b"".join(packed), 6, mtime=0)).decode()


def _photo(path: Path | None, room: int) -> dict[str, Any] | None:
    if path is None or (size := size_of(path)) is None:
        return None
    for side in _SIDES:
        if (data := as_jpeg(path, side, quality=70)) is None:
            return None
        if len(url := data_url("image/jpeg", data)) <= room:
            break
    return {"url": url, "size": size}


def _faults(run: Evaluation, photos: dict[int, dict[str, Any] | None]) -> list[Finding]:
    images = run.gt.images
    missing = [str(images.called(image)) for image, photo in photos.items() if photo is None]
    found = missing_photos(missing, len(photos), run.options.image_dir)
    misfits = [
        "{!r}, which is {}x{} and annotated as {:g}x{:g}".format(images.called(image), *photo["size"], *annotated)
        for image, photo in photos.items()
        if photo and (annotated := images.sizes_wh[image]).min() > 1
        if abs(np.divide(*photo["size"]) / np.divide(*annotated) - 1) > _OTHER_SHAPE
    ]
    if misfits:
        message = (
            f"{len(misfits):,} of the {counted(len(photos), 'photo')} shown have another shape than annotated, such as "
            f"{misfits[0]}. They are not stretched to fit. Check that they were not turned or cropped after labelling."
        )
        found.append(Finding("photo-shape", message))
    return found
