"""Write predictions as a saved run, or ground truth in another format."""

import os
from collections.abc import Mapping
from contextlib import nullcontext, suppress
from dataclasses import dataclass, replace
from importlib import import_module
from pathlib import Path
from typing import Any, Literal

import numpy as np

from cocobridge._core.advice import flag
from cocobridge._core.columns import GroundTruth
from cocobridge._core.conditions import narrowed
from cocobridge._core.errors import InputError, OptionError, counted
from cocobridge._core.findings import Finding, settle
from cocobridge._core.options import InputOptions, PathLike, is_path
from cocobridge._core.output import Output
from cocobridge._core.shapes.corners import tilted
from cocobridge._core.task import is_evaluator
from cocobridge._engine.matching import Matcher
from cocobridge._engine.operating_point import thresholds_by_label, unused_thresholds
from cocobridge._engine.regrouping import as_detections
from cocobridge._engine.verdicts import check_iou_threshold
from cocobridge._geometry import geometry_named
from cocobridge._io.annotations.attribute_table import with_attributes
from cocobridge._io.annotations.pictures import find_photos
from cocobridge._io.detections import read_predictions
from cocobridge._io.files.inputs import note_inputs
from cocobridge._io.files.output import staged
from cocobridge._io.formats.roboflow import without_parent
from cocobridge._io.ground_truth import TruthSource, read_ground_truth
from cocobridge._io.writers import dota
from cocobridge._io.writers.common import Export, contradicted_sizes, safe_name
from cocobridge._runs import saving
from cocobridge._runs.paths import sidecar_path
from cocobridge._runs.references import RECORDED
from cocobridge._tasks.detection.defaults import ON_THE_RULES
from cocobridge._tasks.detection.evaluation import Evaluation, Scoring
from cocobridge._tasks.detection.given import Given
from cocobridge._tasks.detection.loading import load, load_given

Target = Literal["coco", "yolo", "voc", "dota"]

_FRAMEWORKS = ("detectron2", "mmdet", "ultralytics", "libreyolo")
"""The formats that tell which framework ran the model."""


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Conversion(Output):
    """A summary of what `convert` wrote."""

    output: Path
    """The file or folder that was written."""
    format: str
    """The format: "coco-results" or "dota-results" for predictions, or "coco", "yolo", "voc" or "dota" otherwise."""
    records: int
    """The number of detections or objects in the output."""
    images: int
    """The number of images that the output covers."""
    sidecar: Path | None = None
    """The path of the sidecar, if predictions were written as COCO results."""
    settings: dict[str, Any] | None = None
    """The settings that are recorded in the sidecar."""
    _input: str

    def __repr__(self) -> str:
        return f"<Conversion: {counted(self.records, 'record')} as {self.format} in {self.output}>"

    def _body(self) -> Mapping[str, Any]:
        return {
            "input": self._input,
            "output": str(self.output),
            "format": self.format,
            "records": self.records,
            "images": self.images,
            "sidecar": self.sidecar and str(self.sidecar),
            "settings": self.settings,
        }


def convert_predictions(
    ground_truth: Any, predictions: Any, output: PathLike, options: InputOptions, about: dict[str, Any]
) -> Conversion:
    if is_evaluator(predictions):
        given = Given(ground_truth, predictions, options, Scoring()).unpacked()
        predictions, options = given.predictions, replace(given.options, where=options.where)
    raw = read_predictions(predictions, options)
    if options.iou_type is None and raw.segmentations is None and raw.keypoints is None:
        rotated = raw.boxes is not None and raw.boxes.shape[1] > 4
        # This avoids drawing the masks of the ground truth.
        options = replace(options, iou_type="obb" if rotated else "bbox")
    gt = read_ground_truth(ground_truth, options)
    destination = saving.prepare(output, ground_truth, gt, options, inputs=(), **about)
    if (threshold := destination.stated.get("score_threshold")) is not None:
        thresholds_by_label(threshold, gt.classes)
    if (overlap := destination.stated.get("iou_threshold")) is not None:
        check_iou_threshold(overlap)
    scoring = Scoring(options.iou_type or "bbox", threshold or 0.5, as_given="ground truth")
    truth = TruthSource(ground_truth, options, {options.iou_type: gt})
    run = load_given(Given(truth, raw, options, scoring, saved_as=predictions))
    _refuse_part_of_an_image(run)
    found = (*_on_the_input(run), *unused_thresholds(threshold or 0, gt.classes))
    covered, detections = run.gt, run.predictions
    likely = {
        "framework": detections.format if detections.format in _FRAMEWORKS else None,
        "iou_type": "obb" if detections.corners is not None and tilted(detections.corners).any() else None,
        "boxes_from": "masks" if detections.given_boxes_xywh is None else None,
    }
    source = Path(os.path.abspath(predictions)).name if is_path(predictions) else None  # noqa: PTH100
    settings = saving.save_run(destination, covered, detections, source, likely)
    ids = "The ids are those of the COCO file that `cocobridge convert GT -o gt.json` writes."
    return Conversion(
        output=destination.path,
        format="coco-results",
        records=len(detections),
        images=len(covered.images),
        sidecar=sidecar_path(destination.path),
        settings=settings,
        _findings=found,
        _input=run.description if gt.format == "coco" else f"{run.description} {ids}",
    )


def _refuse_part_of_an_image(run: Evaluation) -> None:
    if run.gt.outside is not None:
        raise OptionError(
            f"{' and '.join(run.conditions)} selects objects, and results that lack the other detections would score "
            f"too low. When you convert predictions, {flag('where')} can select only images. Pass this condition when "
            "you score them instead."
        )


def _where(gt: GroundTruth, options: InputOptions) -> GroundTruth:
    """Keep the images and the objects that meet the conditions."""
    if options.attributes is not None:
        gt = with_attributes(gt, options.attributes)
    if not options.where:
        return gt
    nothing = as_detections(gt).take(np.empty(0, np.int64))
    gt = narrowed(Evaluation(Matcher(gt, nothing, geometry_named("bbox"))), options.where).gt
    return gt if gt.outside is None else replace(gt.take(~gt.outside), outside=None)


def _on_the_input(run: Evaluation) -> list[Finding]:
    """Nothing is scored here, so leave out what is only about the rules."""
    return [each for each in run.input_findings if each.code not in ON_THE_RULES]


def convert_to_dota(ground_truth: Any, predictions: Any, output: Path, options: InputOptions) -> Conversion:
    run = load(ground_truth, predictions, replace(options, iou_type="obb"), Scoring("obb", as_given="ground truth"))
    _refuse_part_of_an_image(run)
    with staged(output) as draft:
        renamed = dota.write_results(run.gt, run.predictions, draft)
    return Conversion(
        output=output,
        format="dota-results",
        records=len(run.predictions),
        images=len(run.gt.images),
        _findings=(*_on_the_input(run), *renamed),
        _input=run.description,
    )


def convert_ground_truth(ground_truth: Any, output: Path, to: Target, options: InputOptions) -> Conversion:
    others = {
        name: value
        for name, value in vars(InputOptions()).items()
        if name not in ("iou_type", "allow", "where", "attributes", *RECORDED)
    }
    if unused := [name for name, default in others.items() if getattr(options, name) != default]:
        raise OptionError(f"{flag(unused[0])} applies only to predictions, and cannot change the ground truth.")
    split = options.split or "val"
    if split != safe_name(split):
        raise OptionError(f"{flag('split')} is {split!r}, which cannot be the name of a folder.")
    is_json, refusal = (
        output.suffix.lower() == ".json",
        f"The output is {str(output)!r}, but {to} ground truth must be written to",
    )
    if to == "coco" and not is_json:
        raise OptionError(
            f"{refusal} a .json file. To write a folder, add {flag(to='yolo')}, {flag(to='voc')} or {flag(to='dota')}."
        )
    if to != "coco" and (is_json or output.is_file()):
        raise OptionError(f"{refusal} a new folder.")
    options = replace(options, iou_type="obb") if to == "dota" else options
    # YOLO takes no mask from a crowd, which therefore need not have one: `writers.yolo` checks the other objects.
    gt = read_ground_truth(ground_truth, replace(options, iou_type=None) if options.shape == "masks" else options)
    gt = _where(gt, options)
    on_reading = settle(
        gt.findings, options.allow, {name for name, value in vars(options).items() if value is not None}
    )
    pictures: list[Path | None] = [None] * len(gt.images)
    outside: list[Finding] = []
    with suppress(InputError) if to == "coco" else nullcontext():  # A COCO file can do without its images.
        pictures, outside = find_photos(ground_truth, gt, options)
    gt, dropped = (gt, []) if to == "coco" else without_parent(gt)
    note_inputs([options.names])
    with staged(output) as draft:
        writer = import_module(f"cocobridge._io.writers.{to}")
        lost = writer.write(Export(gt, options.shape, split, pictures), draft)
    lost += [] if to == "coco" else outside
    return Conversion(
        output=output,
        format=to,
        records=len(gt) - (int(gt.crowd.sum()) if to == "yolo" else 0),
        images=len(gt.images),
        _findings=(*on_reading, *dropped, *lost, *contradicted_sizes(gt, pictures, in_fractions=to == "yolo")),
        _input=f"Read {counted(len(gt), 'object')} in {counted(len(gt.images), 'image')} as {gt.format}.",
    )
