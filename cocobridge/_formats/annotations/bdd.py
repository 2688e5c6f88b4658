"""BDD100K's labels: boxes, polygons and masks, with the attributes of frames and objects."""

import numpy as np
from msgspec.structs import astuple

from cocobridge._formats.annotations import scalabel
from cocobridge._formats.annotations.objects import AnnotationsBuilder, Shape
from cocobridge._formats.annotations.swapped import refuse_scores
from cocobridge._formats.io.source import Source
from cocobridge._formats.raw import Annotations
from cocobridge._formats.shapes.masks import build_masks
from cocobridge._formats.shapes.outlines import flattened
from cocobridge._model.options import InputOptions

recognises = scalabel.recognises
_ROAD = ("lane", "drivable area")


def read(source: Source, options: InputOptions) -> Annotations:
    objects, classes = AnnotationsBuilder(source, options), {}
    for start, name, frame, config in scalabel.frames(source):
        size = frame.size or config.image_size
        about = {**(frame.attributes or {}), "videoName": frame.video_name}
        objects.start_image(name, (size.width, size.height) if size else (0, 0), about)
        classes[id(config)] = config
        for number, label in enumerate(frame.labels or (), 1):
            place, attributes = f"{start} label {number}", label.attributes or {}
            if label.score not in (None, 1):
                refuse_scores(np.array([label.score]), [place].__getitem__, options, "bdd")
            if label.category and label.category not in _ROAD and (shape := _shape(label, place)):
                crowd = bool(attributes.get("crowd") or attributes.get("ignored"))
                tracked = {**attributes, "track_id": label.id} if frame.video_name else attributes
                objects.add(place, label.category, shape, tracked, crowd=crowd)
            else:
                objects.leave_out(place, repr(label.category))
    return objects.annotations([n for config in classes.values() for c in config.categories or () for n in c.leaves()])


def _shape(label: scalabel.Label, place: str) -> Shape | None:
    box = astuple(label.box2d) if label.box2d else None
    if label.rle is not None:
        if box is None:
            x, y, width, height = build_masks([label.rle], np.zeros((1, 2)), lambda _: place).boxes_xywh[0]
            box = (x, y, x + width, y + height)
        return Shape(box, label.rle)
    polygons = [
        flattened(path.vertices, path.types) for path in label.poly2d or () if path.closed and path.vertices[2:]
    ]
    if box is None:
        return Shape.around(*polygons) if polygons else None
    return Shape(box, polygons or None)
