"""AP and AR computed by another library, on the input as cocobridge read it."""

from dataclasses import replace
from importlib.metadata import version
from typing import Any

import numpy as np

from cocobridge._core.advice import flag
from cocobridge._core.errors import OptionError
from cocobridge._core.result import Backend, Result
from cocobridge._engine.summary import metrics_of
from cocobridge._io.writers.coco import ground_truth_as_dataset, results_as_records
from cocobridge._tasks.detection.compat.arrays import IOU_TYPES, AccumulatedCurves
from cocobridge._tasks.detection.compat.reference import ReferenceCOCO, ReferenceEval, quietly
from cocobridge._tasks.detection.evaluation import Evaluation


def score_with(name: str, run: Evaluation) -> Result:
    if run.benchmark.has_own_keys:
        raise OptionError(
            f"{name} supports only COCO's rules. Use {flag(backend='native')} with {flag(rules=run.benchmark.label)}."
        )
    if run.geometry.name not in IOU_TYPES:
        raise OptionError(f"{name} supports only {', '.join(IOU_TYPES)}. Use {flag(backend='native')}.")
    coco_class, evaluator_class = _classes(name)
    gt, detections = run.gt, run.predictions
    if gt.outside is not None:
        raise OptionError(f"{name} cannot score a slice of objects. Use {flag(backend='native')}.")
    image_ids, class_ids = (tuple(range(1, len(each) + 1)) for each in (gt.images, gt.classes))  # Use numeric ids.
    gt = replace(gt, images=replace(gt.images, ids=image_ids), classes=replace(gt.classes, ids=class_ids))
    truth = ground_truth_as_dataset(gt)
    found = {**truth, "annotations": results_as_records(gt, detections)}
    for number, (record, area) in enumerate(zip(found["annotations"], detections.area.tolist(), strict=True), 1):
        record.update(id=number, area=area, iscrowd=0)
    if detections.given_boxes_xywh is None:
        for record, box in zip(found["annotations"], detections.boxes_xywh.tolist(), strict=True):
            record["bbox"] = box
    # For "no cap", use the largest count in any image, because faster-coco-eval reserves memory for the whole cap.
    fullest = int(run.matcher.ranking.rank.max(initial=0)) + 1
    caps = sorted({metric.cap or fullest for metric in metrics_of(run.rules, run.geometry).values()})
    with quietly():
        results = _indexed(coco_class, found)
        evaluator = evaluator_class(_indexed(coco_class, truth), results, run.geometry.name)
        params = evaluator.params
        params.catIds, params.maxDets, params.kpt_oks_sigmas = list(class_ids), caps, run.geometry.sigmas
        params.iouThrs, params.recThrs = np.array(run.rules.iou_thresholds), np.array(run.rules.recall_grid)
        params.areaRng = [[size.low, size.high] for size in run.rules.size_ranges]
        params.areaRngLbl = [size.name for size in run.rules.size_ranges]
        if gt.difficult.any():
            # A difficult object is matched as a crowd is, but its overlaps are those of an ordinary object.
            ordinary = evaluator
            ordinary._prepare()
            as_crowds = ground_truth_as_dataset(replace(gt, crowd=gt.crowd | gt.difficult))
            evaluator = evaluator_class(_indexed(coco_class, as_crowds), results, run.geometry.name)
            evaluator.params, evaluator.computeIoU = params, ordinary.computeIoU
        evaluator.evaluate()
        evaluator.accumulate()
    return run.result_from(AccumulatedCurves(evaluator.eval, caps), Backend(name, version(name)))


def _classes(name: str) -> tuple[Any, Any]:
    if name == "pycocotools":
        return ReferenceCOCO, ReferenceEval
    try:
        from faster_coco_eval import COCO, COCOeval_faster
    except ImportError:
        raise OptionError("faster-coco-eval is not installed. Run: pip install faster-coco-eval") from None
    return COCO, COCOeval_faster


def _indexed(coco_class: Any, dataset: dict[str, Any]) -> Any:
    coco = coco_class()
    coco.dataset = dataset
    coco.createIndex()
    return coco
