"""A FiftyOne data set or view of images, by one of its fields of `Detections` or `Polylines`."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cocobridge._core.errors import InputError
from cocobridge._core.options import InputOptions
from cocobridge._core.shapes.boxes import from_xywh
from cocobridge._core.shapes.masks import stretch
from cocobridge._io.files.folders import is_file
from cocobridge._io.files.image_files import image_size
from cocobridge._io.files.source import Source
from cocobridge._io.live.per_image import Output
from cocobridge._io.live.targets import Target, read_data_set
from cocobridge._io.raw import Annotations, Keys


def recognises(source: Source) -> bool:
    return hasattr(source.value, "get_field_schema")


def read(source: Source, options: InputOptions) -> Annotations:
    samples = source.value
    if not recognises(source) or samples.media_type != "image":
        raise InputError(f"{source.name} is not a FiftyOne data set of images. Give such a data set, or a view of one.")
    kinds = {
        name: getattr(getattr(field, "document_type", None), "__name__", "")
        for name, field in samples.get_field_schema().items()
    }
    field = _label_field(source, [name for name, kind in kinds.items() if kind in ("Detections", "Polylines")], options)
    others = [name for name in kinds if name != field and kinds[name] in ("Detections", "Polylines", "Keypoints")]
    plain = [name for name, kind in kinds.items() if kind in ("", "Classification") and name not in ("id", "filepath")]
    unpack = partial(_unpack, field=field, plain=plain)
    names = samples.classes.get(field) or samples.default_classes or ()
    view = samples.exclude_fields(others) if others else samples
    return _with_coco_ids(read_data_set(source.name, view, unpack, options, names), samples.info)


def _label_field(source: Source, fields: list[str], options: InputOptions) -> str:
    """Choose the label field. FiftyOne's importers call it `ground_truth`, or name several after their kind."""
    kind = "segmentations" if options.shape == "masks" else "detections"
    usual = [name for name in ("ground_truth", f"ground_truth_{kind}", kind) if name in fields]
    if len(fields) == 1 or len(usual) == 1:
        return (usual or fields)[0]
    if not fields:
        raise InputError(f"{source.name} has no field of Detections or Polylines. Give a data set that has one.")
    raise InputError(
        f"{source.name} has the label fields {', '.join(fields)}. Give a view of the one that is ground truth, as in "
        f"dataset.select_fields({fields[0]!r})."
    )


def _unpack(sample: Any, field: str, plain: list[str]) -> Target:
    width, height = (getattr(sample.metadata, side, None) for side in ("width", "height"))
    if not (width and height):
        if not is_file(sample.filepath):
            raise InputError(f"{sample.filepath} is not found and has no metadata, so its size is unknown.")
        width, height = image_size(Path(sample.filepath))
    about = {name: getattr(sample[name], "label", sample[name]) for name in plain}
    about = {name: list(value) if isinstance(value, list) else value for name, value in about.items()}
    objects = Output(image_name=sample.filepath, image_id=about.pop("coco_id", None))
    if labels := getattr(sample[field], "detections", None):
        boxes = np.array([label.bounding_box for label in labels], dtype=np.float64) * (width, height, width, height)
        corners = from_xywh(boxes, "xyxy")
        masks = (_pasted(label, box, width, height) for label, box in zip(labels, corners, strict=True))
        objects = replace(objects, boxes_xyxy=corners, masks=masks)
    elif labels := getattr(sample[field], "polylines", None):
        shapes = [[np.array(points) * (width, height) for points in label.points] for label in labels]
        objects = replace(
            objects,
            boxes_xyxy=[np.r_[points.min(axis=0), points.max(axis=0)] for points in map(np.vstack, shapes)],
            polygons=[[points.ravel().tolist() for points in shape] for shape in shapes],
        )
    records = [dict(label.iter_attributes()) | {"tags": list(label.tags)} for label in labels or ()]
    columns = {name: [record.get(name) for record in records] for name in sorted(set().union(*records))}
    return Target(replace(objects, labels=[label.label for label in labels or ()]), columns, about, (width, height))


def _pasted(label: Any, corners: NDArray[Any], width: int, height: int) -> NDArray[np.bool_] | None:
    """Paste a mask, which covers only its box and may have any resolution, into the whole image."""
    if (mask := label.get_mask()) is None:
        return None
    whole = np.zeros((height, width), dtype=bool)
    left, top, right, bottom = np.round(corners.round(6)).astype(int).tolist()
    inside = whole[max(top, 0) : max(bottom, 0), max(left, 0) : max(right, 0)]
    if mask.shape == inside.shape:  # As cut from the image.
        inside[:] = mask
    elif mask.size and inside.size:
        mask = stretch(mask, (bottom - top, right - left))
        inside[:] = mask[max(-top, 0) : height - top, max(-left, 0) : width - left]
    return whole


def _with_coco_ids(raw: Annotations, info: dict[str, Any]) -> Annotations:
    """Restore the category ids of a data set that came from a COCO file, since results refer to them."""
    ids: dict[Any, Any] = {
        each.get("name"): each.get("id") for each in info.get("categories") or () if isinstance(each, dict)
    }
    names = dict(raw.class_list)
    if not ids or not all(names[key] in ids for key in raw.classes.values):
        return raw
    classes = Keys([ids[names[key]] for key in raw.classes.values], raw.classes.index)
    return replace(raw, class_list=[(key, name) for name, key in ids.items()], classes=classes)
