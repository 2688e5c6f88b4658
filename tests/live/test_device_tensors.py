"""What is done on a GPU before anything is copied. Tensors that only claim to be on one run the same code anywhere."""

import numpy as np
import pytest
import torch
from pycocotools import mask as mask_api
from ultralytics.engine.results import Results

import cocobridge as cb
from cocobridge._io.live import tensors

pytestmark = pytest.mark.filterwarnings("ignore::cocobridge.InputWarning")
copied = []


class Elsewhere(torch.Tensor):
    is_cpu = False

    def cpu(self):
        copied.append(self.numel() * self.element_size())
        return self.as_subclass(torch.Tensor)

    def numpy(self):
        raise TypeError("can't convert a tensor on a GPU to numpy")


@pytest.fixture(params=["pretended", "cuda"])
def moved(request):
    if request.param == "cuda" and not torch.cuda.is_available():
        pytest.skip("there is no GPU")
    copied.clear()
    return lambda tensor: tensor.cuda() if request.param == "cuda" else tensor.as_subclass(Elsewhere)


def encoded(masks):
    return [mask_api.encode(np.asfortranarray(mask.numpy()).view(np.uint8))["counts"].decode() for mask in masks]


@pytest.mark.parametrize("size_hw", [(1, 1), (1, 9), (9, 1), (13, 17)])
@pytest.mark.parametrize("dtype", [torch.bool, torch.uint8, torch.int64, torch.float16, torch.bfloat16, torch.float32])
def test_masks_are_encoded_as_by_pycocotools(moved, size_hw, dtype, monkeypatch):
    monkeypatch.setattr(tensors, "PIXELS_AT_ONCE", 700)
    shares = torch.tensor([0, 1, 1, 0.5, 0.1, 0.9, 0])[:, None, None]
    inside = torch.rand((7, *size_hw), generator=torch.Generator().manual_seed(0)) < shares
    masks = inside.to(dtype)
    if dtype.is_floating_point:  # Probabilities, and then logits.
        masks = torch.where(inside, 0.75, 0.5).to(dtype)
        masks[3:] = torch.where(inside[3:], 0.25 if inside[0].numel() > 99 else 2, -3)
        masks.requires_grad_()
    for given in (moved(masks), moved(masks[:, None]), list(moved(masks)), masks, masks[:, None]):
        found = tensors.to_segmentations(given)
        assert [(each.size, each.counts) for each in found] == [(size_hw, counts) for counts in encoded(inside)]
    assert tensors.to_segmentations(moved(masks[:0])) == []


def test_only_the_edges_are_copied(moved):
    masks = torch.zeros(2, 480, 640, dtype=torch.bool)
    masks[0, 100:200, 100:200] = masks[1, 300:400, 300:400] = True
    labels, evaluator = torch.zeros(2, dtype=int), cb.Evaluator(iou_type="segm")
    found = {"masks": moved(masks.roll(10, 2)), "scores": torch.tensor([0.9, 0.8]), "labels": labels}
    evaluator.update([found], [{"masks": moved(masks), "labels": labels}])
    assert evaluator.compute().metrics["AP"] == pytest.approx(0.7)  # The IoU is 9 / 11.
    assert sum(copied) <= 4 * 200 * 8


@pytest.mark.parametrize(("size_hw", "top", "left"), [((480, 640), 0, 0), ((427, 640), 26, 0), ((480, 601), 0, 19)])
def test_only_the_edges_of_ultralytics_masks_are_copied(moved, size_hw, top, left):
    """The masks have the image's size, or that and the padding of the network's input."""
    masks = torch.zeros(2, 480, 640, dtype=torch.uint8)
    masks[0, 100:200, 100:200] = masks[1, 300:400, 300:400] = 1
    boxes = torch.tensor([[0, 0, 9, 9, 0.9, 0], [0, 0, 9, 9, 0.8, 0]])
    truth = {"masks": masks[:, top : top + size_hw[0], left : left + size_hw[1]], "labels": [0, 0]}
    for given in (masks, moved(masks)):
        evaluator = cb.Evaluator(iou_type="segm", iou_threshold=0.999)
        evaluator.update([Results(np.zeros((*size_hw, 3)), "a.jpg", {0: "a"}, boxes=boxes, masks=given)], [truth])
        assert evaluator.compute().fixed.micro.tp == 2
    assert sum(copied) <= 2 * 200 * 8


def test_nan_is_refused(moved):
    found = {"masks": moved(torch.full((1, 4, 4), torch.nan)), "scores": [0.9], "labels": [0]}
    with pytest.raises(cb.InputError, match="a mask with NaN"):
        cb.Evaluator(iou_type="segm").update([found], [{"masks": torch.ones(1, 4, 4), "labels": [0]}])
    with pytest.raises(cb.InputError, match="NaN or infinite in 48 places"):
        cb.Evaluator(task="semantic").update(moved(torch.full((1, 3, 4, 4), torch.nan)), torch.ones(1, 4, 4, dtype=int))


@pytest.mark.parametrize("images", [1, 3])
def test_only_the_best_classes_are_copied(moved, images):
    scores = torch.randint(4, (images, 20, 12, 16), generator=torch.Generator().manual_seed(0)).float()
    truth = scores.numpy().argmax(axis=1)
    for given in (moved(scores), scores, scores.half(), moved(scores.permute(0, 2, 3, 1))):
        evaluator = cb.Evaluator(task="semantic")
        evaluator.update(given, truth)
        assert evaluator.compute().metrics["pixel_accuracy"] == 1
    assert sum(copied[:images]) <= 4 * truth.size


@pytest.mark.parametrize("images", [1, 3])
@pytest.mark.parametrize(("task", "channels"), [("depth", 1), ("restore", 3), ("restore", 1)])
def test_other_maps_score_the_same(moved, task, channels, images):
    truth = torch.rand((images, channels, 24, 32), generator=torch.Generator().manual_seed(0)) * 0.9 + 0.1
    results = []
    for given in (truth * 0.97, moved(truth * 0.97)):
        evaluator = cb.Evaluator(task=task, **({"data_range": 1} if task == "restore" else {}))
        evaluator.update(given, truth)
        results.append(evaluator.compute().metrics)
    assert results[0] == results[1]
