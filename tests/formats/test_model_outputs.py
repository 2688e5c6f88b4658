"""Live outputs in every container, with masks and keypoints, through stand-ins for the frameworks' objects."""

import pickle
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pycocotools import mask as mask_api

from cocobridge import InputError
from tests import synthetic
from tests.formats.reading import Read, rows_of
from tests.formats.structured_samples import SAMPLES, write_pickle
from tests.support import FIXTURES, dataset, write_json

GT, DETECTIONS = synthetic.dataset(4)
ONE, TWO = dataset([], size=(8, 6)), dataset([], images=2, size=(8, 6))
CORNERS = np.array([[1.0, 2, 5, 4]])
MASK = np.zeros((1, 6, 8), dtype=bool)
MASK[0, 2:4, 1:5] = True
RLE = mask_api.encode(np.asfortranarray(MASK[0], dtype=np.uint8))
FOUND = {"boxes": CORNERS, "scores": [0.5], "labels": [2]}


class DeviceTensor:
    """Like a bfloat16 tensor on a GPU that needs gradients: it gives an array only after all three steps."""

    def __init__(self, values, steps=frozenset()):
        self.values, self.steps, self.dtype = values, steps, "torch.bfloat16"

    def __getattr__(self, step):
        if step not in ("detach", "cpu", "float"):
            raise AttributeError(step)
        return lambda: DeviceTensor(self.values, self.steps | {step})

    def numpy(self):
        assert self.steps == {"detach", "cpu", "float"}
        return np.array(self.values, dtype=np.float32)


def results(**fields):
    boxes = SimpleNamespace(xyxy=CORNERS, conf=[0.5], cls=[0.0])
    defaults = {"path": "img1.jpg", "orig_shape": (6, 8), "names": {0: "dog"}, "masks": None, "keypoints": None}
    return SimpleNamespace(**defaults | {"boxes": boxes} | fields)


def instances(**fields):
    return SimpleNamespace(pred_boxes=SimpleNamespace(tensor=CORNERS), scores=[0.5], pred_classes=[1], **fields)


def mmdet_sample(**fields):
    return {"img_id": 1, "pred_instances": {"bboxes": CORNERS, "scores": [0.5], "labels": [1]} | fields}


PER_CLASS = [np.empty((0, 5)), np.c_[CORNERS, 0.5]]
WITH_MASKS = {
    "detectron2": instances(pred_masks=MASK),
    "mmdet": mmdet_sample(masks=MASK),
    "mmdet rle": mmdet_sample(masks=[RLE]),
    "mmdet without boxes": mmdet_sample(masks=MASK, bboxes=np.zeros((1, 4))),
    "mmdet 2": (PER_CLASS, [[], [MASK[0]]]),
    "mmdet 2 rle": (PER_CLASS, [[], [RLE]]),
    "ultralytics": results(masks=SimpleNamespace(data=MASK.astype(np.float32))),
    "ultralytics letterboxed": results(
        masks=SimpleNamespace(data=np.pad(MASK.repeat(4, 1).repeat(4, 2), [(0, 0), (4, 4), (0, 0)]))
    ),
    "libreyolo": {"boxes": CORNERS, "scores": [0.5], "classes": [1], "masks": MASK},
    "torchvision probabilities": FOUND | {"masks": np.where(MASK, 0.6, 0.4)[:, None]},
    "logits": FOUND | {"masks": np.where(MASK, 0.1, -0.1)},
    "nested lists": FOUND | {"masks": MASK.astype(int).tolist()},
    "segment map": {"segmentation": MASK[0] * 4 - 1, "segments_info": [{"id": 3, "label_id": 2, "score": 0.5}]},
    "supervision": SimpleNamespace(xyxy=CORNERS, confidence=[0.5], class_id=[1], mask=MASK, data={}),
}


@pytest.mark.parametrize("layout", SAMPLES)
@pytest.mark.parametrize("detections", [DETECTIONS, []], ids=["some", "none"])
def test_every_layout_gives_the_detections_back(tmp_path, layout, detections):
    source, options = SAMPLES[layout](tmp_path, GT, detections)
    found = Read(GT, source, **options)
    assert (found.rows, found.codes) == (rows_of(detections), [])


@pytest.mark.parametrize("output", WITH_MASKS.values(), ids=WITH_MASKS)
@pytest.mark.parametrize("container", ["single", "list", "tuple", "generator", "by id", "by name"])
def test_masks_in_every_container(output, container):
    source = {
        "single": output,
        "list": [output],
        "tuple": (output,),
        "generator": iter([output]),
        "by id": {np.int64(1): output},
        "by name": {FIXTURES / "img1.jpg": output},
    }[container]
    found = Read(ONE, source)
    assert found.rows == [(1, 2, [1, 2, 4, 2], 0.5)]
    assert found.detections.masks.shapes.tolist() == [RLE["counts"].decode()]


def test_masks_are_not_touched_when_boxes_are_scored():
    assert Read(ONE, FOUND | {"masks": [object()]}, iou_type="bbox").boxes == [[1, 2, 4, 2]]


@pytest.mark.parametrize(("iou_type", "score"), [("bbox", 0.5), ("segm", 0.25)])
def test_mask_scores_are_for_masks(tmp_path, iou_type, score):
    assert Read(ONE, mmdet_sample(masks=MASK, mask_scores=[0.25]), iou_type=iou_type).scores == [score]
    saved = write_pickle(tmp_path / "results.pkl", [(PER_CLASS, ([[], [RLE]], [[], np.array([0.25])]))])
    assert Read(ONE, saved, iou_type=iou_type).scores == [score]


def test_keypoints():
    points = np.array([[[2.5, 3.5, 0.75]]])
    assert Read(ONE, instances(pred_keypoints=points)).detections.keypoints.tolist() == [[[2, 3, 0.75]]]
    assert Read(ONE, FOUND | {"keypoints": points}).detections.keypoints.tolist() == [[[2.5, 3.5, 0.75]]]
    flat = results(keypoints=SimpleNamespace(data=points[..., :2]))
    assert Read(ONE, flat).detections.keypoints.tolist() == [[[2.5, 3.5, 1]]]


def test_tensors_are_detached_moved_and_widened():
    tensors = {key: DeviceTensor(values) for key, values in FOUND.items()} | {"image_id": DeviceTensor([2])}
    assert Read(TWO, tensors).rows == [(2, 2, [1, 2, 4, 2], 0.5)]


def test_boxes_are_widened_before_subtracting_and_never_clipped():
    corners = np.array([[-0.1, 0.3, 700.7, 1e-3 + 0.3]], dtype=np.float32)
    left, top, right, bottom = corners[0].tolist()
    assert Read(ONE, FOUND | {"boxes": corners}).boxes == [[left, top, right - left, bottom - top]]


def test_records_per_image(tmp_path):
    pipeline = [{"score": 0.5, "label": "dog", "box": {"xmin": 1, "ymin": 2, "xmax": 5, "ymax": 4}}]
    summary = [{"name": "dog", "class": 0, "confidence": 0.5, "box": {"x1": 1, "y1": 2, "x2": 5, "y2": 4}}]
    sahi = [{"image_id": None, "bbox": [1, 2, 4, 2], "score": 0.5, "category_id": 0, "category_name": "dog"}]
    for records in (pipeline, summary, sahi):
        for source in ([[], records], write_json(tmp_path / "saved.json", [[], records])):
            assert Read(TWO, source, image_list=[1, 2]).rows == [(2, 2, [1, 2, 4, 2], 0.5)]


def test_unnamed_outputs_need_an_image_list_of_their_length():
    with pytest.raises(InputError, match=r"2 images without naming them\. Pass `image_list`"):
        Read(TWO, [FOUND, FOUND])
    with pytest.raises(InputError, match="`image_list` names 1"):
        Read(TWO, [FOUND, FOUND], image_list=[1])


def test_placeholders_do_not_name_images():
    arrays = [results(path="image0.jpg"), results(path="image0.jpg")]
    assert Read(TWO, arrays, image_list=[2, 1]).images == [2, 1]
    arrays = [mmdet_sample() | {"img_id": 0, "img_path": None}]
    assert Read(TWO, arrays, image_list=[2]).images == [2]


def test_mmdet_goes_by_path_and_by_id_where_paths_do_not_tell():
    sample = mmdet_sample() | {"img_path": "val/img2.jpg"}
    assert Read(TWO, sample).images == [2]
    for name in ("", "img2.jpg"):
        assert Read(TWO | {"images": [image | {"file_name": name} for image in TWO["images"]]}, sample).images == [1]


def test_frames_that_share_a_path_are_warned_of():
    other = results(boxes=SimpleNamespace(xyxy=CORNERS, conf=[0.75], cls=[0]))
    assert Read(ONE, [results(), other]).codes == ["image-repeated"]


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"scores": None}, "no scores"),
        ({"scores": ["high"]}, "scores .* not an array of numbers"),
        ({"scores": [np.nan]}, "detection 1: the score nan"),
        ({"boxes": [[1, 2, 3, 4, 5]]}, r"shape \(1, 5\)"),
        ({"boxes": [[5, 2, 3, 4]]}, "detection 1: .* negative width"),
        ({"labels": [1.5]}, "whole numbers"),
        ({"labels": [1, 2]}, "names, 1 in all"),
        ({"masks": MASK[[0, 0]]}, "2 masks for 1 score"),
        ({"masks": [{"size": [6, 8], "counts": "0"}]}, "malformed"),
        ({"keypoints": [1, 2, 3, 4]}, "keypoints have the shape"),
    ],
)
def test_a_faulty_output_is_named(change, words):
    with pytest.raises(InputError, match=rf"image 2 \('img2\.jpg'\).*{words}"):
        Read(TWO, {"img1.jpg": FOUND, "img2.jpg": FOUND | change})


def test_other_tasks_and_mixed_models_are_refused():
    with pytest.raises(InputError, match="classification results"):
        Read(ONE, results(boxes=None, probs=object()))
    with pytest.raises(InputError, match="called both 'dog' and 'cat'"):
        Read(TWO, [results(), results(path="img2.jpg", names={0: "cat"})])


ODD = st.sampled_from(
    [None, "x", "", -1, 0.5, 10**18, 10**400, np.inf, True, b"\xff", [], {}, [[]], [None], CORNERS, ()]
)


def places(value):
    if isinstance(value, dict | list | SimpleNamespace):
        holder = vars(value) if isinstance(value, SimpleNamespace) else value
        for key in list(holder) if isinstance(holder, dict) else range(len(holder))[:2]:
            yield holder, key
            yield from places(holder[key])


@settings(max_examples=400)
@given(st.sampled_from(list(WITH_MASKS)), st.integers(0, 10**6), ODD)
def test_a_mutated_output_gives_a_result_or_our_error(layout, place, odd):
    source = [pickle.loads(pickle.dumps(WITH_MASKS[layout])) for _ in range(2)]
    found = list(places(source))
    holder, key = found[place % len(found)]
    holder[key] = odd
    try:
        assert len(Read(TWO, source, image_list=[1, 2]).scores) <= 2
    except InputError as error:
        assert "the given list" in str(error)  # noqa: PT017


def test_no_framework_is_imported():
    code = (
        "import sys, cocobridge; cocobridge.evaluate(*sys.argv[1:]);"
        "print({'torch', 'mmdet', 'mmengine', 'detectron2', 'ultralytics', 'sahi'} & set(sys.modules))"
    )
    files = [FIXTURES / "shapes/gt.json", FIXTURES / "shapes/mmdet/results.pkl"]
    assert subprocess.check_output([sys.executable, "-c", code, *files], text=True).strip() == "set()"
