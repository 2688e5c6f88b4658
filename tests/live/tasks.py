"""The references of the other tasks, run on the generated scenes. As a script, this freezes their figures."""

import json
import runpy
import tempfile
from functools import cache
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

import numpy as np
import torch

import tests.live.frameworks  # noqa: F401 (it switches telemetry off)
from tests.support import FIXTURES
from tests.tasks.files import save, save_panoptic
from tests.tasks.scenes import NAMES, THINGS, scene

PACKAGES = ("scikit-learn", "scikit-image", "torchmetrics", "mmsegmentation", "detectron2", "libreyolo", "hotcoco")
RATES = ("precision", "recall", "f1")


def stacked(side):
    return np.stack(list(side.values()))


def validator(name, **fields):
    """Make a LibreYOLO validator without a model or a data set."""
    import libreyolo.validation

    made = object.__new__(getattr(libreyolo.validation, name))
    vars(made).update(config=SimpleNamespace(verbose=False), **fields)
    made._reset_validation_loss, made._validation_loss_metrics = (lambda: None), dict
    made._init_metrics()
    return made


def own_keys(metrics, *keys):
    return {key: metrics[f"metrics/{key}"] for key in keys}


@cache
def mmseg_metric(file, name):
    """The package of its metrics imports compiled operators that these two do not need."""
    folder = Path(find_spec("mmseg").origin).parent
    return runpy.run_path(folder / f"evaluation/metrics/{file}.py")[name]


def semantic_mmseg(truth, found):
    metric = mmseg_metric("iou_metric", "IoUMetric")
    pairs = zip(torch.tensor(stacked(found)).long(), torch.tensor(stacked(truth)).long(), strict=True)
    counts = (metric.intersect_and_union(*pair, len(NAMES), 255) for pair in pairs)
    each = metric.total_area_to_metrics(*(sum(c).double() for c in zip(*counts, strict=True)), ["mIoU", "mDice"])
    keys = {"mIoU": "IoU", "pixel_accuracy": "aAcc", "mAcc": "Acc", "mDice": "Dice"}
    return {ours: np.nanmean(each[theirs]) for ours, theirs in keys.items()}


def semantic_sklearn(truth, found, **options):
    from sklearn.metrics import f1_score, jaccard_score

    pixels = stacked(truth)[stacked(truth) != 255], stacked(found)[stacked(truth) != 255]
    return {
        "mIoU": jaccard_score(*pixels, average="macro", zero_division=0, **options),
        "mDice": f1_score(*pixels, average="macro", zero_division=0, **options),
        "fwIoU": jaccard_score(*pixels, average="weighted", zero_division=0, **options),
    }


def semantic_torchmetrics(truth, found):
    from torchmetrics.functional.classification import multiclass_jaccard_index

    maps = (torch.tensor(stacked(side)).long() for side in (found, truth))
    return {"mIoU": multiclass_jaccard_index(*maps, len(NAMES), ignore_index=255)}


def semantic_detectron2(truth, found):
    from detectron2.data import DatasetCatalog, MetadataCatalog
    from detectron2.evaluation import SemSegEvaluator

    with tempfile.TemporaryDirectory() as folder, patch.multiple(np, int=int, float=float, create=True):
        save(Path(folder), truth)
        records = [{"file_name": name, "sem_seg_file_name": f"{folder}/{name}.png"} for name in truth]
        DatasetCatalog.register(folder, lambda: records)
        MetadataCatalog.get(folder).set(stuff_classes=NAMES, ignore_label=255)
        evaluator = SemSegEvaluator(folder, distributed=False)
        evaluator.reset()
        scores = [torch.eye(len(NAMES))[each.astype(int)].permute(2, 0, 1) for each in found.values()]
        evaluator.process(records, [{"sem_seg": each} for each in scores])
        own = evaluator.evaluate()["sem_seg"]
    keys = {"mIoU": "mIoU", "pixel_accuracy": "pACC", "mAcc": "mACC", "fwIoU": "fwIoU"}
    return {ours: own[theirs] / 100 for ours, theirs in keys.items()}


def semantic_libreyolo(truth, found):
    own = validator(
        "SemanticValidator", _num_classes=len(NAMES), _ignore_index=255, _class_names=dict(enumerate(NAMES))
    )
    own._update_metrics(torch.tensor(stacked(found)), torch.tensor(stacked(truth)), None)
    return own_keys(own._compute_metrics(), "mIoU", "pixel_accuracy")


def panoptic_hotcoco(truth, found):
    """It stands in for panopticapi, which is on no package index."""
    from hotcoco.panoptic import pq_compute

    categories = [{"id": number, "name": name, "isthing": int(number in THINGS)} for number, name in enumerate(NAMES)]
    with tempfile.TemporaryDirectory() as folder:
        files = (save_panoptic(Path(folder, f"{n}.json"), side, categories) for n, side in enumerate((truth, found)))
        own = pq_compute(*map(str, files))
    groups = {"": "All", "_things": "Things", "_stuff": "Stuff"}
    return {key.upper() + end: own[group][key] for end, group in groups.items() for key in ("pq", "sq", "rq")}


def panoptic_libreyolo(truth, found):
    from libreyolo.validation.panoptic_quality import PanopticQuality

    own = PanopticQuality(thing_class_ids=set(THINGS))
    for name in truth:
        own.update(*truth[name], *found[name])
    return own_keys(own.compute(), "PQ", "SQ", "RQ", "PQ_things", "PQ_stuff")


def depth_mmseg(truth, found):
    own = mmseg_metric("depth_metric", "DepthMetric")()
    maps = (torch.tensor(stacked(side)).double()[:, None] for side in (truth, found))
    own.process({}, [{"gt_depth_map": {"data": a}, "pred_depth_map": {"data": b}} for a, b in zip(*maps, strict=True)])
    renamed = {"d1": "delta1", "d2": "delta2", "d3": "delta3"}
    return {renamed.get(key, key): value for key, value in own.compute_metrics(own.results).items()}


def depth_libreyolo(truth, found):
    own = validator("DepthValidator", model=SimpleNamespace(depth_encoding="depth"))
    own._update_metrics(torch.tensor(stacked(found)), torch.tensor(stacked(truth)), None)
    return own_keys(own._compute_metrics(), "abs_rel", "rmse", "delta1", "delta2", "delta3")


def restore_skimage(truth, found, **options):
    from skimage.metrics import peak_signal_noise_ratio, structural_similarity

    pairs = list(zip(truth.values(), found.values(), strict=True))
    return {
        "PSNR": np.mean([peak_signal_noise_ratio(*pair) for pair in pairs]),
        "SSIM": np.mean([structural_similarity(*pair, channel_axis=2, **options) for pair in pairs]),
    }


def channels_first(side):
    return torch.tensor(stacked(side)).permute(0, 3, 1, 2).double()


def restore_torchmetrics(truth, found):
    from torchmetrics.functional.image import peak_signal_noise_ratio, structural_similarity_index_measure

    pair = channels_first(found), channels_first(truth)
    return {
        "PSNR": peak_signal_noise_ratio(*pair, data_range=255),
        "SSIM": structural_similarity_index_measure(*pair, data_range=255),
    }


def restore_libreyolo(truth, found):
    own = validator("RestoreValidator")
    shapes = [{"orig_shape": each.shape[:2]} for each in truth.values()]
    own._update_metrics(channels_first(found) / 255, channels_first(truth) / 255, shapes)
    return own_keys(own._compute_metrics(), "PSNR", "SSIM")


def classify_sklearn(truth, found):
    from sklearn.metrics import precision_recall_fscore_support, top_k_accuracy_score

    labels, scores = stacked(truth), stacked(found)
    rates = precision_recall_fscore_support(labels, scores.argmax(axis=1), average="macro", zero_division=0)
    top = {f"accuracy_top{k}": top_k_accuracy_score(labels, scores, k=k, labels=range(len(NAMES))) for k in (1, 5)}
    return top | dict(zip(RATES, rates, strict=False))


def classify_torchmetrics(truth, found):
    from torchmetrics.functional import classification

    given = torch.tensor(stacked(found)), torch.tensor(stacked(truth)), len(NAMES)
    top = {f"accuracy_top{k}": classification.multiclass_accuracy(*given, "micro", k) for k in (1, 5)}
    return top | {key: getattr(classification, f"multiclass_{key.replace('f1', 'f1_score')}")(*given) for key in RATES}


def classify_libreyolo(truth, found):
    own = validator("ClassifyValidator")
    own._update_metrics(torch.tensor(stacked(found)), torch.tensor(stacked(truth)), None)
    return own_keys(own._compute_metrics(), "accuracy_top1", "accuracy_top5", *RATES)


def points_libreyolo(truth, found):
    model = SimpleNamespace(_parse_gt_points=lambda rows, *_, validator: (rows[:, 1:], rows[:, 0].astype(int)))
    distances = tuple(step / 100 for step in range(1, 11))
    own = validator("PointValidator", model=model, nc=3, _dist_thresholds=distances, _primary_threshold=0.01)
    rows = [np.column_stack([each["labels"], each["points"]]) for each in truth.values()]
    listed = [
        {"xy_norm": each["points"], "scores": each["scores"], "classes": each["labels"]} for each in found.values()
    ]
    own._update_metrics(listed, rows, [(1, 1)] * len(rows))
    metrics = own._compute_metrics()
    averages = {"mAP_sweep": metrics["metrics/mAP@[0.01:0.10]"], "mAP_first": metrics["metrics/mAP@0.01"]}
    return own_keys(metrics, *RATES, "MLE", "MAE", "RMSE") | averages


REFERENCES = {
    "semantic mmseg": semantic_mmseg,
    "semantic scikit-learn": semantic_sklearn,
    "semantic scikit-learn-labels": lambda *sides: semantic_sklearn(*sides, labels=range(len(NAMES))),
    "semantic torchmetrics": semantic_torchmetrics,
    "semantic detectron2@0.6": semantic_detectron2,
    "semantic libreyolo": semantic_libreyolo,
    "panoptic panopticapi": panoptic_hotcoco,
    "panoptic libreyolo": panoptic_libreyolo,
    "depth mmseg": depth_mmseg,
    "depth libreyolo": depth_libreyolo,
    "restore basicsr": lambda *sides: restore_skimage(*sides, gaussian_weights=True, use_sample_covariance=False),
    "restore scikit-image": restore_skimage,
    "restore torchmetrics": restore_torchmetrics,
    "restore libreyolo": restore_libreyolo,
    "classify scikit-learn": classify_sklearn,
    "classify torchmetrics": classify_torchmetrics,
    "classify libreyolo": classify_libreyolo,
    "points libreyolo": points_libreyolo,
}
"""By task and rules. scikit-image with a Gaussian window stands in for BasicSR, whose figure it gives."""


def figures(key, harm=0.3):
    return {name: float(value) for name, value in REFERENCES[key](*scene(key.split()[0], harm)).items()}


if __name__ == "__main__":
    frozen = {"versions": {name: version(name) for name in PACKAGES}, "figures": {k: figures(k) for k in REFERENCES}}
    (FIXTURES / "tasks/references.json").write_text(json.dumps(frozen, indent=1) + "\n")
