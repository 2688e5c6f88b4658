"""Ground truth as libraries hold it, with stand-ins. tests/live has the libraries themselves."""

import warnings
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image as Picture

import cocobridge as cb
from cocobridge._core.options import InputOptions
from cocobridge._io.ground_truth import read_ground_truth

CORNERS = [[20.0, 10, 60, 40], [120, 60, 130, 80]]
BOXES = [[20, 10, 40, 30], [120, 60, 10, 20]]
NAMES = ["cat", "bird", "dog"]
FOUND = [{"boxes": CORNERS, "scores": [0.9, 0.8], "labels": [2, 0]}, {"boxes": [], "scores": [], "labels": []}]


def detections(corners=CORNERS, labels=(2, 0), **data):
    columns = {name: np.array(values) for name, values in data.items()}
    return SimpleNamespace(
        xyxy=np.reshape(corners, (-1, 4)), class_id=np.array(labels), data=columns, mask=None, metadata={"time": "day"}
    )


def supervision(_):
    annotations = {"b.jpg": detections(pose=["left", "up"]), "a.jpg": detections([], [])}
    return SimpleNamespace(classes=NAMES, image_paths=list(annotations), annotations=annotations)


class Image(SimpleNamespace):
    """As `datasets.Image`."""


class Split(list):
    def __init__(self, rows):
        super().__init__(rows)
        inner = {"bbox": None, "category": SimpleNamespace(feature=SimpleNamespace(names=NAMES)), "pose": None}
        self.features = {"image": Image(decode=True), "image_id": None, "time": None, "objects": inner}

    def __iter__(self):
        return map(dict, super().__iter__())

    def with_format(self, _):
        return self

    def cast_column(self, _, feature):
        assert not feature.decode
        return self


def split(folder, boxes=BOXES):
    Picture.new("RGB", (200, 100)).save(folder / "b.png")
    image = {"bytes": (folder / "b.png").read_bytes(), "path": None}
    objects = {"bbox": boxes, "category": [2, 0], "pose": ["left", "up"]}
    rows = [(9, objects), (4, {name: [] for name in objects})]
    return Split({"image": image, "image_id": key, "time": "day", "objects": each} for key, each in rows)


class Sample(dict):
    __getattr__ = dict.get


class Samples(list):
    media_type, default_classes, classes, info = "image", NAMES, {}, {}

    def get_field_schema(self):
        return {"filepath": None, "time": None, "truth": SimpleNamespace(document_type=type("Detections", (), {}))}


def fiftyone(_):
    labels = [
        SimpleNamespace(
            label=name,
            bounding_box=np.divide(box, [200, 100, 200, 100]),
            tags=[],
            get_mask=lambda: np.eye(2) > 0,
            iter_attributes={"pose": pose}.items,
        )
        for name, box, pose in zip(("dog", "cat"), BOXES, ("left", "up"), strict=True)
    ]
    about = {"time": "day", "metadata": SimpleNamespace(width=200, height=100)}
    return Samples(
        [
            Sample(about, filepath="/b.jpg", truth=SimpleNamespace(detections=labels)),
            Sample(about, filepath="/a.jpg", truth=None),
        ]
    )


def torchvision(_):
    first = {"boxes": np.array(CORNERS), "labels": [2, 0], "pose": ["left", "up"], "image_id": 9, "time": "day"}
    return [first, {"boxes": [], "labels": [], "image_id": 4, "time": "day"}]


def read(given, **options):
    return read_ground_truth(given, InputOptions(**options))


@pytest.mark.parametrize("make", [supervision, split, fiftyone, torchvision])
def test_objects_classes_attributes_and_order(tmp_path, make):
    options = {"names": NAMES} if make is torchvision else {}
    gt = read(make(tmp_path), **options)
    np.testing.assert_allclose(gt.boxes_xywh, BOXES)
    assert (list(gt.classes.names), gt.label.tolist(), gt.image.tolist()) == (NAMES, [2, 0], [1, 1])
    assert (list(gt.attributes["pose"]), list(gt.images.attributes["time"])) == (["left", "up"], ["day", "day"])
    assert gt.where(1).endswith("object 2")
    result = cb.evaluate(make(tmp_path), FOUND, **options)
    assert (result.metrics["AP"], result.warnings) == (pytest.approx(1), ())
    with pytest.raises(cb.InputError, match="image_list"):
        cb.evaluate(make(tmp_path), FOUND[:1], **options)


def test_a_mask_is_stretched_over_its_box():
    assert read(fiftyone(None), iou_type="segm").masks.areas.tolist() == [40 * 30 / 2, 10 * 20 / 2]


def test_boxes_that_could_be_corners_need_the_option(tmp_path):
    with pytest.raises(cb.InputError, match="box format cannot be inferred") as caught:
        read(split(tmp_path, CORNERS))
    assert "gt_box_format" in caught.value.fix
    gt = read(split(tmp_path, CORNERS), gt_box_format="xyxy")
    assert (gt.boxes_xywh.tolist(), gt.images.sizes_wh[0].tolist()) == (BOXES, [200, 100])


def test_a_processors_labels_are_brought_to_the_original_size():
    labels = {
        "class_labels": np.array([2, 0]),
        "boxes": np.array([[0.2, 0.25, 0.2, 0.3], [0.625, 0.7, 0.05, 0.2]]),
        "area": np.array([4000.0, 400]),
        "orig_size": np.array([100, 200]),
        "size": np.array([200, 400]),
        "image_id": np.array([7]),
    }
    gt = read([labels])
    np.testing.assert_allclose(gt.boxes_xywh, BOXES)
    assert (gt.images.ids, gt.area.tolist()) == ((7,), [1000, 100])
    for target in (labels, detections()):
        evaluator = cb.Evaluator()
        evaluator.update(FOUND[:1], [target])
        assert evaluator.compute().fixed.micro.tp == 2


@pytest.mark.parametrize(("height", "expected"), [(0.5, ["padded-labels"]), (1, [])], ids=["padded", "stretched"])
def test_a_processors_padding_is_told(height, expected):
    """DetrImageProcessor pads a 200 x 100 image to a square, of which it fills the upper half."""
    boxes = np.array([[0.2, 0.25, 0.2, 0.3], [0.625, 0.7, 0.05, 0.2]]) * [1, height, 1, height]
    common = {"class_labels": np.array([2, 0]), "boxes": boxes, "orig_size": [100, 200], "size": [400, 400]}
    labels = [common | {"image_id": number} for number in range(12)]
    assert [each.code for each in read(labels).findings] == expected
    evaluator = cb.Evaluator(allow=["resized-frame"])  # These predictions are in true pixels.
    for target in labels:
        evaluator.update(FOUND[:1], [target])
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        assert [each.code for each in evaluator.compute().warnings if each.code == "padded-labels"] == expected
        by_size = [evaluator.compute().metrics[name] for name in ("APs", "APm", "APl")]
    assert (by_size == [None] * 3) == bool(expected)


def test_crowds_count_as_such():
    assert read([detections(iscrowd=[0, 1])]).crowd.tolist() == [False, True]


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ([detections(), detections(CORNERS[:1])], "image 2: the boxes have the shape"),
        ([detections(iscrowd=[0])], "2 labels, but 1 of 'iscrowd'"),
        ([{"boxes": [], "labels": [], "image_id": key} for key in (1, 2, 1)], "images 1 and 3 are both 1"),
        (SimpleNamespace(dataset=supervision(None), indices=[0]), "not in any known format"),
    ],
)
def test_refusals(given, words):
    with pytest.raises(cb.InputError, match=words):
        read(given)
