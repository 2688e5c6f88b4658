"""supervision's `Detections` and `MeanAveragePrecision`. Labels are positions among the sorted category ids."""

import numpy as np
from supervision import Detections
from supervision.metrics import MeanAveragePrecision, MetricTarget

from tests.live.frameworks import common

TARGETS = {"bbox": MetricTarget.BOXES, "segm": MetricTarget.MASKS}


def live(gt, detections):
    classes = common.classes(gt)
    names = np.array(list(classes.values()))
    return [
        Detections(output.boxes, output.masks, output.scores, output.labels, data={"class_name": names[output.labels]})
        for output in common.outputs(gt, detections, list(classes))
    ]


def targets(gt):
    """The ground truth as `update` takes it, `iscrowd` and `area` included."""
    truth = live(gt, gt["annotations"])
    for target, records in zip(truth, common.group(gt, gt["annotations"]).values(), strict=True):
        target.confidence = None
        target.data |= {key: np.array([record[key] for record in records]) for key in ("iscrowd", "area")}
    return truth


def evaluate(gt, detections, out=None, **options):
    """Each IoU type gets a metric of its own, and an entry in `metrics`. No files are saved."""
    predictions, truth, names = live(gt, detections), targets(gt), list(common.classes(gt).values())
    metrics, unrounded = {}, {}
    for kind in common.box_and_mask_types(detections):
        result = MeanAveragePrecision(TARGETS[kind], **options).update(predictions, truth).compute()
        metrics[kind] = {key: float(getattr(result, key)) for key in ("map50_95", "map50", "map75")}
        for size in ("small", "medium", "large"):
            metrics[kind][size] = float(getattr(result, f"{size}_objects").map50_95)
        rows = zip(result.matched_classes, result.ap_per_class, strict=True)
        per_class = {names[label]: aps.mean(dtype=float) for label, aps in rows}
        unrounded[kind] = common.metrics(result.map50_95, result.map50, result.map75, per_class)
    return {"versions": common.versions("supervision"), "scale": 1, "metrics": metrics, "unrounded": unrounded}
