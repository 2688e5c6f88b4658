"""The repairs that are worth trying, the usual ones first. A geometry adds its own in `Geometry.candidates`."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from cocobridge._checks.moves import densest
from cocobridge._core.arrays import Floats, Ints, expand_ranges, first_of_run, middle, offsets, stable_order
from cocobridge._core.columns import Detections, GroundTruth
from cocobridge._core.findings import Fix
from cocobridge._core.options import BoxFormat
from cocobridge._core.shapes.boxes import CORNER_ORDERS, LARGEST_FRACTION, LAYOUTS, from_xywh, to_xywh
from cocobridge._engine.candidates import Candidate
from cocobridge._engine.geometry import Geometry
from cocobridge._tasks.detection.checks.sample import Sample
from cocobridge._tasks.detection.checks.truth import overhanging, turned_images

_PAIRS = 20_000
_STRIDE = 32


def candidates(sample: Sample, given: Detections, geometry: Geometry, *, lost: bool) -> Iterator[Candidate]:
    """Yield the repairs to try. `given` is the sample as it is read now, and `lost` says that it finds few objects."""
    gt, options = sample.gt, sample.inputs.options
    # A wrong layout in the ground truth can look like one in the predictions. Objects outside their images tell the two
    # apart.
    outside = overhanging(gt).sum()
    truths = list(_truth_layouts(gt)) if geometry.shape == options.shape == "boxes" else []
    likely = [each for each in truths if outside and each.truth and 4 * overhanging(each.truth).sum() < outside]
    yield from likely
    yield from _units_and_layouts(sample, given, geometry)
    yield from _swapped_sizes(sample, given)
    if geometry.shape != "masks" or given.masks is None or np.isnan(given.masks.rle_areas).all():
        yield from _frames(sample, given, geometry)  # A run-length mask states its frame.
    yield from (each for each in truths if each not in likely)
    if lost and geometry.shape == options.shape == "boxes":
        yield from conversion_bugs(gt, given, options.box_format or sample.inputs.reader.predictions.box_format)
        yield from _layouts_in_frames(sample, given)
    yield from geometry.candidates(gt, given, options)


def _units_and_layouts(sample: Sample, given: Detections, geometry: Geometry) -> Iterator[Candidate]:
    subject = f"The {geometry.shape} in {given.source} look like"
    units: list[tuple[str, str, Fix]] = [("box-format", "", {})]
    if np.abs(given.boxes_xywh).max() <= LARGEST_FRACTION:
        units = [("relative-boxes", "fractions of the image", {"relative": True})]
    elif middle(given.boxes_xywh[:, 2]) > 2 * sample.gt.images.sizes_wh.max():
        units.append(("relative-boxes", "pixels, not fractions of the image", {"relative": False}))
    own = sample.inputs.options.box_format or sample.inputs.reader.predictions.box_format
    for code, unit, fix in units:
        if fix:
            yield Candidate(code, f"{subject} {unit}", fix)
        for layout, words in LAYOUTS.items():
            if layout != own and geometry.shape == "boxes":
                finding = f"{subject} {words} in {unit}" if unit else f"{subject} {words}"
                yield Candidate(code, finding, {"box_format": layout, **fix})


def _frames(sample: Sample, given: Detections, geometry: Geometry) -> Iterator[Candidate]:
    subject = f"The {geometry.shape} in {given.source} look like pixels of the"
    options = sample.inputs.options
    if options.input_size:
        original = Candidate("resized-frame", f"{subject} original image", {"input_size": None, "letterbox": None})
        yield original
        for letterbox in (each for each in (None, "centre", "corner", "turned") if each != options.letterbox):
            frame = {"input_size": options.input_size} | ({"letterbox": letterbox} if letterbox else {})
            yield Candidate("resized-frame", f"{subject} {_input_in_words(frame)}", {"letterbox": letterbox})
        if (unmoved := sample.repaired(original)[1]) is not None:
            for fix in likely_frames(sample.gt, unmoved):
                fix = {"letterbox": None, **fix} if options.letterbox else fix
                yield Candidate("resized-frame", f"{subject} {_input_in_words(fix)}", fix, estimated=True)
        return
    for fix in likely_frames(sample.gt, given):
        yield Candidate("resized-frame", f"{subject} {_input_in_words(fix)}", fix, estimated=True)


def _layouts_in_frames(sample: Sample, given: Detections) -> Iterator[Candidate]:
    """A network's raw output has both faults, and neither repair helps without the other."""
    options = sample.inputs.options
    own = options.box_format or sample.inputs.reader.predictions.box_format
    for layout, words in LAYOUTS.items() if options.input_size is None else ():
        if layout != own and (found := sample.repaired(Candidate("", "", {"box_format": layout}))[1]) is not None:
            for fix in likely_frames(sample.gt, found):
                finding = f"The boxes in {given.source} look like {words} in pixels of the {_input_in_words(fix)}"
                yield Candidate("resized-frame", finding, {"box_format": layout, **fix}, estimated=True)


def _input_in_words(fix: Fix) -> str:
    return (
        f"network's {'letterboxed' if fix.get('letterbox') else 'resized'} {fix['input_size']} input, not of the image"
    )


def _truth_layouts(gt: GroundTruth) -> Iterator[Candidate]:
    unit = np.tile(gt.images.sizes_wh[gt.image], 2) if gt.relative else 1
    written = from_xywh(gt.boxes_xywh / unit, gt.box_format)
    for layout, words in LAYOUTS.items():
        boxes = to_xywh(written, layout) * unit
        if layout != gt.box_format and boxes[:, 2:].min() >= 0:
            finding = f"The boxes in {gt.source} look like {words}"
            yield Candidate("ground-truth-boxes", finding, {"gt_box_format": layout}, replace(gt, boxes_xywh=boxes))


def _swapped_sizes(sample: Sample, given: Detections) -> Iterator[Candidate]:
    """Only fractions, a network's frame and masks depend on the stated sizes."""
    gt, options = sample.gt, sample.inputs.options
    relative = sample.inputs.reader.predictions.relative if options.relative is None else options.relative
    sizes = gt.images.sizes_wh
    framed = given.masks is not None and given.masks.misfits(sizes[given.image]).any()
    if gt.relative or not (relative or options.input_size or framed):
        return
    shown = turned_images(gt)
    alike = np.isin(sizes @ [1, 1j], sizes[shown] @ [1, 1j])
    for turned in (shown, alike, sizes[:, 0] != sizes[:, 1]):
        if len(rows := np.flatnonzero(turned[gt.image])):
            truth = replace(gt, images=replace(gt.images, sizes_wh=np.where(turned[:, None], sizes[:, ::-1], sizes)))
            if (masks := gt.masks) is not None:
                drawn = (turned[gt.image] & np.isnan(masks.rle_areas))[:, None]
                sizes_hw = np.where(drawn, masks.sizes_hw[:, ::-1], masks.sizes_hw)
                truth = replace(truth, masks=replace(masks, sizes_hw=sizes_hw))
            image = gt.image[rows[0]]
            finding = (
                f"{gt.source} has width and height swapped for images such as {gt.images.called(image)!r}, which it "
                f"states as {sizes[image, 0]:g}x{sizes[image, 1]:g}"
            )
            remedy = "Correct the sizes. The exporter may have overlooked the EXIF rotation of those photos."
            yield Candidate("swapped-sizes", finding, truth=truth, remedy=remedy, enough=3 if shown.any() else None)


def likely_frames(gt: GroundTruth, detections: Detections) -> Iterator[Fix]:
    """Yield options to try. Each pair of a detection and an object with similar shape and position votes for a size."""
    objects = np.flatnonzero(gt.images.sizes_wh[gt.image].min(axis=1) > 0)
    paired, found, truth, sizes = _pairs(gt, detections, objects)
    same = _votes(found, truth, np.ones_like(sizes), 0)
    if len(same) >= 10 and np.abs(np.log(_peak(same))).max() < 0.02:
        unmoved = np.abs(np.log(same)).max(axis=1) < 0.1
        if unmoved.sum() > paired / 3:
            return
    longest = sizes.max(axis=1, keepdims=True)
    kinds = (None, sizes, 0), ("centre", longest, (longest - sizes) / 2), ("corner", longest, 0)
    for letterbox, unit, padding in kinds:
        votes = _votes(found, truth, unit, padding)
        if not len(votes):
            continue
        size = _peak(votes)
        for step in (_STRIDE, 10):
            width, height = np.maximum(np.round((size if letterbox is None else size[[0, 0]]) / step), 1) * step
            yield {"input_size": f"{width:.0f}x{height:.0f}"} | ({"letterbox": letterbox} if letterbox else {})
            if letterbox is None and step == _STRIDE:  # A wide image is often padded only to a multiple of the stride.
                aspect = middle(sizes / longest)
                width, height = np.ceil(aspect * (width, height)[aspect.argmax()] / _STRIDE - 1e-6) * _STRIDE
                yield {"input_size": f"{width:.0f}x{height:.0f}", "letterbox": "centre"}
    yield {"input_size": "1333x800", "letterbox": "turned"}  # The default of Detectron2, MMDetection and DETR.


def common_scale(gt: GroundTruth, detections: Detections) -> Floats | None:
    """Estimate by how much the boxes are too large in x and in y. This needs no image sizes."""
    _, found, truth, sizes = _pairs(gt, detections, np.arange(len(gt)))
    return _peak(votes) if len(votes := _votes(found, truth, np.ones_like(sizes), 0)) else None


def pairs_on_images(gt: GroundTruth, detections: Detections, objects: Ints) -> tuple[Ints, Ints]:
    """Pair some of the objects with each detection on their image, and return the rows of both."""
    counts = np.bincount(detections.image, minlength=len(gt.images))
    objects = objects[:: max(1, counts[gt.image].sum() // _PAIRS)]
    image = gt.image[objects]
    rows = stable_order(detections.image)[expand_ranges(offsets(counts)[image], counts[image])]
    return np.repeat(objects, counts[image]), rows


def _pairs(gt: GroundTruth, detections: Detections, objects: Ints) -> tuple[int, Floats, Floats, Floats]:
    """Return how many objects were paired, and for each pair both boxes and the image's size."""
    objects, rows = pairs_on_images(gt, detections, objects)
    sizes = gt.images.sizes_wh[gt.image[objects]]
    return int(first_of_run(objects).sum()), detections.boxes_xywh[rows], gt.boxes_xywh[objects], sizes


def _votes(found_xywh: Floats, truth_xywh: Floats, unit: Floats, padding: Floats | int) -> Floats:
    """Return the frame size that each pair implies, if its sides and its far corner agree on one."""
    with np.errstate(divide="ignore", invalid="ignore"):
        by_corner = (found_xywh[:, :2] + found_xywh[:, 2:]) / (truth_xywh[:, :2] + truth_xywh[:, 2:] + padding)
        misfit = np.abs(np.log(found_xywh[:, 2:] / truth_xywh[:, 2:] / by_corner))
        return np.asarray(by_corner * unit)[(misfit[:, 0] < 0.15) & (misfit[:, 1] < 0.15)]


def _peak(votes: Floats) -> Floats:
    return np.asarray(np.exp(densest(np.log(votes), 0.06)))


Move = Callable[[Floats, Floats, Floats, Floats], tuple[Floats, Floats]]
"""Maps x, y and the image's width and height to the correct x and y."""

_EXIF = (
    "Apply each photo's EXIF rotation before predicting if the labelling tool applied it, and do not apply it "
    "otherwise."
)
_MOVES: tuple[tuple[str, str, Move], ...] = (
    ("fit the image rotated anticlockwise", _EXIF, lambda x, y, w, h: (w - y, x)),
    ("fit the image rotated clockwise", _EXIF, lambda x, y, w, h: (y, h - x)),
    # A camera stores every photo in landscape, and the EXIF tag rotates the portrait ones.
    (
        "fit the portrait photos rotated to landscape",
        _EXIF,
        lambda x, y, w, h: (np.where(w < h, w - y, x), np.where(w < h, x, y)),
    ),
    ("fit the image rotated by 180 degrees", _EXIF, lambda x, y, w, h: (w - x, h - y)),
    ("are mirrored", "Undo the flip of the input before you save the predictions.", lambda x, y, w, h: (w - x, y)),
    ("measure y from the bottom of the image", "Measure y from the top.", lambda x, y, w, h: (x, h - y)),
    (
        "were scaled with the image's width and height swapped",
        "Check the order in which the post-processing takes the sizes. target_sizes is (height, width).",
        lambda x, y, w, h: (x * w / h, y * h / w),
    ),
    (
        "were scaled by the image's size from an input that was padded to a square",
        "Scale both axes by the image's longer side.",
        lambda x, y, w, h: (x * np.maximum(w, h) / w, y * np.maximum(w, h) / h),
    ),
    (
        "were scaled by the image's size from an input that was padded on both sides to a square",
        "Cut off the padding before scaling the output to the image.",
        lambda x, y, w, h: (w / 2 + (x / w - 0.5) * np.maximum(w, h), h / 2 + (y / h - 0.5) * np.maximum(w, h)),
    ),
)


def conversion_bugs(gt: GroundTruth, found: Detections, layout: BoxFormat) -> Iterator[Candidate]:
    """`layout` is how the boxes were read."""
    subject, sizes_wh = f"The boxes in {found.source}", gt.images.sizes_wh
    for order, columns in CORNER_ORDERS.items():
        corners = from_xywh(found.boxes_xywh, layout)[:, columns]
        if (corners[:, 2:] >= corners[:, :2] - 1e-6).all():
            finding, alter = f"{subject} are corners in the order {order}", partial(_reordered, layout, columns)
            yield Candidate("misplaced-boxes", finding, alter=alter, remedy="Write them as x1 y1 x2 y2.")
    if (sizes_wh[found.image] > 0).all():
        yield from misplacements(gt, subject, "misplaced-boxes")
    elif (scale := common_scale(gt, found)) is not None:
        finding = (
            f"{subject} are in a resized frame, about {scale[0]:.2g} times as wide and {scale[1]:.2g} times as high"
        )
        remedy = (
            "Scale them back to the size of the image. cocobridge cannot do that, because the ground truth does not "
            "state the sizes."
        )
        yield Candidate("resized-frame", finding, alter=partial(_scaled, scale), remedy=remedy, estimated=True)


def misplacements(gt: GroundTruth, subject: str, code: str) -> Iterator[Candidate]:
    """These need the sizes of the images."""
    for finding, remedy, move in _MOVES:
        yield Candidate(code, f"{subject} {finding}", alter=partial(moved, gt.images.sizes_wh, move), remedy=remedy)


def _scaled(by: Floats, found: Detections) -> Detections:
    return _with_corners(found, from_xywh(found.boxes_xywh, "xyxy").reshape(-1, 2, 2) / by)


def _reordered(layout: BoxFormat, columns: list[int], found: Detections) -> Detections:
    return _with_corners(found, from_xywh(found.boxes_xywh, layout)[:, columns].reshape(-1, 2, 2))


def moved(sizes_wh: Floats, move: Move, found: Detections) -> Detections:
    """Move boxes, corners and keypoints. Masks stay where they are."""
    sizes = sizes_wh[found.image]

    def of(points: Floats) -> Floats:
        return np.dstack([*move(points[..., 0], points[..., 1], sizes[:, :1], sizes[:, 1:]), points[..., 2:]])

    corners, keypoints = (None if each is None else of(each) for each in (found.corners, found.keypoints))
    found = _with_corners(found, of(from_xywh(found.boxes_xywh, "xyxy").reshape(-1, 2, 2)))
    return replace(found, corners=corners, keypoints=keypoints)


def _with_corners(found: Detections, corners: Floats) -> Detections:
    sides = np.ptp(corners, axis=1)
    return replace(found, given_boxes_xywh=np.hstack([corners.min(axis=1), sides]), area=sides.prod(axis=1))
