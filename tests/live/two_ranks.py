"""What each of two gloo processes does in `test_training`."""

import json
import math
import os
import warnings
from datetime import timedelta
from pathlib import Path

import numpy as np
import pytest
import torch
import torch.distributed as dist

import cocobridge as cb
from tests import synthetic
from tests.api.test_evaluator import NAMES, epoch, fed, figures

PADDED = [[0, 2, 4, 6, 8, 10, 0], [1, 3, 5, 7, 9, 11, 1]]
SHARDINGS = {
    "padded": (PADDED, True, True),
    "padded, without ids": (PADDED, True, False),
    "shuffled blocks, ground truth once": ([[11, 3, 7, 0], [10, 9, 8, 6, 5, 4, 2, 1, 3]], False, True),
    "first rank empty": ([[], range(12)], True, True),
    "second rank empty, ground truth once": ([range(12), []], False, True),
}


def clipped(gt, results):
    """The results with their boxes cut to the image, as Ultralytics saves them."""
    sizes, cut = {image["id"]: (image["width"], image["height"]) for image in gt["images"]}, []
    for each in results:
        x, y, width, height = each["bbox"]
        start, end = np.clip([[x, y], [x + width, y + height]], 0, sizes[each["image_id"]])
        cut.append(each | {"bbox": [*start, *(end - start)]})
    return cut


def _meet(rank, folder):
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    warnings.simplefilter("ignore", cb.InputWarning)
    meeting, patience = Path(folder, "meeting").as_uri(), timedelta(minutes=3)
    dist.init_process_group("gloo", init_method=meeting, rank=rank, world_size=2, timeout=patience)


def work(rank, folder):
    _meet(rank, folder)
    gt, _, samples = epoch()
    found = {}
    for name, (shards, targets, ids) in SHARDINGS.items():
        own = [
            [{key: torch.tensor(array) for key, array in side.items()} for side in samples[i][:2]] + [samples[i][2]]
            for i in shards[rank]
        ]
        evaluator = cb.Evaluator(names=NAMES) if targets else cb.Evaluator(gt)
        found[name] = figures(fed(evaluator, own, targets=targets, ids=ids, size=2).compute())
    Path(folder, f"rank{rank}.json").write_text(json.dumps(found))
    dist.destroy_process_group()


def check_integrations(rank, folder):
    """Ultralytics reads its rank as it is imported."""
    _meet(rank, folder)
    os.environ.update(RANK=str(rank), LOCAL_RANK=str(rank), WORLD_SIZE="2")
    os.chdir(folder)
    gt, results = synthetic.dataset(3, images=7, masks=True)
    for check in (_torchmetrics, _detectron2_and_mmengine, _ultralytics):
        check(rank, gt, results)
    Path(f"done{rank}").touch()
    dist.destroy_process_group()


def _torchmetrics(rank, gt, results):
    from torchmetrics.detection import MeanAveragePrecision as Original

    from cocobridge.integrations.torchmetrics import MeanAveragePrecision
    from tests.live.frameworks import torchmetrics

    found, truth = torchmetrics.live(gt, results), torchmetrics.targets(gt)
    found = [each | {"scores": each["scores"].round(decimals=1)} for each in found]
    whole = Original(iou_type=("bbox", "segm"), sync_on_compute=False)
    whole.update(found, truth)
    with_ids = [each | {"image_id": torch.tensor([n])} for n, each in enumerate(truth)]
    padded = list(torch.utils.data.DistributedSampler(found, shuffle=False))
    for shard, targets in [(padded, truth), (padded, with_ids), (range(rank, 7, 2), truth), (range(7 * rank), truth)]:
        metric = MeanAveragePrecision(iou_type=("bbox", "segm"))
        for n in shard:
            metric([found[n]], [targets[n]])
        values = metric.compute()
        torch.testing.assert_close({key: values[key] for key in whole.compute()}, whole.compute(), rtol=0, atol=0)
        assert values["bbox_tp"] + values["bbox_fn"] == sum(not each["iscrowd"] for each in gt["annotations"])


def _detectron2_and_mmengine(rank, gt, results):
    from detectron2.evaluation import inference_on_dataset
    from mmengine.evaluator import Evaluator

    from cocobridge.integrations.detectron2 import BridgeEvaluator
    from cocobridge.integrations.mmengine import BridgeMetric
    from tests.live.frameworks import common, detectron2, mmdet

    expected = common.reference(gt, results, "segm").stats[0]
    pairs = zip(gt["images"], detectron2.live(gt, results), strict=True)
    loader = [[{"image_id": image["id"], "instances": found}] for image, found in pairs]
    for shard in (loader[rank::2], loader[: 7 * rank]):
        metrics = inference_on_dataset(torch.nn.Identity(), shard, BridgeEvaluator(gt))
        assert metrics == {} if rank else metrics["cocobridge_segm"]["AP"] == pytest.approx(100 * expected)

    evaluator = Evaluator(BridgeMetric(gt))
    for diverged in (True, False):
        samples = mmdet.live(gt, results)
        samples[3].pred_instances.scores[0] *= math.nan if diverged else 1  # Only the second rank sees it.
        evaluator.process([*samples, samples[0]][rank::2])
        value = evaluator.evaluate(7)["cocobridge/segm_mAP"]
        assert value == pytest.approx(math.nan if diverged else expected, nan_ok=True)


def _ultralytics(rank, gt, results):
    from ultralytics.data.utils import check_det_dataset
    from ultralytics.models.yolo.detect import DetectionValidator

    from cocobridge.integrations.ultralytics import Callbacks
    from tests.live.frameworks import common, ultralytics

    if not rank:
        common.write_json("val.json", gt)
        ultralytics.write_dataset(gt, "yolo")
    dist.barrier()
    settings = {"data": "yolo/data.yaml", "imgsz": 64, "batch": 2, "workers": 0, "device": "cpu", "plots": False}
    validator, callbacks = (
        DetectionValidator(save_dir=Path(f"val{rank}"), args=settings),
        Callbacks("val.json", ["bbox"], {}),
    )
    outputs = common.outputs(gt, common.only(results, "bbox"), list(common.classes(gt)))
    validator.data = check_det_dataset(settings["data"])
    validator.stride, validator.device = 32, torch.device("cpu")
    dataset = validator.build_dataset(validator.data["val"], batch=2)
    shard = list(range(rank, 7, 2))
    validator.dataloader = torch.utils.data.DataLoader(dataset, sampler=shard, collate_fn=dataset.collate_fn)
    callbacks.on_val_start(validator)
    ultralytics._replay(validator, outputs)
    validator.init_metrics(ultralytics.NoNetwork(ultralytics.names(gt)))
    for batch in validator.dataloader:
        validator.update_metrics(None, validator.preprocess(batch))
    validator.gather_stats()
    expected = common.reference(gt, clipped(gt, results), "bbox").stats[0]
    assert rank or validator.get_stats()["cocobridge/AP"] == pytest.approx(expected)
