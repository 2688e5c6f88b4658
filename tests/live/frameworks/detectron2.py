"""Detectron2's `Instances` and `COCOEvaluator`. Labels are positions among the sorted category ids."""

import logging
import shutil
import uuid
from pathlib import Path
from types import SimpleNamespace

import torch
from detectron2.data import MetadataCatalog
from detectron2.engine.hooks import EvalHook
from detectron2.evaluation import COCOEvaluator, print_csv_format
from detectron2.structures import Boxes, Instances
from detectron2.utils.events import EventStorage, JSONWriter

from tests.live.frameworks import common, stubs

stubs.quieten_detectron2()

LOG_FORMAT = logging.Formatter("[%(asctime)s] %(name)s %(levelname)s: %(message)s", datefmt="%m/%d %H:%M:%S")


def live(gt, detections):
    return [_instances(output) for output in common.outputs(gt, detections, list(common.classes(gt)))]


def _instances(output):
    instances = Instances(output.shape)
    instances.pred_boxes = Boxes(torch.from_numpy(output.boxes))
    instances.scores = torch.from_numpy(output.scores)
    instances.pred_classes = torch.from_numpy(output.labels)
    if output.masks is not None:
        instances.pred_masks = torch.from_numpy(output.masks)
    if output.keypoints is not None:  # Detectron2 counts from pixel corners and takes the half off on export.
        instances.pred_keypoints = torch.from_numpy(output.keypoints) + torch.tensor([0.5, 0.5, 0])
    return instances


def register(gt, json_file):
    """Save `gt`, enter it in the metadata catalogue, and give the name that evaluators know it by."""
    name, classes = f"synthetic_{uuid.uuid4().hex}", common.classes(gt)
    common.write_json(json_file, gt)
    MetadataCatalog.get(name).set(
        json_file=str(json_file),
        thing_classes=list(classes.values()),
        thing_dataset_id_to_contiguous_id={id_: label for label, id_ in enumerate(classes)},
    )
    return name


def evaluate(gt, detections, out=None, **options):
    with common.scratch(out) as out:
        with common.captured(logging.getLogger("detectron2"), LOG_FORMAT) as console:
            evaluator = COCOEvaluator(register(gt, "gt.json"), output_dir="output", **options)
            evaluator.reset()
            for image, instances in zip(gt["images"], live(gt, detections), strict=True):
                evaluator.process([{"image_id": image["id"]}], [{"instances": instances}])
            metrics = evaluator.evaluate()
            print_csv_format(metrics)
        _write_metrics(metrics, "output/metrics.json")
        Path("output/console.txt").write_text(console.getvalue())
        shutil.copytree("output", out, dirs_exist_ok=True)
    return {
        "versions": common.versions("detectron2", "pycocotools", "torch"),
        "scale": 100,
        "metrics": dict(metrics),
        "unrounded": {kind: _figures(values, gt) for kind, values in metrics.items()},
    }


def _write_metrics(metrics, path):
    """As at the end of training: the evaluation hook stores the figures and the JSON writer saves them."""
    with EventStorage() as storage:
        hook = EvalHook(0, lambda: metrics)
        hook.trainer = SimpleNamespace(storage=storage, iter=0, max_iter=1)
        hook.after_train()
        writer = JSONWriter(path)
        writer.write()
        writer.close()


def _figures(values, gt):
    """A single class has no key of its own."""
    per_class = {name: values.get(f"AP-{name}", values["AP"]) / 100 for name in common.classes(gt).values()}
    return common.metrics(values["AP"] / 100, values["AP50"] / 100, values["AP75"] / 100, per_class)
