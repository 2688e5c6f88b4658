"""A metric for MMEngine's runners. Importing this module registers it for MMDetection and its relatives."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from cocobridge._core.errors import InputError, OptionError
from cocobridge._core.options import is_path
from cocobridge._core.result import Result
from cocobridge._engine.geometry import AP_NAMES
from cocobridge._io.files.source import Source
from cocobridge.integrations._common import Scorer, importing, is_of_masks

with importing("mmengine", "Run: pip install mmengine torch"):
    from mmengine.evaluator import BaseMetric
    from mmengine.fileio import load
    from mmengine.registry import METRICS

__all__ = ["BridgeMetric"]

_OWN_NAMES = dict(zip(AP_NAMES, ("mAP", "mAP_50", "mAP_75", "mAP_s", "mAP_m", "mAP_l"), strict=True))
"""`CheckpointHook` needs to be told that higher is better for these metrics."""


class BridgeMetric(BaseMetric):  # type: ignore[misc]
    """Report COCO's metrics and the operating point, under keys such as `cocobridge/bbox_mAP`.

    It takes the arguments that a config inherits for `CocoMetric`.

    Args:
        ann_file: The ground truth, in any form that `evaluate` takes.
        metric: One IoU type or several. By default: the boxes, and the masks if the model has them.
        format_only: It has to be false, since no file is written.
        backend_args: MMEngine's, for a COCO file that is not on a local disk.
        prefix: What the keys start with.
        **options: Those of `Evaluator`, such as `score_threshold`.
    """

    default_prefix = "cocobridge"

    def __init__(
        self,
        ann_file: Any,
        metric: str | Sequence[str] | None = None,
        format_only: bool = False,
        backend_args: Mapping[str, Any] | None = None,
        prefix: str | None = None,
        **options: Any,
    ) -> None:
        super().__init__(prefix=prefix)
        if format_only:
            raise OptionError("BridgeMetric writes no file. For format_only=True, use CocoMetric.")
        self._truth = load(ann_file, backend_args=backend_args) if backend_args else ann_file
        self._iou_types, self._options = options.pop("iou_type", metric), options
        self._scorer = Scorer(self._truth, self._iou_types, options)
        self._is_coco = False

    @property
    def latest(self) -> dict[str, Result]:
        """The latest `Result` of each IoU type that could be scored. MMEngine has its own use for `results`."""
        return self._scorer.results

    @property
    def dataset_meta(self) -> Any:
        return self._dataset_meta

    @dataset_meta.setter
    def dataset_meta(self, meta: Any) -> None:
        """From a COCO file, the model learns the categories in `classes`, numbered in the order of the file."""
        self._dataset_meta, coco = meta, _as_coco(self._truth)
        self._is_coco, classes = coco is not None, list((meta or {}).get("classes") or ())
        if not classes or self._options.keys() & {"class_map", "labels", "names"}:
            return
        if coco is None:
            self._scorer = Scorer(self._truth, self._iou_types, self._options | {"names": classes})
            return
        kept = [each for each in coco["categories"] if each.get("name") in classes]
        if 0 < len(kept) < len(coco["categories"]):
            ids = {each["id"] for each in kept}
            objects = [each for each in coco["annotations"] if each.get("category_id") in ids]
            self._scorer = Scorer({**coco, "categories": kept, "annotations": objects}, self._iou_types, self._options)

    def process(self, data_batch: Any, data_samples: Sequence[Mapping[str, Any]]) -> None:
        def batch(iou_type: str) -> dict[str, Any]:
            left_out = {"bboxes": None} if is_of_masks(iou_type) else {}
            found = [{**each, "pred_instances": {**each["pred_instances"], **left_out}} for each in data_samples]
            ids = [each["img_id"] for each in data_samples] if self._is_coco else None
            return {"predictions": found, "image_ids": ids}

        has_masks = any("masks" in each.get("pred_instances", ()) for each in data_samples)
        self._scorer.update(batch, ["segm"] if has_masks else [])

    def evaluate(self, size: int) -> dict[str, float]:
        """Return the metrics on every rank. `size` is not needed, as a sampler's repeats are known by their ids."""
        return {f"{self.prefix}/{name}": value for name, value in self.compute_metrics(self.results).items()}

    def compute_metrics(self, results: list[Any]) -> dict[str, float]:
        return {
            f"{iou_type}_{_OWN_NAMES.get(name, name)}": value
            for iou_type, values in self._scorer.finish().items()
            for name, value in values.items()
        }


METRICS.register_module(module=BridgeMetric)


def _as_coco(truth: Any) -> Mapping[str, Any] | None:
    if is_path(truth) and str(truth).lower().endswith(".json"):
        with suppress(InputError):  # `Scorer` has warned of it.
            truth = Source.of(truth).json
    return truth if isinstance(truth, Mapping) and {"categories", "annotations"} <= truth.keys() else None
