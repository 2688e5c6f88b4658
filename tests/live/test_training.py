"""`Evaluator` on two real processes, on the real frameworks' outputs, and in Hugging Face's `Trainer`."""

import json

import pytest
import torch
from detectron2.evaluation import DatasetEvaluator, inference_on_dataset
from mmdet.registry import METRICS
from mmengine.evaluator import BaseMetric
from mmengine.evaluator import Evaluator as MMEvaluator
from PIL import Image
from transformers import (
    DetrConfig,
    DetrForObjectDetection,
    DetrImageProcessor,
    ResNetConfig,
    Trainer,
    TrainingArguments,
)

import cocobridge as cb
from cocobridge.integrations import mmengine as integration
from tests import synthetic
from tests.api.test_evaluator import epoch, figures
from tests.live import two_ranks
from tests.live.frameworks import common, detectron2, mmdet, supervision, ultralytics
from tests.scenes import reference

GT, RESULTS = synthetic.dataset(3)
AP = reference(GT, RESULTS).stats[0]


def test_integrations_on_two_gloo_processes(tmp_path):
    torch.multiprocessing.spawn(two_ranks.check_integrations, args=(str(tmp_path),), nprocs=2)
    assert sorted(path.name for path in tmp_path.glob("done*")) == ["done0", "done1"]


def test_two_gloo_processes(tmp_path):
    torch.multiprocessing.spawn(two_ranks.work, args=(str(tmp_path),), nprocs=2)
    expected = figures(cb.evaluate(*epoch()[:2]))
    for rank in range(2):
        found = json.loads((tmp_path / f"rank{rank}.json").read_text())
        assert found == dict.fromkeys(two_ranks.SHARDINGS, expected)


@pytest.mark.parametrize("driver", [detectron2, mmdet, supervision, ultralytics])
def test_live_objects_in_batches(driver):
    evaluator, outputs = cb.Evaluator(GT, labels="index" if driver is supervision else None), driver.live(GT, RESULTS)
    for start in range(0, len(outputs), 2):
        ids = torch.tensor([image["id"] for image in GT["images"][start : start + 2]])
        evaluator.update(outputs[start : start + 2], image_ids=ids)
    assert evaluator.compute().metrics["AP"] == AP


def test_classes_of_a_users_own():
    """Release 0.1's manual had users write these, and its metric has the name of ours."""

    class BridgeEvaluator(DatasetEvaluator):
        evaluator = cb.Evaluator(GT)

        def process(self, inputs, outputs):
            self.evaluator.update(outputs, image_ids=[sample["image_id"] for sample in inputs])

        def evaluate(self):
            return {"AP": self.evaluator.compute().metrics["AP"]}

    @METRICS.register_module()
    class BridgeMetric(BaseMetric):
        evaluator, default_prefix = cb.Evaluator(GT), "cocobridge"

        def process(self, data_batch, data_samples):
            self.evaluator.update(data_samples)

        def evaluate(self, size):
            return self.compute_metrics(self.evaluator.compute())

        def compute_metrics(self, result):
            return {"AP": result.metrics["AP"]}

    pairs = zip(GT["images"], detectron2.live(GT, RESULTS), strict=True)
    loader = [[{"image_id": image["id"], "instances": found}] for image, found in pairs]
    assert inference_on_dataset(torch.nn.Identity(), loader, BridgeEvaluator()) == {"AP": AP}
    metric = METRICS.build({"type": "BridgeMetric", "_scope_": "mmdet"})
    del METRICS.module_dict["BridgeMetric"]
    assert not isinstance(metric, integration.BridgeMetric)
    assert MMEvaluator(metric).offline_evaluate(mmdet.live(GT, RESULTS), chunk_size=5) == {"AP": AP}


@pytest.mark.filterwarnings("ignore::cocobridge.InputWarning")
@pytest.mark.parametrize(("whole", "by_batch"), [(True, False), (True, True), (False, False)])
def test_hugging_face_trainer(tmp_path, whole, by_batch):
    """An untrained DETR is scored against objects placed on some of its own boxes. The last batch is short."""
    torch.manual_seed(0)
    backbone = ResNetConfig(embedding_size=8, hidden_sizes=[8, 8], depths=[1, 1], out_features=["stage2"])
    sizes = {"d_model": 32, "encoder_layers": 1, "decoder_layers": 1, "num_queries": 6, "init_std": 0.5}
    model = DetrForObjectDetection(DetrConfig(backbone_config=backbone, num_labels=2, **sizes)).eval()
    last = model.bbox_predictor.layers[-1]  # Keep the boxes within the image, as the processor does with labels.
    last.weight.data *= 0.002
    last.bias.data = torch.tensor([0.0, 0.0, -1.0, -1.0])
    processor = DetrImageProcessor(size={"height": 64, "width": 64})
    gt = {"images": [], "annotations": [], "categories": [{"id": 0, "name": "a"}, {"id": 1, "name": "b"}]}
    samples, results = [], []
    for image_id in range(1, 6):
        picture = Image.fromarray(torch.randint(256, (90, 120, 3), dtype=torch.uint8).numpy())
        with torch.no_grad():
            outputs = model(**processor(picture, return_tensors="pt"))
        (found,) = processor.post_process_object_detection(outputs, threshold=0, target_sizes=[(90, 120)])
        records = [
            {"image_id": image_id, "category_id": label, "bbox": [x, y, right - x, bottom - y], "score": score}
            for (x, y, right, bottom), label, score in zip(
                *(found[key].tolist() for key in ("boxes", "labels", "scores")), strict=True
            )
        ]
        objects = [record | {"id": 9 * image_id + n, "area": 500, "iscrowd": 0} for n, record in enumerate(records[:2])]
        results += records
        gt["images"].append({"id": image_id, "width": 120, "height": 90})
        gt["annotations"] += objects
        samples.append(
            processor(picture, annotations={"image_id": image_id, "annotations": objects}, return_tensors="pt")
        )

    def collate(batch):
        return {
            "pixel_values": torch.cat([s["pixel_values"] for s in batch]),
            "labels": [s["labels"][0] for s in batch],
        }

    arguments = TrainingArguments(
        tmp_path,
        report_to=[],
        use_cpu=True,
        per_device_eval_batch_size=2,
        eval_do_concat_batches=False,
        batch_eval_metrics=by_batch,
    )
    evaluator = cb.Evaluator(gt if whole else None)
    trainer = Trainer(model, arguments, collate, eval_dataset=samples, **evaluator.for_trainer(processor))
    for _ in range(2):
        assert (
            0
            < trainer.evaluate()["eval_AP"]
            == pytest.approx(common.reference(gt, results, "bbox").stats[0], abs=1e-12)
        )
