"""SAHI's `PredictionResult`, `predict` and COCO evaluation. Labels are the category ids.

SAHI keeps a mask as polygons and derives the box from them, so with masks neither is quite the one given.
"""

import shutil

import numpy as np
import pycocotools.cocoeval
from sahi.models.base import DetectionModel
from sahi.predict import predict
from sahi.prediction import ObjectPrediction, PredictionResult
from sahi.scripts import coco_evaluation
from sahi.utils.cv import get_coco_segmentation_from_bool_mask

from tests.live.frameworks import common


def live(gt, detections):
    classes = common.classes(gt)
    return [
        PredictionResult(list(_objects(output, classes)), np.zeros((*output.shape, 3), np.uint8))
        for output in common.outputs(gt, detections, list(classes))
    ]


def _objects(output, classes):
    for row, label in enumerate(output.labels):
        id_, name = list(classes.items())[label]
        polygons = None if output.masks is None else get_coco_segmentation_from_bool_mask(output.masks[row])
        box, score = output.boxes[row].tolist(), float(output.scores[row])
        yield ObjectPrediction(box, id_, name, polygons, score, shift_amount=[0, 0], full_shape=list(output.shape))


class Replay(DetectionModel):
    """A model that answers each image with the next of the results it was given."""

    def set_model(self, model, **_):
        self.model = iter(model)

    def load_model(self):
        raise NotImplementedError("pass the results as `model`")

    def perform_inference(self, image):
        self._original_predictions = next(self.model)

    def _create_object_prediction_list_from_original_predictions(self, **_):
        self._object_prediction_list_per_image = [self._original_predictions.object_prediction_list]


def evaluate(gt, detections, out=None, **options):
    """SAHI scores one IoU type at a time. `eval.json` is that of masks if there are any, and so is `metrics`."""
    model = Replay(model=live(gt, detections), confidence_threshold=0, device="cpu")
    with common.scratch(out) as out, common.captured(), common.recorded(pycocotools.cocoeval, "COCOeval") as made:
        common.write_json("gt.json", gt)
        common.write_images(gt, "images")
        predict(
            model, source="images", dataset_json_path="gt.json", no_sliced_prediction=True, novisual=True, verbose=0
        )
        result = shutil.copy("runs/predict/exp/result.json", out)
        for kind in common.box_and_mask_types(detections):
            report = coco_evaluation.evaluate("gt.json", result, type=kind, return_dict=True, **options)
    unrounded = {}
    for evaluation in made:
        ap75, ap50 = map(float, evaluation.stats[1:3])
        unrounded[evaluation.params.iouType] = common.cocoeval_figures(evaluation, gt) | {"AP50": ap50, "AP75": ap75}
    versions = common.versions("sahi", "pycocotools")
    return {"versions": versions, "scale": 1, "metrics": dict(report["eval_results"]), "unrounded": unrounded}
