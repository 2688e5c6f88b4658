"""Ground truth written as COCO, YOLO and VOC."""

from xml.etree import ElementTree

import numpy as np
import pytest
import yaml
from PIL import Image
from pycocotools import mask as mask_api
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

import cocobridge as cb
from tests.support import FIXTURES, SHARED, dataset, needs_shared, obj, read_json, write_json

SHAPES, POSES = FIXTURES / "shapes", FIXTURES / "poses"

pytestmark = pytest.mark.filterwarnings("ignore::cocobridge.InputWarning")


def codes(done):
    return {warning.code for warning in done.warnings}


def rows(path):
    return [[float(word) for word in line.split()] for line in path.read_text().splitlines()]


def named(file_names):
    gt = dataset([obj([8, 6, 16, 12], image=i + 1) for i in range(len(file_names))], images=len(file_names))
    for image, name in zip(gt["images"], file_names, strict=True):
        image["file_name"] = name
    return gt


def objects(gt):
    files = {image["id"]: image["file_name"] for image in gt["images"]}
    names = {category["id"]: category["name"] for category in gt["categories"]}
    listed = sorted((files[a["image_id"]], names[a["category_id"]], *np.round(a["bbox"], 9)) for a in gt["annotations"])
    return listed, sorted((image["file_name"], image["width"], image["height"]) for image in gt["images"])


@pytest.mark.parametrize(("folder", "iou_type"), [(SHAPES, "bbox"), (SHAPES, "segm"), (POSES, "keypoints")])
def test_pycocotools_scores_the_written_coco_as_the_original(tmp_path, folder, iou_type):
    stats = []
    for path in (folder / "gt.json", cb.convert(folder / "gt.json", output=tmp_path / "gt.json").output):
        gt = COCO(str(path))
        evaluation = COCOeval(gt, gt.loadRes(str(folder / f"{iou_type}.json")), iou_type)
        evaluation.evaluate()
        evaluation.accumulate()
        evaluation.summarize()
        stats.append(evaluation.stats.tolist())
    assert stats[0] == stats[1]


@pytest.mark.parametrize(
    ("folder", "theirs", "iou_type"), [(SHAPES, "ultralytics", "bbox"), (POSES, "ultralytics", "keypoints")]
)
def test_yolo_rows_are_those_of_ultralytics_own_converter(tmp_path, folder, theirs, iou_type):
    done = cb.convert(folder / "gt.json", output=tmp_path / "out", to="yolo", iou_type=iou_type)
    expected = sorted((folder / theirs / "dataset/labels/val").iterdir())
    for path in expected:
        np.testing.assert_allclose(rows(done.output / "labels/val" / path.name), rows(path), atol=1e-6)
    assert done.records == sum(len(rows(path)) for path in expected) > 0
    ours, real = (
        yaml.safe_load((each / "data.yaml").read_text()) for each in (done.output, folder / theirs / "dataset")
    )
    assert (ours["names"], ours.get("kpt_shape")) == (real["names"], real.get("kpt_shape"))


@pytest.mark.parametrize("to", ["yolo", "voc"])
def test_round_trip_with_the_images(tmp_path, to):
    gt = read_json(SHAPES / "gt.json")
    gt["annotations"] = [record for record in gt["annotations"] if not record["iscrowd"]]
    for record in gt["annotations"] if to == "voc" else ():
        record["bbox"] = [round(number) for number in record["bbox"]]
    images = SHAPES / "ultralytics/dataset/images/val"
    there = cb.convert(gt, output=tmp_path / "out", to=to, image_dir=images, iou_type="bbox")
    assert codes(there) <= {"classes-lost"}
    assert {p.name: p.read_bytes() for p in there.output.rglob("*.jpg")} == {
        p.name: p.read_bytes() for p in images.iterdir()
    }
    assert objects(read_json(cb.convert(there.output, output=tmp_path / "back.json").output)) == objects(gt)


def test_images_of_a_yolo_data_set_are_found_and_copied(tmp_path):
    done = cb.convert(SHAPES / "ultralytics/dataset/data.yaml", output=tmp_path / "out", to="voc")
    assert len(list((done.output / "JPEGImages").iterdir())) == 12


@needs_shared
def test_voc_corners_and_difficult_flags_survive_a_trip_through_coco(tmp_path):
    def read(path):
        tags = ("name", "difficult", *(f"bndbox/{corner}" for corner in ("xmin", "ymin", "xmax", "ymax")))
        return [[node.findtext(tag) for tag in tags] for node in ElementTree.parse(path).findall("object")]

    middle = cb.convert(SHARED / "voc100/gt_voc", output=tmp_path / "gt.json")
    assert "The 38 difficult objects" in middle.warnings[0].message
    back = cb.convert(middle.output, output=tmp_path / "voc", to="voc").output
    originals = list((SHARED / "voc100/gt_voc").iterdir())
    assert [read(back / "Annotations" / path.name) for path in originals] == [read(path) for path in originals]


@pytest.mark.parametrize(
    ("folder", "to", "lost"),
    [
        (SHAPES, "coco", set()),
        (SHAPES, "yolo", {"crowds-lost", "masks-lost", "images-not-copied"}),
        (SHAPES, "voc", {"crowds-lost", "masks-lost", "classes-lost", "boxes-rounded", "images-not-copied"}),
        (POSES, "yolo", {"crowds-lost", "keypoints-lost", "images-not-copied"}),
    ],
)
def test_what_a_format_cannot_hold_is_said(tmp_path, folder, to, lost):
    done = cb.convert(folder / "gt.json", output=tmp_path / ("out.json" if to == "coco" else "out"), to=to)
    assert codes(done) - ({"masks-lost"} if folder == POSES else set()) == lost


def test_a_polygon_in_two_parts_keeps_its_pixels(tmp_path):
    parts = [[10, 10, 50, 10, 50, 50, 10, 50], [100, 20, 150, 20, 150, 90]]
    gt = dataset([obj([10, 10, 140, 80], segmentation=parts), obj([0, 0, 9, 9], iscrowd=1)])
    done = cb.convert(gt, output=tmp_path / "out", to="yolo", iou_type="segm")
    assert "polygons-joined" in codes(done)
    (row,) = rows(done.output / "labels/val/img1.txt")
    outline = (np.reshape(row[1:], (-1, 2)) * [640, 480]).round(6).ravel().tolist()
    joined, apart = (mask_api.merge(mask_api.frPyObjects(each, 480, 640)) for each in ([outline], parts))
    assert joined == apart


def test_an_object_without_a_polygon_is_named_as_its_source_has_it(tmp_path):
    mask = '<mask label="cat" rle="0, 1" left="0" top="0" width="1" height="1"/>'
    (tmp_path / "gt.xml").write_text(
        f'<annotations><image name="a.jpg" width="9" height="9">\n{mask}</image></annotations>'
    )
    with pytest.raises(cb.InputError, match=r"gt\.xml line 2 has no polygon") as caught:
        cb.convert(tmp_path / "gt.xml", output=tmp_path / "out", to="yolo", iou_type="segm")
    assert caught.value.fix == {"iou_type": "bbox"}


@pytest.mark.parametrize("to", ["yolo", "voc"])
def test_unknown_sizes_propose_the_folder_of_the_images(tmp_path, to):
    gt = dataset([obj([0, 0, 1, 1])], size=(0, 0))
    with pytest.raises(cb.InputError, match="does not give the size") as caught:
        cb.convert(gt, output=tmp_path / "out", to=to)
    assert caught.value.fix == {"image_dir": ...}


def test_a_run_length_mask_is_refused_for_yolo(tmp_path):
    gt = dataset([obj([0, 0, 1, 1], segmentation={"size": [480, 640], "counts": [0, 1, 480 * 640 - 1]})])
    with pytest.raises(cb.InputError, match="annotation 1 has no polygon"):
        cb.convert(gt, output=tmp_path / "out", to="yolo", iou_type="segm")
    assert not list(tmp_path.iterdir())


def test_boxes_outside_the_image_are_not_clipped(tmp_path):
    done = cb.convert(dataset([obj([-64, 0, 1280, 240])]), output=tmp_path / "out", to="yolo")
    assert rows(done.output / "labels/val/img1.txt") == [[0, 0.9, 0.25, 2, 0.5]]
    assert "outside-image" in codes(done)


@pytest.mark.parametrize(("to", "folder"), [("yolo", "labels/val"), ("voc", "Annotations")])
def test_file_names_stay_in_the_output(tmp_path, to, folder):
    stems = {
        "../../../up.jpg": "up",
        str(tmp_path / "absolute.jpg"): "absolute",
        "C:\\photos\\windows.JPG": "windows",
        "day/1.jpg": "day_1",
        "night/1.jpg": "night_1",
        ".hidden.jpg": "_hidden",
        "a\0b:c\n.jpg": "a_b_c_",
        "nul.jpg": "_nul",
        "..": "_.",
        "猫 1.rf.9f": "猫_1.rf.9f" if to == "voc" else "猫 1.rf.9f",
        "": "11",
    }
    done = cb.convert(named(list(stems)), output=tmp_path / "a/b/out", to=to)
    assert sorted(path.stem for path in (done.output / folder).iterdir()) == sorted(stems.values())
    assert all(done.output in path.parents for path in tmp_path.rglob("*") if path.is_file())
    assert "images-renamed" in codes(done)


@pytest.mark.parametrize("to", ["yolo", "voc"])
@pytest.mark.parametrize(
    "names", [["a.jpg", "a.png"], ["a.jpg", "A.jpg"], ["a?.jpg", "a*.jpg"], ["x/1.jpg", "y/1.jpg", "x_1.jpg"]]
)
def test_names_that_would_collide_are_refused(tmp_path, to, names):
    with pytest.raises(cb.InputError, match="would share one annotation file"):
        cb.convert(named(names), output=tmp_path / "out", to=to)
    assert not list(tmp_path.iterdir())


def test_class_names_stay_text(tmp_path):
    names = ("no", "007", "a: <b> & 'c'", "猫")
    gt = dataset([obj([1, 1, 5, 5], category=i + 1) for i in range(4)], names=names)
    data = cb.convert(gt, output=tmp_path / "yolo", to="yolo").output / "data.yaml"
    assert yaml.safe_load(data.read_text(encoding="utf-8"))["names"] == dict(enumerate(names))
    xml = cb.convert(gt, output=tmp_path / "voc", to="voc").output / "Annotations/img1.xml"
    assert tuple(node.text for node in ElementTree.parse(xml).iter("name")) == names
    assert cb.convert(gt, output=tmp_path / "gt.json").output.read_bytes().isascii()


@pytest.mark.parametrize("names", [("cat", "cat"), ("cat", "a\x00b")])
def test_voc_refuses_names_that_it_cannot_tell_apart_or_spell(tmp_path, names):
    with pytest.raises(cb.InputError, match="Rename it"):
        cb.convert(dataset([obj([1, 1, 5, 5])], names=names), output=tmp_path / "out", to="voc")


def test_an_unknown_size_is_refused_until_the_images_are_given(tmp_path):
    gt = dataset([obj([0, 0, 20, 10])], size=(None, None))
    with pytest.raises(cb.InputError, match="`image_dir`"):
        cb.convert(gt, output=tmp_path / "out", to="yolo")
    Image.new("RGB", (40, 10)).save(tmp_path / "img1.jpg")
    done = cb.convert(gt, output=tmp_path / "out", to="yolo", image_dir=tmp_path)
    assert rows(done.output / "labels/val/img1.txt") == [[0, 0.25, 0.5, 0.5, 1]]


@pytest.mark.parametrize("iou_type", [None, "segm", "keypoints"])
def test_no_objects(tmp_path, iou_type):
    done = cb.convert(dataset([]), output=tmp_path / "out", to="yolo", iou_type=iou_type)
    assert (done.output / "labels/val/img1.txt").read_text() == ""


def test_a_folder_with_files_is_not_replaced(cli, tmp_path):
    gt = write_json(tmp_path / "gt.json", dataset([]))
    (tmp_path / "out").mkdir()
    (tmp_path / "out/notes.txt").write_text("mine")
    for target in (tmp_path / "out", tmp_path):
        assert cli("convert", gt, "-o", target, "--to", "yolo").code == 2
    assert cli("convert", gt, "-o", gt).code == 2
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["gt.json", "notes.txt", "out"]


def test_voc_has_whole_corners_and_names_without_spaces(tmp_path):
    gt = dataset([obj([10.4, 20.6, 100.3, 80.2]), obj([-0.2, 5.1, 3, 0.2], 2)])
    gt["images"][0]["file_name"] = "my photo.jpg"
    done = cb.convert(gt, output=tmp_path / "voc", to="voc")
    boxes = ElementTree.parse(done.output / "Annotations/my_photo.xml").iterfind("object/bndbox")
    assert [" ".join(corner.text for corner in box) for box in boxes] == ["10 21 111 101", "0 5 3 6"]
    assert codes(done) == {"boxes-rounded", "images-renamed", "images-not-copied"}


@pytest.mark.parametrize("to", ["coco", "yolo", "voc"])
@pytest.mark.parametrize(
    ("stored", "orientation", "code"),
    [
        ((640, 480), 6, "size-turned"),
        ((480, 640), 6, None),
        ((640, 480), 3, None),
        ((320, 240), 1, "size-contradicted"),
    ],
)
def test_a_stated_size_is_held_against_the_photo(tmp_path, to, stored, orientation, code):
    exif = Image.Exif()
    exif[274] = orientation
    Image.new("RGB", stored).save(tmp_path / "img1.jpg", exif=exif)
    gt = write_json(tmp_path / "gt.json", dataset([obj([10, 20, 30, 40])], names=["cat"]))
    done = cb.convert(gt, output=tmp_path / ("out.json" if to == "coco" else "out"), to=to)
    assert codes(done) == {code} - {None, "size-contradicted" if to == "yolo" else None}
