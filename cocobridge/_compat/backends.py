"""AP and AR computed by another library, on the input as cocobridge read it."""

from dataclasses import replace
from importlib.metadata import version
from typing import Any

from cocobridge._compat.arrays import IOU_TYPES, AccumulatedCurves
from cocobridge._compat.reference import ReferenceCOCO, ReferenceEval, quietly
from cocobridge._detection.evaluation import Evaluation
from cocobridge._detection.result import BACKENDS, Backend, Result
from cocobridge._engine.summary import metrics_of
from cocobridge._formats.writers.coco_dicts import ground_truth_as_dataset, results_as_records
from cocobridge._model.errors import OptionError


def score_with(name: str, run: Evaluation) -> Result:
    if name not in BACKENDS:
        raise OptionError(f"backend is {name!r}; choose from {', '.join(BACKENDS)}.")
    if run.benchmark.has_own_keys:
        raise OptionError(f"{name} knows COCO's rules alone. Use --backend native with --rules {run.benchmark.label}.")
    if run.geometry.name not in IOU_TYPES:
        raise OptionError(f"{name} is run on {', '.join(IOU_TYPES)} alone. Use --backend native.")
    coco_class, evaluator_class = _classes(name)
    gt, detections = run.gt, run.predictions
    if gt.outside is not None:
        raise OptionError(f"{name} cannot score a slice of objects. Use --backend native.")
    if gt.difficult.any():
        raise OptionError(
            f"{name} cannot leave out the difficult or ignored objects of {gt.source}. Use --backend native."
        )
    image_ids, class_ids = (tuple(range(1, len(each) + 1)) for each in (gt.images, gt.classes))  # Ours may be text.
    gt = replace(gt, images=replace(gt.images, ids=image_ids), classes=replace(gt.classes, ids=class_ids))
    truth = ground_truth_as_dataset(gt)
    found = {**truth, "annotations": results_as_records(gt, detections)}
    for number, (record, area) in enumerate(zip(found["annotations"], detections.area.tolist(), strict=True), 1):
        record.update(id=number, area=area, iscrowd=0)
    if detections.given_boxes_xywh is None:
        for record, box in zip(found["annotations"], detections.boxes_xywh.tolist(), strict=True):
            record["bbox"] = box
    caps = sorted({metric.cap for metric in metrics_of(run.rules, run.geometry).values() if metric.cap})
    if not run.rules.max_dets:
        caps.append(max(len(detections), *caps) + 1)
    with quietly():
        evaluator = evaluator_class(_indexed(coco_class, truth), _indexed(coco_class, found), run.geometry.name)
        evaluator.params.maxDets, evaluator.params.kpt_oks_sigmas = caps, run.geometry.sigmas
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
