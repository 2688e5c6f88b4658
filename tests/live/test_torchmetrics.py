"""`integrations.torchmetrics.MeanAveragePrecision` beside the original, in a collection and in Lightning."""

import json
import pickle

import lightning
import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader
from torchmetrics import MetricCollection
from torchmetrics.detection import MeanAveragePrecision as Original
from torchvision.ops import box_convert

import cocobridge as cb
from cocobridge.integrations.torchmetrics import MeanAveragePrecision
from tests import synthetic
from tests.live.frameworks import torchmetrics as driver
from tests.live.training import recipe

pytestmark = pytest.mark.filterwarnings("ignore:Encountered more than", "ignore:The ``compute`` method")

BOTH = ("bbox", "segm")
ADDED = {f"{average}_{rate}" for average in ("micro", "macro") for rate in ("precision", "recall", "f1")}
ADDED |= {"tp", "fp", "fn"}
ARGUMENTS = [
    {},
    {"box_format": "xywh"},
    {"box_format": "cxcywh"},
    {"iou_thresholds": [0.3, 0.75, 0.1]},
    {"iou_thresholds": np.arange(0.5, 1, 0.05).tolist()},
    {"iou_thresholds": [0.0, 1.0], "rec_thresholds": [0, 0.3, 0.7, 1]},
    {"max_detection_thresholds": [3, 1, 2]},
    {"max_detection_thresholds": [2, 100, 500]},
    {"average": "micro"},
    {"backend": "faster_coco_eval"},
    {"backend": "faster_coco_eval", "max_detection_thresholds": [1, 2, 3]},
    {"backend": "faster_coco_eval", "max_detection_thresholds": [2, 100, 500], "average": "micro"},
    {"backend": "faster_coco_eval", "iou_thresholds": [0.3, 0.75]},
]


def samples(seed, box_format="xyxy", images=8):
    """Scores tie, and every third target says nothing of crowds and areas."""
    gt, results = synthetic.dataset(seed, images=images, masks=True)
    found, truth = driver.live(gt, results), driver.targets(gt)
    for each in found:
        each["scores"] = each["scores"].round(decimals=1)
    for each in truth[::3]:
        del each["iscrowd"], each["area"]
    for each in (*found, *truth):
        each["boxes"] = box_convert(each["boxes"], "xyxy", box_format)
    return found, truth


def fed(metric, found, truth, size=3):
    for start in range(0, len(found), size):
        metric.update(found[start : start + size], truth[start : start + size])
    return metric


def assert_same(ours, theirs):
    added = {key.removeprefix("bbox_").removeprefix("segm_") for key in ours.keys() - theirs.keys()}
    assert added == ADDED
    for key, expected in theirs.items():
        if not key.endswith("ious"):
            torch.testing.assert_close(ours[key], expected, rtol=0, atol=1e-12, msg=f"{key}: {ours[key]} {expected}")
            continue
        assert ours[key].keys() == expected.keys()
        for group, overlaps in expected.items():
            assert torch.equal(torch.as_tensor(ours[key][group]), torch.as_tensor(overlaps))


@pytest.mark.parametrize("iou_type", ["bbox", "segm", BOTH], ids=str)
@pytest.mark.parametrize(("seed", "arguments"), list(enumerate(ARGUMENTS)), ids=str)
def test_keys_and_numbers_are_the_originals(seed, arguments, iou_type):
    found, truth = samples(seed, arguments.get("box_format", "xyxy"))
    more = {"iou_type": iou_type, "class_metrics": True, "extended_summary": True}
    ours, theirs = (fed(kind(**arguments, **more), found, truth).compute() for kind in (MeanAveragePrecision, Original))
    if iou_type == BOTH and "average" in arguments:  # With class_metrics, its second type forgets to be micro.
        plain = fed(Original(**arguments, **more | {"class_metrics": False}), found, truth).compute()
        theirs |= {key: value for key, value in plain.items() if not key.endswith("per_class")}
    assert_same(ours, theirs)


@pytest.mark.parametrize("iou_type", ["bbox", "segm", BOTH], ids=str)
@pytest.mark.parametrize("empty", ["preds", "target", "both", "no image"])
@pytest.mark.parametrize("class_metrics", [False, True])
def test_empty_sides(empty, iou_type, class_metrics):
    found, truth = samples(0, images=3)
    for each in [*(found if empty in ("preds", "both") else ()), *(truth if empty in ("target", "both") else ())]:
        each.update({key: torch.tensor([]) if key == "boxes" else value[:0] for key, value in each.items()})
    found, truth = ([], []) if empty == "no image" else (found, truth)
    metrics = (kind(iou_type=iou_type, class_metrics=class_metrics) for kind in (MeanAveragePrecision, Original))
    ours, theirs = (fed(metric, found, truth).compute() for metric in metrics)
    # The original then drops its keys per class, and ours are always there.
    assert_same({key: value for key, value in ours.items() if key in theirs or "per_class" not in key}, theirs)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float64, torch.int64], ids=str)
def test_boxes_of_any_type_and_of_negative_width(dtype):
    found, truth = samples(1)
    for each in found:
        each["boxes"] = each["boxes"].to(dtype)
    found[0]["boxes"][0] = found[0]["boxes"][0, [2, 1, 0, 3]]
    assert_same(*(fed(kind(), found, truth).compute() for kind in (MeanAveragePrecision, Original)))


def test_operating_point_of_a_worked_example():
    """Class 1 has a hit, a loose box that hits only at IoU 0.3, and a weak hit. Class 2 is missed."""
    boxes = torch.tensor([[0.0, 0, 10, 10], [20, 0, 30, 10], [40, 0, 50, 10], [60, 0, 70, 10]])
    loose = boxes[:3] - torch.tensor([[0, 0, 0, 0], [0, 0, 6, 0], [0, 0, 0, 0]])
    found = {"boxes": loose, "scores": torch.tensor([0.9, 0.8, 0.3]), "labels": torch.tensor([1, 1, 1])}
    truth = {"boxes": boxes, "labels": torch.tensor([1, 1, 1, 2])}
    keys = ("tp", "fp", "fn", "micro_precision", "micro_recall", "micro_f1", "macro_recall")
    for options, expected in [
        ({}, [1, 1, 3, 1 / 2, 1 / 4, 1 / 3, 1 / 6]),
        ({"score_threshold": 0.2, "iou_threshold": 0.3}, [3, 0, 1, 1, 3 / 4, 6 / 7, 1 / 2]),
        ({"score_threshold": 0.95}, [0, 0, 4, -1, 0, 0, 0]),
    ]:
        values = MeanAveragePrecision(**options)([found], [truth])
        assert [values[key].item() for key in keys] == pytest.approx(expected)


def test_a_diverged_model_does_not_end_the_run():
    found, truth = samples(2)
    far_away = [each | {"boxes": each["boxes"].clone()} for each in found]
    far_away[0]["boxes"][:2], found[0]["boxes"][0, 1], found[0]["boxes"][1, 2] = 0, torch.nan, torch.inf
    with pytest.warns(cb.InputWarning, match="NaN or infinity"):
        assert_same(fed(MeanAveragePrecision(), found, truth).compute(), fed(Original(), far_away, truth).compute())
    found[0]["scores"][:] = torch.nan
    with pytest.warns(cb.InputWarning, match="NaN or infinity"):
        assert_same(
            fed(MeanAveragePrecision(iou_type="segm"), found, truth).compute(),
            fed(Original(iou_type="segm"), found, truth).compute(),
        )


def test_masks_of_another_size_warn():
    found, truth = samples(2, images=3)
    found = [each | {"masks": each["masks"][:, ::2, ::2]} for each in found]
    with pytest.warns(cb.InputWarning, match="another size"):
        assert_same(*(fed(kind(iou_type="segm"), found, truth).compute() for kind in (MeanAveragePrecision, Original)))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [({"box_format": "yolo"}, "box_format"), ({"score_threshold": "high"}, "finite"), ({"iou_threshold": 50}, "IoU")],
)
def test_wrong_arguments(arguments, message):
    with pytest.raises(ValueError, match=message):
        MeanAveragePrecision(**arguments)


def test_the_life_of_a_metric(tmp_path):
    found, truth = samples(3, images=4)
    ours, theirs = MeanAveragePrecision(iou_type=BOTH, compute_on_cpu=True), Original(iou_type=BOTH)
    for part in (slice(2), slice(2, 4)):
        assert_same(ours(found[part], truth[part]), theirs(found[part], truth[part]))
    ours.persistent(True)
    restored, merged = MeanAveragePrecision(iou_type=BOTH), MeanAveragePrecision(iou_type=BOTH)
    restored.load_state_dict(ours.state_dict())
    merged.merge_state(ours)
    for each in (
        restored,
        merged,
        ours.clone().set_dtype(torch.half),
        pickle.loads(pickle.dumps(ours)),
        ours.to("cpu"),
    ):
        assert_same(each.compute(), theirs.compute())
    for name, metric in (("ours", ours), ("theirs", theirs)):
        metric.tm_to_coco(str(tmp_path / name))
    for side in ("preds", "target"):
        assert json.loads((tmp_path / f"ours_{side}.json").read_text()) == json.loads(
            (tmp_path / f"theirs_{side}.json").read_text()
        )
    ours.reset()
    assert_same(fed(ours, found[:1], truth[:1]).compute(), fed(Original(iou_type=BOTH), found[:1], truth[:1]).compute())


@pytest.mark.parametrize("empty_at_first", [False, True])
def test_a_collection_shares_only_what_is_read_alike(empty_at_first):
    found, truth = samples(4, images=5)
    if empty_at_first:
        found[0], truth[0] = ({key: value[:0] for key, value in side[0].items()} for side in (found, truth))
    arguments = {"a": {}, "b": {"average": "micro"}, "c": {"iou_type": "segm"}, "d": {"box_format": "xywh"}}
    collection = MetricCollection(
        {name: MeanAveragePrecision(**each) for name, each in arguments.items()} | {"e": Original()}
    )
    for images in (5, 3):
        fed(collection, found[: images - 1], truth[: images - 1], size=1)(
            found[images - 1 : images], truth[images - 1 : images]
        )
        values = collection.compute()
        assert list(collection.compute_groups.values()) == [["a", "b"], ["c"], ["d"], ["e"]]
        for name, each in arguments.items():
            ours = {key[2:]: value for key, value in values.items() if key.startswith(f"{name}_")}
            assert_same(ours, fed(Original(**each), found[:images], truth[:images]).compute())
        collection.reset()


class Shifted(torch.nn.Module):
    """A detector whose one parameter moves the boxes that it is given. Training takes that to 0."""

    def __init__(self):
        super().__init__()
        self.shift = torch.nn.Parameter(torch.tensor(8.0))

    def forward(self, images):
        return [each | {"boxes": each["boxes"] + self.shift} for each in images]


def test_lightning(tmp_path):
    class Module(recipe("Detector")):
        def training_step(self, batch, _):
            return self.model.shift**2

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), lr=0.1)

    found, truth = samples(5)
    loader = DataLoader(
        list(zip(found, truth, strict=True)), 3, collate_fn=lambda batch: tuple(zip(*batch, strict=True))
    )
    best = lightning.pytorch.callbacks.ModelCheckpoint(tmp_path, monitor="micro_f1", mode="max")
    trainer = lightning.Trainer(
        accelerator="cpu", max_epochs=3, logger=False, callbacks=best, enable_progress_bar=False
    )
    module = Module(Shifted())
    trainer.fit(module, loader, loader)
    with torch.no_grad():
        expected = fed(Original(), module.model(found), truth).compute()
        point = cb.evaluate(truth, module.model(found), score_threshold=0.4).fixed
    assert 0 < trainer.callback_metrics["map"] == expected["map"]
    assert best.best_model_score == pytest.approx(point.micro.f1)
