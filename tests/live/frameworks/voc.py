"""PASCAL VOC's rules as MMDetection's `VOCMetric` applies them. Crowds are its difficult objects."""

import torch
from mmdet.evaluation import VOCMetric
from mmdet.evaluation.metrics import voc_metric
from mmengine.evaluator import Evaluator
from mmengine.logging import MMLogger
from mmengine.structures import InstanceData

from tests.live.frameworks import common, mmdet


def live(gt, detections):
    """MMDetection's samples, with the ground truth in them."""
    samples = mmdet.live(gt, detections)
    for field, crowd in (("gt_instances", 0), ("ignored_instances", 1)):
        records = [record for record in gt["annotations"] if record["iscrowd"] == crowd]
        for sample, truth in zip(
            samples, common.outputs(gt, records, [c["id"] for c in gt["categories"]]), strict=True
        ):
            setattr(
                sample, field, InstanceData(bboxes=torch.from_numpy(truth.boxes), labels=torch.from_numpy(truth.labels))
            )
    return samples


def evaluate(gt, detections, out=None, **options):
    """`eval_mode` is "11points" or "area". VOC has no AP over thresholds, so a class's figure is its AP50."""
    metric = VOCMetric([0.5, 0.75], **options)
    metric.dataset_meta = mmdet.dataset_meta(gt)
    with common.captured(MMLogger.get_current_instance()), common.recorded(voc_metric, "eval_map") as calls:
        metrics = Evaluator(metric).offline_evaluate(live(gt, detections))
    (ap50, classes), (ap75, _) = calls
    rows = zip(metric.dataset_meta["classes"], classes, strict=True)
    per_class = {name: float(row["ap"]) for name, row in rows if row["num_gts"]}
    return {
        "versions": common.versions("mmdet"),
        "scale": 1,
        "metrics": metrics,
        "unrounded": {"bbox": {"AP50": ap50, "AP75": ap75, "per_class": per_class}},
    }
