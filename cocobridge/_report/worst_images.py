"""Each run's worst images: their boxes, and small copies of their photos."""

import base64
import io
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image, ImageOps

from cocobridge._detection.errors.per_image import per_image
from cocobridge._detection.evaluation import Evaluation
from cocobridge._formats.annotations.pictures import find_pictures
from cocobridge._model.arrays import Ints
from cocobridge._model.errors import InputWarning
from cocobridge._model.options import InputOptions
from cocobridge._model.tables import Table

IMAGES = 12
BOXES = 200
"""Of each kind in one image: the detections that score highest, and the first objects."""

_PHOTO_SIDE = 720


class Box(NamedTuple):
    kind: str
    """"fp", "fn", "tp" or "ignored"."""
    xywh: list[float]
    name: str
    score: str = ""


@dataclass(frozen=True)
class Scene:
    image: int
    name: str
    width: float
    height: float
    tp: int
    fp: int
    fn: int
    boxes: list[Box]


@dataclass(frozen=True)
class Gallery:
    scenes: list[list[Scene]]
    """By run."""
    photos: dict[int, str]
    """By image, as data URLs."""
    warnings: tuple[InputWarning, ...] = ()


def gallery(ground_truth: Any, runs: Sequence[Evaluation], options: InputOptions) -> Gallery:
    """Photos go into a page only when `image_dir` asks for them, since pages are passed on."""
    scenes = [_worst(run) for run in runs]
    if options.image_dir is None:
        return Gallery(scenes, {})
    paths = find_pictures(ground_truth, runs[0].gt, options)
    names = {scene.image: scene.name for each in scenes for scene in each}
    photos = {image: url for image in names if (path := paths[image]) and (url := _data_url(path))}
    if missing := [name for image, name in names.items() if image not in photos]:
        message = (
            f"{len(missing)} of the {len(names)} worst images, such as {missing[0]!r}, are not in {options.image_dir} "
            "or cannot be read. Their boxes are drawn on a blank."
        )
        return Gallery(scenes, photos, (InputWarning("photos-missing", message),))
    return Gallery(scenes, photos)


def _worst(run: Evaluation) -> list[Scene]:
    counts = per_image(run)
    errors = counts["fp"] + counts["fn"]
    return [_scene(run, int(image), counts) for image in np.argsort(-errors, kind="stable")[:IMAGES] if errors[image]]


def _scene(run: Evaluation, image: int, counts: Table) -> Scene:
    gt, detections, verdicts = run.gt, run.predictions, run.verdicts
    names = gt.classes.names
    kept = np.flatnonzero(run.kept & (detections.image == image))
    kept = kept[np.argsort(-detections.score[kept], kind="stable")]
    objects = np.flatnonzero(gt.image == image)
    missed = np.setdiff1d(objects[verdicts.countable[objects]], verdicts.object[kept])

    def of_objects(kind: str, rows: Ints) -> list[Box]:
        return [Box(kind, gt.boxes_xywh[row].round(2).tolist(), names[gt.label[row]]) for row in rows]

    def of_detections(kind: str, rows: Ints) -> list[Box]:
        columns = (detections.boxes_xywh[rows].round(2).tolist(), detections.label[rows], detections.score[rows])
        return [Box(kind, xywh, names[label], f"{score:.2f}") for xywh, label, score in zip(*columns, strict=True)]

    boxes = [
        *of_objects("ignored", objects[~verdicts.countable[objects]][:BOXES]),
        *of_detections("tp", kept[verdicts.true[kept]][:BOXES]),
        *of_objects("fn", missed[:BOXES]),
        *of_detections("fp", kept[verdicts.false[kept]][:BOXES]),
    ]
    reach = np.array([np.add(box.xywh[:2], box.xywh[2:]) for box in boxes]).max(axis=0, initial=1) * 1.02
    width, height = (gt.images.sizes_wh[image] if gt.images.sizes_wh[image].all() else reach).tolist()
    tp, fp, fn = (int(counts[key][image]) for key in ("tp", "fp", "fn"))
    return Scene(image, str(gt.images.called(image)), width, height, tp, fp, fn, boxes)


def _data_url(path: Path) -> str | None:
    """Shrink a photo, turned as the frameworks turn it and without its metadata. None if it cannot be read."""
    data = io.BytesIO()
    try:
        with Image.open(path) as file:
            file.draft(None, (_PHOTO_SIDE, _PHOTO_SIDE))
            photo = ImageOps.exif_transpose(file) or file
            if photo.mode[0] in "IF":  # Thermal and medical images have more than 8 bits, which Pillow would clip.
                values = np.asarray(photo, dtype=np.float32)
                photo = Image.fromarray(np.uint8((values - values.min()) * 255 / (np.ptp(values) or 1)))
            photo = photo.convert("RGB")
            photo.thumbnail((_PHOTO_SIDE, _PHOTO_SIDE))
            photo.info.clear()
            photo.save(data, "JPEG", quality=72)
    except Exception:  # Pillow's many decoders each fail in their own way.
        return None
    return "data:image/jpeg;base64," + base64.b64encode(data.getvalue()).decode()
