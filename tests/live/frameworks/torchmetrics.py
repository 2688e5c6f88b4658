"""torchvision-style dicts and torchmetrics' `MeanAveragePrecision`. Labels are the category ids."""

import torch
from torchmetrics.detection import MeanAveragePrecision

from tests.live.frameworks import common


def live(gt, detections):
    ids = list(common.classes(gt))
    dicts = []
    for output in common.outputs(gt, detections, ids):
        fields = {"boxes": output.boxes, "scores": output.scores, "masks": output.masks, "keypoints": output.keypoints}
        tensors = {key: torch.from_numpy(values) for key, values in fields.items() if values is not None}
        dicts.append(tensors | {"labels": torch.tensor(ids)[output.labels]})
    return dicts


def targets(gt):
    """The ground truth as `update` takes it, `iscrowd` and `area` included."""
    by_image = common.group(gt, gt["annotations"]).values()
    return [
        {key: values for key, values in target.items() if key != "scores"}
        | {key: torch.tensor([record[key] for record in records]) for key in ("iscrowd", "area")}
        for target, records in zip(live(gt, gt["annotations"]), by_image, strict=True)
    ]


def evaluate(gt, detections, out=None, **options):
    """Each IoU type gets a metric of its own, and an entry in `metrics`. No files are saved."""
    predictions, truth, names = live(gt, detections), targets(gt), common.classes(gt)
    metrics, unrounded = {}, {}
    for kind in common.box_and_mask_types(detections):
        metric = MeanAveragePrecision(iou_type=kind, **{"class_metrics": True} | options)
        metric.update(predictions, truth)
        result = metric.compute()
        labels, aps = (result[key].reshape(-1).tolist() for key in ("classes", "map_per_class"))
        per_class = {names[label]: ap for label, ap in zip(labels, aps, strict=False)}
        metrics[kind] = {key: value.tolist() for key, value in result.items() if torch.is_tensor(value)}
        unrounded[kind] = common.metrics(result["map"], result["map_50"], result["map_75"], per_class)
    versions = common.versions("torchmetrics", "pycocotools", "torch")
    return {"versions": versions, "scale": 1, "metrics": metrics, "unrounded": unrounded}
