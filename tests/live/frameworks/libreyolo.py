"""LibreYOLO's `Results` and the scoring half of its validators. Labels are positions among the sorted category ids."""

import shutil
from types import SimpleNamespace

import torch
from libreyolo.utils.results import Boxes, Keypoints, Masks, Results
from libreyolo.validation import ValidationConfig
from libreyolo.validation.coco_evaluator import COCOEvaluator
from libreyolo.validation.detection_validator import DetectionValidator, SegmentationValidator
from libreyolo.validation.pose_validator import PoseValidator

from tests.live.frameworks import common


def live(gt, detections):
    classes = common.classes(gt)
    return [_results(output, classes) for output in common.outputs(gt, detections, list(classes))]


def _results(output, classes):
    boxes, scores, labels = (torch.from_numpy(array).float() for array in (output.boxes, output.scores, output.labels))
    return Results(
        Boxes(boxes, scores, labels, orig_shape=output.shape),
        output.shape,
        path=f"images/{output.image['file_name']}",
        names=dict(enumerate(classes.values())),
        masks=None if output.masks is None else Masks(torch.from_numpy(output.masks), output.shape),
        keypoints=None if output.keypoints is None else Keypoints(torch.from_numpy(output.keypoints), output.shape),
    )


def evaluate(gt, detections, out=None, **options):
    """`metrics` is what `model.val()` returns, without the timings. With keypoints, boxes are not scored."""
    kinds = common.iou_types(detections)
    with common.scratch(out) as out, common.captured():
        config = ValidationConfig(data="data.yaml", device="cpu", save_json=True, save_plots=False, verbose=False)
        validate = _validate_poses if "keypoints" in kinds else _validate
        metrics, evaluations = validate(gt, detections, config, out, options)
    return {
        "versions": common.versions("libreyolo", "faster-coco-eval", "pycocotools"),
        "scale": 1,
        "metrics": {key: value for key, value in metrics.items() if key.startswith("metrics/")},
        "unrounded": {each.params.iouType: common.cocoeval_figures(each, gt) for each in evaluations},
    }


def _validate(gt, detections, config, out, options):
    ids = list(common.classes(gt))
    settings = {"label_to_category_id": dict(enumerate(ids)), "faster_coco_eval": config.faster_coco_eval} | options
    evaluators = [COCOEvaluator(common.load_coco(gt), kind, **settings) for kind in common.iou_types(detections)]
    for output in common.outputs(gt, detections, ids):
        found = {"boxes": output.boxes, "scores": output.scores, "classes": output.labels, "masks": output.masks}
        for evaluator in evaluators:
            evaluator.update(found, output.image["id"])
    model = SimpleNamespace(nb_classes=len(ids))
    validator = (SegmentationValidator if len(evaluators) > 1 else DetectionValidator)(model, config)
    validator.save_dir = out
    validator.coco_evaluator = validator.bbox_evaluator = evaluators[0]
    validator.mask_evaluator = evaluators[-1]
    return validator._compute_metrics(), [evaluator._last_coco_eval for evaluator in evaluators]


def _validate_poses(gt, detections, config, out, options):
    common.write_json("gt.json", gt)
    common.write_images(gt, "images")
    by_path = {results.path: results for results in live(gt, detections)}
    config = config.update(data=None, keypoints_json="gt.json", images_dir="images", save_dir="val", **options)
    validator = PoseValidator(lambda path, **_: by_path[path], config)
    metrics = validator.run()
    shutil.copy("val/predictions.json", out)
    return metrics, [validator._last_coco_eval]
