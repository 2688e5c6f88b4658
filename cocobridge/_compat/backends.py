"""AP and AR computed by another library, on the input as cocobridge read it."""

from importlib.metadata import version
from typing import Any

import numpy as np

from cocobridge._compat.arrays import AccumulatedCurves
from cocobridge._compat.reference import ReferenceCOCO, ReferenceEval, quietly
from cocobridge._detection.result import Backend
from cocobridge._engine.matching import Matcher
from cocobridge._engine.rules import Rules
from cocobridge._engine.summary import metrics_of
from cocobridge._formats.writers.coco_dicts import ground_truth_as_dataset, results_as_records
from cocobridge._model.errors import OptionError


def score_with(name: str, matcher: Matcher, rules: Rules) -> tuple[AccumulatedCurves, Backend]:
    coco_class, evaluator_class = _classes(name)
    gt, detections = matcher.gt, matcher.detections
    if gt.difficult.any():
        raise OptionError(
            f"{name} cannot leave out the difficult or ignored objects of {gt.source}. Use --backend native."
        )
    truth = ground_truth_as_dataset(gt)
    found = {**truth, "annotations": results_as_records(gt, detections)}
    for number, (record, area) in enumerate(zip(found["annotations"], detections.area.tolist(), strict=True), 1):
        record.update(id=number, area=area, iscrowd=0)
    if matcher.iou_type == "bbox" and detections.given_boxes_xywh is None:
        for record, box in zip(found["annotations"], detections.boxes_xywh.tolist(), strict=True):
            record["bbox"] = box
    caps = sorted({metric.cap for metric in metrics_of(rules, matcher.iou_type).values() if metric.cap})
    with quietly():
        evaluator = evaluator_class(
            *(_indexed(coco_class, _numbered(each, gt)) for each in (truth, found)), matcher.iou_type
        )
        evaluator.params.maxDets, evaluator.params.kpt_oks_sigmas = caps, np.asarray(matcher.sigmas)
        evaluator.evaluate()
        evaluator.accumulate()
    return AccumulatedCurves(evaluator.eval, caps), Backend(name, version(name))


def _classes(name: str) -> tuple[Any, Any]:
    if name == "pycocotools":
        return ReferenceCOCO, ReferenceEval
    try:
        from faster_coco_eval import COCO, COCOeval_faster
    except ImportError:
        raise OptionError("faster-coco-eval is not installed. Run: pip install faster-coco-eval") from None
    return COCO, COCOeval_faster


def _numbered(dataset: dict[str, Any], gt: Any) -> dict[str, Any]:
    """Replace ids, which may be text, by numbers in the same order."""
    image_of, class_of = ({key: number for number, key in enumerate(ids, 1)} for ids in (gt.images.ids, gt.classes.ids))
    for record in dataset["annotations"]:
        record["image_id"], record["category_id"] = image_of[record["image_id"]], class_of[record["category_id"]]
    return {
        "images": [{**image, "id": image_of[image["id"]]} for image in dataset["images"]],
        "categories": [{**category, "id": class_of[category["id"]]} for category in dataset["categories"]],
        "annotations": dataset["annotations"],
    }


def _indexed(coco_class: Any, dataset: dict[str, Any]) -> Any:
    coco = coco_class()
    coco.dataset = dataset
    coco.createIndex()
    return coco
