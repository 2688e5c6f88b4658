"""MMDetection's `DetDataSample` and `CocoMetric`. Labels are positions in the annotation file's list of categories."""

import shutil
import uuid
from pathlib import Path

import torch
from mmdet.apis import DetInferencer
from mmdet.evaluation import CocoMetric, DumpDetResults
from mmdet.evaluation.metrics import coco_metric
from mmdet.structures import DetDataSample
from mmengine.evaluator import Evaluator
from mmengine.logging import MMLogger
from mmengine.model import BaseModel
from mmengine.runner import Runner
from mmengine.structures import InstanceData
from torch.utils.data import DataLoader

from tests.live.frameworks import common


def live(gt, detections):
    ids = [category["id"] for category in gt["categories"]]
    return [_sample(output) for output in common.outputs(gt, detections, ids)]


def _sample(output):
    fields = {"bboxes": output.boxes, "scores": output.scores, "labels": output.labels, "masks": output.masks}
    sample = DetDataSample(
        metainfo={
            "img_id": output.image["id"],
            "img_path": f"images/{output.image['file_name']}",
            "ori_shape": output.shape,
            "img_shape": tuple(2 * side for side in output.shape),
            "scale_factor": (2.0, 2.0),
        }
    )
    sample.pred_instances = InstanceData(**{k: torch.from_numpy(v) for k, v in fields.items() if v is not None})
    return sample


def dataset_meta(gt):
    return {"classes": tuple(category["name"] for category in gt["categories"])}


def evaluate(gt, detections, out=None, **options):
    """Also gives `unrounded_stats`. With `out`, the metric runs inside a `Runner`.

    If the categories are not listed in id order, mmdet puts the wrong names on its per-class figures in `metrics`.
    `unrounded` has the right ones.
    """
    samples, kinds = live(gt, detections), common.box_and_mask_types(detections)
    with common.scratch(out) as folder, common.recorded(coco_metric, "COCOeval") as evaluations:
        common.write_json("gt.json", gt)
        with common.captured(MMLogger.get_current_instance()):
            settings = {"metric": kinds, "classwise": True, "outfile_prefix": str(folder / "results")}
            metric = CocoMetric("gt.json", **settings | options)
            metric.dataset_meta = dataset_meta(gt)
            metrics = _test(metric, samples, folder) if out else Evaluator(metric).offline_evaluate(samples)
    by_kind = {evaluation.params.iouType: evaluation for evaluation in evaluations}
    return {
        "versions": common.versions("mmdet", "mmengine", "mmcv-lite", "pycocotools", "torch"),
        "scale": 1,
        "metrics": {key: value for key, value in metrics.items() if key.startswith("coco/")},
        "unrounded": {kind: common.cocoeval_figures(evaluation, gt) for kind, evaluation in by_kind.items()},
        "unrounded_stats": {kind: list(map(float, evaluation.stats)) for kind, evaluation in by_kind.items()},
    }


class Replay(BaseModel):
    """A model that answers with the samples it is given."""

    def forward(self, inputs, data_samples, mode):
        return data_samples


def _test(metric, samples, out):
    """Save what `tools/test.py --out results.pkl` and `DetInferencer` would."""
    loader = DataLoader(samples, collate_fn=lambda batch: {"inputs": [], "data_samples": batch})
    evaluator = Evaluator([metric, DumpDetResults("results.pkl")])
    with common.captured() as console:
        settings = {"test_dataloader": loader, "test_cfg": {}, "test_evaluator": evaluator}
        runner = Runner(Replay(), "work", experiment_name=uuid.uuid4().hex, **settings)
        console.seek(0)  # The description of the machine is left out.
        console.truncate()
        metrics = runner.test()
    (out / "console.txt").write_text(console.getvalue())
    shutil.copy("results.pkl", out)
    shutil.copy(Path(runner.log_dir, f"{runner.timestamp}.json"), out / "test_metrics.json")
    for sample in samples:
        DetInferencer.pred2dict(None, sample, str(out / "inferencer"))
    return metrics
