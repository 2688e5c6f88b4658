"""Read ground truth in any format into columns."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from cocobridge._core import limits
from cocobridge._core.advice import flag
from cocobridge._core.arrays import Ints
from cocobridge._core.columns import Classes, GroundTruth, Images, Key
from cocobridge._core.errors import InputError, InvalidValueError, counted
from cocobridge._core.findings import Finding
from cocobridge._core.keywords import TruthKeywords
from cocobridge._core.options import InputOptions, IouType, is_path
from cocobridge._core.places import detached
from cocobridge._core.shapes.corners import tilted
from cocobridge._core.task import is_evaluator
from cocobridge._io import registry
from cocobridge._io.annotations.splits import within_export
from cocobridge._io.files.image_files import fill_sizes
from cocobridge._io.files.source import Source
from cocobridge._io.formats.roboflow import mark_parent
from cocobridge._io.raw import Annotations, ImageEntry, Keys
from cocobridge._io.shapes.pixels import check_numbers, to_pixels


class TruthSource:
    """Ground truth as it was given, which is read once for each IoU type that is asked for."""

    def __init__(
        self, source: Any, options: InputOptions, read: Mapping[IouType | None, GroundTruth] | None = None
    ) -> None:
        self.source, self.options = source, options
        self._read = dict(read or {})

    @staticmethod
    def of(value: Any, options: InputOptions) -> "TruthSource":
        if is_evaluator(value):
            value = value._given().ground_truth
        return value if isinstance(value, TruthSource) else TruthSource(value, options)

    def read(self, iou_type: IouType | None) -> GroundTruth:
        if iou_type not in self._read:
            self._read[iou_type] = read_ground_truth(self.source, replace(self.options, iou_type=iou_type))
        return self._read[iou_type]

    def changed(self, options: Mapping[str, Any]) -> "TruthSource":
        """Return the same source with those of the options that bear on it."""
        own = {name: value for name, value in options.items() if name in TruthKeywords.__annotations__}
        return TruthSource(self.source, replace(self.options, **own)) if own else self

    def detached(self, gt: GroundTruth) -> "TruthSource":
        """Let go of a source in memory, which may be large and may not pickle. `gt` stands in for it."""
        return self if is_path(self.source) else TruthSource(gt, self.options, self._read)


def read_ground_truth(value: Any, options: InputOptions) -> GroundTruth:
    """Read a path, a `Source` or a COCO dict. Ground truth that is already read passes through."""
    if isinstance(value, GroundTruth):
        return value
    if isinstance(value, Annotations):
        return build_ground_truth(value, options)
    if is_evaluator(value):
        return TruthSource.of(value, options).read(options.iou_type)
    source = within_export(Source.of(value), options)
    formats = registry.ANNOTATIONS if source.path else registry.LIVE_ANNOTATIONS | registry.ANNOTATIONS
    name, raw = registry.read(source, formats, options.gt_format, options, what="ground truth", option="gt_format")
    gt = build_ground_truth(replace(raw, format=name), options)
    if options.image_labels is None and options.hierarchy is None:
        return gt
    from cocobridge._io.annotations.verified import extend

    return extend(gt, options)


def build_ground_truth(raw: Annotations, options: InputOptions) -> GroundTruth:
    if not raw.class_list:
        raise InputError(
            f"{raw.source} lists no categories, so nothing can be scored. Add each category's id and name."
        )
    if not raw.image_list:
        raise InputError(
            f"{raw.source} lists no images, so nothing can be scored. Add each image's id, width and height."
        )
    raw = replace(
        raw,
        box_format=options.gt_box_format or raw.box_format,
        relative=raw.relative if options.gt_relative is None else options.gt_relative,
        angles=options.gt_angles or raw.angles,
        image_list=fill_sizes(raw.image_list, options.image_dir),
    )
    images, classes = _images(raw), _classes(raw)
    image, label = _look_up(raw.images, images.ids), _look_up(raw.classes, classes.ids)
    classes, count = mark_parent(classes, label), len(image)
    if not count:
        raw = replace(raw, keypoints=np.empty((0, 0, 3)) if options.shape == "keypoints" else None)
    boxes, area, masks, keypoints, corners, angles, findings = to_pixels(
        raw, image, images, options.shape, option="gt_box_format"
    )
    if masks is not None and options.resize_masks:
        masks = masks.resized(images.sizes_wh[image])
    if boxes is None:
        assert masks is not None
        boxes = masks.boxes_xywh

    stated = np.full(count, np.nan) if raw.area is None or options.recompute_area else raw.area
    if masks is not None and np.isnan(stated).any():  # As in COCO, an object with a mask has the mask's area.
        area = np.where((masks.areas > 0) | (options.shape == "masks"), masks.areas, area)
    area = np.where(np.isnan(stated), area, stated)
    check_numbers(area, raw, "the area", limits.COORDINATE**2)
    if (area < 0).any():
        row = int((area < 0).argmax())
        message = f"{raw.where(row)}: the area {area[row]:g} is negative. Pass {flag(recompute_area=True)}."
        raise InvalidValueError(message, fix={"recompute_area": True})

    never = np.zeros(count, dtype=bool)
    blank = never if keypoints is None else np.count_nonzero(keypoints[..., 2] > 0, axis=1) == 0
    gt = GroundTruth(
        images=images,
        classes=classes,
        image=image,
        label=label,
        record=np.arange(count),
        boxes_xywh=boxes,
        area=area,
        masks=None if masks is None or (count and masks.missing.all()) else masks,
        keypoints=keypoints,
        corners=corners,
        angles=angles,
        crowd=never if raw.crowd is None else raw.crowd,
        difficult=never if raw.difficult is None else raw.difficult,
        unlabelled=blank if raw.unlabelled is None else raw.unlabelled,
        marked_ignore=raw.marked_ignore,
        rotated=corners is not None and (angles is not None or bool(tilted(corners).any())),
        true_areas=raw.true_areas,
        federated=raw.federated,
        attributes=raw.attributes,
        places=detached(raw.where, count),
        sigmas=raw.sigmas,
        box_format=raw.box_format,
        relative=raw.relative,
        source=raw.source,
        format=raw.format,
        findings=(
            *raw.findings,
            *findings,
            *_unlisted(raw, raw.images, image, len(images), "image"),
            *_unlisted(raw, raw.classes, label, len(classes), "category"),
        ),
    )
    listed = (image >= 0) & (label >= 0)
    return gt if listed.all() else gt.take(listed)


def id_order(key: Key) -> tuple[bool, Key]:
    return isinstance(key, str), key


def _images(raw: Annotations) -> Images:
    by_id: dict[Key, ImageEntry] = {}
    for entry in raw.image_list:
        if by_id.setdefault(entry.id, entry) != entry:
            raise InvalidValueError(
                f"{raw.source}: the images {by_id[entry.id].file_name!r} and {entry.file_name!r} share the id "
                f"{entry.id!r}. Give each image its own id."
            )
    ids, names, widths, heights = zip(*(by_id[key] for key in sorted(by_id, key=id_order)), strict=True)
    sizes = np.array([widths, heights], dtype=np.float64).T.copy()
    valid = ((sizes >= 0) & (sizes <= limits.COORDINATE)).all(axis=1)
    if not valid.all():
        row = int(valid.argmin())
        raise InvalidValueError(
            f"{raw.source}: image {ids[row]!r} has the size {sizes[row].tolist()}. Give its width and height in pixels."
        )
    order = tuple(by_id) if raw.in_order else ()
    return Images(ids, names, sizes, raw.image_attributes.take(_first_rows(raw.image_list, ids)), order)


def _classes(raw: Annotations) -> Classes:
    entries = list(dict.fromkeys(raw.class_list))
    [(commonest, count)] = Counter(key for key, _ in entries).most_common(1)
    if count > 1:
        shared = " and ".join(repr(name) for key, name in entries if key == commonest)
        raise InvalidValueError(
            f"{raw.source}: the categories {shared} share the id {commonest!r}. Give each category its own id."
        )
    ids, names = zip(*sorted(entries, key=lambda entry: id_order(entry[0])), strict=True)
    labels = {key: label for label, key in enumerate(ids)}
    listed = tuple(labels[key] for key, _ in entries)
    attributes = raw.class_attributes.take(_first_rows(raw.class_list, ids))
    return Classes(ids, names, listed, attributes, raw.numbered_classes, raw.assumed_classes)


def _first_rows(entries: Sequence[tuple[Any, ...]], ids: Sequence[Key]) -> Ints:
    """Find each id among entries that start with one."""
    rows = {entries[row][0]: row for row in reversed(range(len(entries)))}
    return np.array([rows[key] for key in ids], dtype=np.int64)


def index_by_id(ids: Sequence[Key]) -> dict[Key, int]:
    """Map each id to its index. 7 and "7" are the same id, unless both are listed."""
    other_type: dict[Key, int] = {}
    for index, key in enumerate(ids):
        if isinstance(key, int):
            other_type[str(key)] = index
        elif len(key) < 20 and key.isascii() and key.isdigit() and str(int(key)) == key:
            other_type[int(key)] = index
    return other_type | {key: index for index, key in enumerate(ids)}


def _look_up(keys: Keys, ids: Sequence[Key]) -> Ints:
    index = index_by_id(ids)
    return np.array([index.get(key, -1) for key in keys.values], dtype=np.int64)[keys.index]


def _unlisted(raw: Annotations, keys: Keys, index: Ints, listed: int, what: str) -> list[Finding]:
    """Report annotations with unlisted ids. That is fine for a subset, unless listed ids go unused."""
    if not (rows := index < 0).any():
        return []
    row, unknown = int(rows.argmax()), len(np.unique(keys.index[rows]))
    unused = listed - len(np.unique(index[~rows]))
    found = f"{raw.where(row)} belongs to {what} {keys.values[keys.index[row]]!r}, which the file does not list."
    if unused >= unknown and (what == "category" or 2 * unused > listed):
        message = (
            f"{found} This affects {counted(rows.sum(), 'annotation')}, while {unused:,} of the {listed:,} listed "
            f"{what} ids are never used. Use the same ids in the annotations and in the list."
        )
        return [Finding("mismatched-ids", message)]
    message = (
        f"{found} The {counted(rows.sum(), 'such annotation is', 'such annotations are')} left out, as in pycocotools. "
        f"To score them, add the {what} to the list."
    )
    return [Finding("unlisted-image" if what == "image" else "unlisted-category", message)]
