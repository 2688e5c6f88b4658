"""The repairs that are worth trying, the usual ones first. A geometry adds its own in `Geometry.candidates`."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from cocobridge._core.arrays import middle
from cocobridge._core.columns import Detections, GroundTruth
from cocobridge._core.findings import Fix
from cocobridge._core.shapes.boxes import LARGEST_FRACTION, LAYOUTS, from_xywh, to_xywh
from cocobridge._engine.candidates import Candidate
from cocobridge._engine.geometry import Geometry
from cocobridge._tasks.detection.checks.frames import likely_frames
from cocobridge._tasks.detection.checks.sample import Sample
from cocobridge._tasks.detection.checks.truth import overhanging, turned_images


def candidates(sample: Sample, given: Detections, geometry: Geometry, *, lost: bool) -> Iterator[Candidate]:
    """`given` is the sample as it is read now, which if `lost` finds few objects. `geometry` will judge the repairs."""
    gt, options = sample.gt, sample.inputs.options
    # A layout of one side can mimic another of the other. Objects outside their images show which is at fault.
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
        from cocobridge._tasks.detection.checks.slips import slips

        yield from slips(gt, given, options.box_format or sample.inputs.reader.predictions.box_format)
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
            remedy = "Correct the sizes; an exporter may have overlooked the EXIF rotation of those photos."
            yield Candidate("swapped-sizes", finding, truth=truth, remedy=remedy, enough=3 if shown.any() else None)
