"""An evaluator for Detectron2's trainers and `inference_on_dataset`."""

from collections.abc import Mapping, Sequence
from typing import Any

from cocobridge._core.result import Result
from cocobridge.integrations._common import Scorer, importing, is_of_masks

with importing(
    "detectron2", "Install Detectron2 as its own guide says, or with: conda install -c conda-forge detectron2"
):
    from detectron2.data import DatasetCatalog, MetadataCatalog
    from detectron2.data.datasets.coco import convert_to_coco_dict
    from detectron2.evaluation import DatasetEvaluator
    from detectron2.utils.comm import is_main_process
    from detectron2.utils.file_io import PathManager

__all__ = ["BridgeEvaluator"]

_FIELDS = {"segm": "pred_masks", "keypoints": "pred_keypoints"}


class BridgeEvaluator(DatasetEvaluator):  # type: ignore[misc]
    """Report COCO's metrics and the operating point from 0 to 100, under keys such as `cocobridge_bbox/AP`.

    Args:
        ground_truth: The name of a registered data set, or anything that `evaluate` takes.
        iou_type: One IoU type or several. By default: the boxes, and the masks and keypoints if the model has them.
        distributed: Gather the outputs of all ranks, as `COCOEvaluator` does.
        **options: Those of `Evaluator`, such as `score_threshold`.
    """

    def __init__(
        self, ground_truth: Any, iou_type: str | Sequence[str] | None = None, distributed: bool = True, **options: Any
    ) -> None:
        if isinstance(ground_truth, str) and (ground_truth in DatasetCatalog or ground_truth in MetadataCatalog):
            ground_truth, numbering = _registered(ground_truth)
            options = options if options.keys() & {"class_map", "labels", "names"} else numbering | options
        self._scorer, self._distributed = Scorer(ground_truth, iou_type, options), distributed

    @property
    def results(self) -> dict[str, Result]:
        """The latest `Result` of each IoU type that could be scored."""
        return self._scorer.results

    def reset(self) -> None:
        self._scorer.reset()

    def process(self, inputs: Sequence[Mapping[str, Any]], outputs: Sequence[Mapping[str, Any]]) -> None:
        def batch(iou_type: str) -> dict[str, Any]:
            left_out = {"pred_boxes": None} if is_of_masks(iou_type) else {}
            found = [output["instances"].get_fields() | left_out for output in outputs]
            return {"predictions": found, "image_ids": [each["image_id"] for each in inputs]}

        fields = {name for each in outputs if "instances" in each for name in each["instances"].get_fields()}
        self._scorer.update(batch, [iou_type for iou_type, name in _FIELDS.items() if name in fields])

    def evaluate(self) -> dict[str, dict[str, float]]:
        """Return the metrics on the main process. The other ranks get none, as Detectron2 expects."""
        metrics = self._scorer.finish(gather=self._distributed, scale=100)
        if self._distributed and not is_main_process():
            return {}
        return {f"cocobridge_{iou_type}": values for iou_type, values in metrics.items()}


def _registered(name: str) -> tuple[Any, dict[str, Any]]:
    """Return a data set's ground truth, and the options that say what the model's class numbers mean."""
    metadata = MetadataCatalog.get(name)
    file, numbers = metadata.get("json_file"), metadata.get("thing_dataset_id_to_contiguous_id")
    truth = convert_to_coco_dict(name) if file is None else PathManager.get_local_path(str(file))
    return truth, {"class_map": {number: category for category, number in numbers.items()}} if numbers else {}
