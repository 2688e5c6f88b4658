"""What is particular to each format of ground truth, and the lists and limits that they share."""

import json
import struct
import zlib

import numpy as np
import pytest
from PIL import Image
from pycocotools import mask as mask_api

import cocobridge as cb
from cocobridge import InputError
from cocobridge._core.shapes.masks import decode
from cocobridge._io.files.image_files import image_size
from cocobridge._io.files.lists import read_image_list, read_names
from tests.formats.reading import truth
from tests.formats.text_samples import voc_object, write, write_image
from tests.support import dataset, obj

LABEL, BOX = "1 0.3 0.4 0.2 0.4", [20, 10, 20, 20]


def boxes(gt):
    return gt.boxes_xywh.round(9).tolist()


@pytest.fixture
def yolo(tmp_path):
    """A data set whose validation split has a labelled image `a` and an unlabelled one `b`."""
    root = tmp_path / "my set"
    for name in ("val/a.jpg", "val/b.PNG", "train/c.jpg"):
        write_image(root / "images" / name)
    write(root / "labels/val/a.txt", LABEL)
    write(root / "labels/train/c.txt", LABEL, LABEL)
    write(root / "val.txt", "./images/val/a.jpg", "C:\\sets\\images\\val\\b.PNG")
    return root


@pytest.mark.parametrize(
    "lines",
    [
        ["val: images/val"],
        ["valid: images\\val\\"],
        ["val: [images/val]"],
        ["val: val.txt"],
        ["val: ../images/val"],
        ["path: ../my set", "val: images/val"],
        ["path: /another/machine", "val: /another/machine/images/val"],
    ],
)
def test_data_yaml_finds_its_split(yolo, lines):
    marker = yolo / "downloaded"
    write(yolo / "data.yaml", *lines, "names: [no, 007]", f"download: touch '{marker}'", "x: !!python/name:os.abort")
    for gt in (truth(yolo / "data.yaml"), truth(yolo)):
        assert (gt.images.file_names, gt.classes.names, gt.classes.ids) == (("a.jpg", "b.PNG"), ("no", "007"), (1, 2))
        assert (boxes(gt), gt.label.tolist(), gt.findings) == ([BOX], [1], ())
    assert not marker.exists()


def test_splits(yolo):
    data = write(yolo / "data.yaml", "train: images/train", "val: [images/val, images/train]", "test:", "names: [a, b]")
    assert truth(data, split="train").images.file_names == ("c.jpg",)
    assert truth(data).images.file_names == ("train/c.jpg", "val/a.jpg", "val/b.PNG")
    with pytest.raises(InputError, match=r"no path for the split 'test' \(its splits: train, val\)"):
        truth(data, split="test")
    data.unlink()
    assert [len(truth(yolo)), len(truth(yolo / "labels", split="train")), len(truth(yolo / "labels/val"))] == [1, 2, 1]


@pytest.mark.parametrize("split", ["images/val", "val.txt"])
def test_absent_images(yolo, tmp_path, split):
    data = write(yolo / "data.yaml", f"val: {split}", "names: [a, b]")
    write(yolo / "labels/val/b.txt", LABEL)
    (yolo / "images/val/b.PNG").unlink()
    gt = truth(data)
    assert (len(gt), len(gt.images), [warning.code for warning in gt.findings]) == (1, 1, ["images-absent"])
    (yolo / "images").rename(tmp_path / "moved")
    with pytest.raises(InputError, match=r"cannot be converted to pixels. Pass `image_dir`"):
        truth(data)
    assert boxes(truth(data, image_dir=tmp_path / "moved/val")) == [BOX]


@pytest.mark.parametrize(
    ("line", "more", "message"),
    [
        ("2 0.3 0.4 0.2 0.4", "", "a.txt line 2: class 2 is outside the 2 class names"),
        ("1 0.3 0.4 0.2 0.4 0.9", "", "a.txt line 2: .* give the ground truth first"),
        ("1 30 40 20 40", "", "a.txt line 2: YOLO coordinates are fractions"),
        ("1 0.3 0.4", "", "a.txt line 2: expected a class and the four numbers"),
        ("", "kpt_shape: [2, 3]", "a.txt line 1: expected a class, a box and 2 keypoints"),
        ("", "kpt_shape: 17", "kpt_shape is '17'"),
        ("", "path: [", "data.yaml line 4: not valid YAML"),
        ("", "val: images/gone", "neither those images nor their labels .* data is not downloaded"),
    ],
)
def test_faulty_yolo_is_refused(yolo, line, more, message):
    write(yolo / "labels/val/a.txt", LABEL, line)
    with pytest.raises(InputError, match=message):
        truth(write(yolo / "data.yaml", "val: images/val", "names: [a, b]", more))


@pytest.mark.parametrize("iou_type", [None, "bbox", "segm"])
def test_a_yolo_polygon_has_its_own_area(yolo, iou_type):
    write(yolo / "labels/val/a.txt", "0 0.2 0.2 0.4 0.2 0.4 0.6")
    gt = truth(yolo, iou_type=iou_type)
    triangle = mask_api.frPyObjects([[20, 10, 40, 10, 40, 30]], 50, 100)
    assert (boxes(gt), gt.area.tolist()) == ([BOX], mask_api.area(triangle).tolist())


@pytest.mark.parametrize(
    ("shape", "points"), [("[2, 3]", ".3 .4 2 0 0 0"), ("", ".3 .4 2 0 0 0"), ("[2, 2]", ".3 .4 -1 -1")]
)
def test_yolo_keypoints(yolo, shape, points):
    write(yolo / "labels/val/a.txt", f"{LABEL} {points}")
    gt = truth(write(yolo / "data.yaml", "val: images/val", "names: [a, b]", f"kpt_shape: {shape}"))
    assert (boxes(gt), gt.keypoints[0, 0].tolist(), gt.keypoints[0, 1, 2]) == ([BOX], [30, 20, 2], 0)


def test_a_labels_folder_takes_its_names_from_classes_txt_before_the_models(yolo):
    assert truth(yolo / "labels/val").classes.names == ("0", "1")
    assert truth(yolo / "labels/val", names=["x", "y"]).classes.names == ("x", "y")
    write(yolo / "labels/val/classes.txt", "cat", "hot dog")
    assert truth(yolo / "labels/val").classes.names == ("cat", "hot dog")
    assert truth(yolo / "labels/val", names=["person", "hot dog", "cat"]).classes.names == ("cat", "hot dog")


def test_ids_fit_what_ultralytics_writes(tmp_path):
    """It takes a stem of digits for the image's id, so no other image may have that id."""
    for stem in ("0", "002", "2007_000027", "a"):
        write_image(tmp_path / f"images/{stem}.jpg")
    write(tmp_path / "labels/002.txt", LABEL)
    gt = truth(tmp_path)
    assert dict(zip(gt.images.file_names, gt.images.ids, strict=True)) == {
        "0.jpg": 0,
        "2007_000027.jpg": 1,
        "002.jpg": 2,
        "a.jpg": 3,
    }
    found = [{"image_id": 2, "category_id": 2, "bbox": BOX, "score": 0.9}]
    assert cb.evaluate(tmp_path, found).fixed.micro.f1 == 1


@pytest.mark.parametrize(("orientation", "size"), [(1, (100, 50)), (3, (100, 50)), (6, (50, 100)), (8, (50, 100))])
def test_sizes_follow_exif_rotation(tmp_path, orientation, size):
    exif = Image.Exif()
    exif[274] = orientation
    assert image_size(write_image(tmp_path / "a.jpg", exif=exif)) == size


def test_only_the_header_of_an_image_is_read(tmp_path):
    path = write_image(tmp_path / "aerial.png")
    data = path.read_bytes()
    header = b"IHDR" + struct.pack(">II", 40_000, 30_000) + data[24:29]
    path.write_bytes(data[:12] + header + struct.pack(">I", zlib.crc32(header)) + data[33:])
    assert image_size(path) == (40_000, 30_000)
    path.write_bytes(b"not an image")
    with pytest.raises(InputError, match=r"aerial.png cannot be read as an image"):
        image_size(path)


def test_image_dir_fills_the_sizes_that_coco_lacks(tmp_path):
    gt = dataset([obj(BOX)], images=3)
    gt["images"][:2] = [{"id": 1, "file_name": "day\\a.jpg"}, {"id": 2, "file_name": "night/a.jpg"}]
    write_image(tmp_path / "set/day/a.jpg", (30, 20))
    write_image(tmp_path / "set/night/a.jpg", (50, 40))
    assert truth(gt, image_dir=tmp_path).images.sizes_wh.tolist() == [[30, 20], [50, 40], [640, 480]]
    gt["images"][0]["file_name"] = "a.jpg"
    with pytest.raises(InputError, match=r"'a.jpg' could be .* or "):
        truth(gt, image_dir=tmp_path)


def test_voc(tmp_path):
    hand = "<part><name>hand</name><bndbox><xmin>1</xmin><ymin>1</ymin><xmax>2</xmax><ymax>2</ymax></bndbox></part>"
    objects = [
        voc_object("person", [20, 10, 40, 30], hand),
        voc_object("cat", [1.5, 2, 3, 4], "<difficult>1</difficult>"),
    ]
    write(tmp_path / "Annotations/a.xml", "<annotation><filename>stale.png</filename>", *objects, "</annotation>")
    write(tmp_path / "Annotations/b.xml", "<annotation><size><width>0</width><height>0</height></size></annotation>")
    write_image(tmp_path / "JPEGImages/b.png")
    write(tmp_path / "ImageSets/Main/test.txt", "a")
    for gt in (truth(tmp_path), truth(tmp_path / "Annotations")):
        assert (boxes(gt), gt.difficult.tolist()) == ([BOX, [1.5, 2, 1.5, 2]], [False, True])
        assert (gt.classes.names, gt.images.file_names) == (("cat", "person"), ("a.png", "b.png"))
        assert gt.images.sizes_wh.tolist() == [[0, 0], [100, 50]]
    assert truth(tmp_path, split="test").images.file_names == ("a.png",)
    assert truth(tmp_path, names=["person", "dog", "cat"]).classes.names == ("person", "dog", "cat")
    assert truth(tmp_path, names=["human", "cat"]).classes.names == ("cat", "person")


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (voc_object("cat", [1, 2, "x", 4]), "a.xml line 3: xmax is 'x'"),
        (voc_object("", [1, 2, 3, 4]), "a.xml line 3: <object> has no name"),
        (voc_object("cat", [1, 2, 3, 4], "<difficult>maybe</difficult>"), "a.xml line 3: difficult is 'maybe'"),
        ("<object><name>cat</name></object>", "a.xml line 3: the <object> has 0 <bndbox>"),
        ("<object>", "a.xml line 4: not valid XML"),
        ("<a>" * 100_000, "a.xml line 3: the XML is nested past the limit"),
    ],
    ids=range(6),
)
def test_faulty_voc_is_refused(tmp_path, body, message):
    with pytest.raises(InputError, match=message):
        truth(write(tmp_path / "a.xml", "", "<annotation>", body, "</annotation>"))


@pytest.mark.parametrize("entity", ['<!ENTITY a "ha"><!ENTITY b "&a;&a;">', '<!ENTITY b SYSTEM "other.txt">'])
@pytest.mark.parametrize("root", ["annotation", "annotations"])
def test_xml_entities_are_refused(tmp_path, root, entity):
    with pytest.raises(InputError, match="line 1 declares an XML entity"):
        truth(write(tmp_path / "a.xml", f"<!DOCTYPE x [{entity}]>", f"<{root}>&b;</{root}>"))


@pytest.mark.parametrize(
    "lines",
    [
        ["a0: &a0 [x, x]", *(f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]" for n in range(1, 12)), "names: *a11"],
        ["a0: &a0 [x]", *(f"a{n}: &a{n} [*a{n - 1}]" for n in range(1, 2000))],
        ["names: " + "[" * 100_000],
        ["#" * 5 * 2**20],
    ],
    ids=["aliases", "nested aliases", "nesting", "size"],
)
def test_yaml_limits(tmp_path, lines):
    with pytest.raises(InputError, match="past the limit"):
        truth(write(tmp_path / "data.yaml", *lines))


def test_cvat_shapes(tmp_path):
    write(
        tmp_path / "annotations.xml",
        '<annotations><image id="0" name="day/a.jpg" width="100" height="50"><tag label="sunny"/>',
        '<box label="a" xtl="20" ytl="10" xbr="40" ybr="30"><attribute name="difficult">true</attribute></box>',
        '<box label="a" xtl="20" ytl="15" xbr="40" ybr="25" rotation="90"/>',
        '<polygon label="b" points="20,10;40,10;40,20;30,20;30,30;20,30"/>',
        '<ellipse label="b" cx="30" cy="20" rx="10" ry="10"/>',
        '<mask label="b" rle="1, 3, 2" left="5" top="7" width="3" height="2"/>',
        '<polyline label="b" points="1,1;2,2"/>',
        "</image></annotations>",
    )
    gt = truth(tmp_path)
    assert boxes(gt) == [BOX, [25, 10, 10, 20], BOX, BOX, [5, 7, 3, 2]]
    assert gt.area.tolist() == [400, 200, 300, pytest.approx(np.pi * 100, rel=0.02), 3]
    assert decode(gt.masks.rles(np.array([4]))[0])[7:9, 5:8].tolist() == [[0, 1, 1], [1, 0, 0]]
    assert gt.difficult.tolist() == [True, False, False, False, False]
    assert [(warning.code, "line 7" in warning.message) for warning in gt.findings] == [("shapes-left-out", True)]
    with pytest.raises(InputError, match="CVAT for images"):
        truth(write(tmp_path / "video.xml", '<annotations><track label="a"/></annotations>'))


def test_names_that_look_alike_are_one_class(tmp_path):
    objects = [voc_object(name, [1, 2, 3, 4]) for name in ("caf\u00e9 noir", "cafe\u0301\u00a0noir")]
    assert truth(write(tmp_path / "a.xml", "<annotation>", *objects, "</annotation>")).classes.names == ("café noir",)


def test_a_listed_path_that_no_file_can_have_is_absent(yolo):
    write(yolo / "val.txt", "images/val/a.jpg", "a\0b/c.jpg", "x" * 5000 + "/d.jpg")
    (warning,) = truth(write(yolo / "data.yaml", "val: val.txt")).findings
    assert warning.message.count("2 images whose files are missing")


def test_text(tmp_path):
    write(tmp_path / "a.txt", "hot dog 20 10 40 30 difficult", "Boeing 747 20 10 40 30")
    with pytest.raises(InputError, match=r"a.txt line 2: .* list it in `names`"):
        truth(tmp_path)
    gt = truth(tmp_path, names=["hot dog", "Boeing 747"])
    assert (boxes(gt), gt.difficult.tolist(), gt.label.tolist()) == ([BOX, BOX], [True, False], [0, 1])
    write(tmp_path / "a.txt", "cat 0.9 20 10 40 30")
    with pytest.raises(InputError, match="give the ground truth first"):
        truth(tmp_path)


def test_mrlabeler(tmp_path):
    write(tmp_path / "mrconfig.xml", "<dataset><classes><class>手机</class><class>face</class></classes></dataset>")
    write(tmp_path / "Annotations/a.xml", "<annotation>", voc_object("face", [20, 10, 40, 30]), "</annotation>")
    for name in ("a", "b"):
        write_image(tmp_path / f"JPEGImages/{name}.jpg")
    gt = truth(tmp_path)
    assert (gt.classes.names, gt.images.file_names, boxes(gt)) == (("手机", "face"), ("a.jpg", "b.jpg"), [BOX])
    write(tmp_path / "labels/b.txt", LABEL)
    with pytest.raises(InputError, match="neither folder is complete"):
        truth(tmp_path)
    for stem in ("a", "b"):
        write(tmp_path / "ImageSets/Main/val.txt", stem)
        gt = truth(tmp_path, split="val")
        assert (gt.images.file_names, boxes(gt)) == ((f"{stem}.jpg",), [BOX])
    with pytest.raises(InputError, match=r"test.txt does not exist. Correct `split`"):
        truth(tmp_path, split="test")


def test_cvat_subsets(tmp_path):
    box = '<box label="a" xtl="20" ytl="10" xbr="40" ybr="30"/>'
    images = [f'<image name="{subset}.jpg" subset="{subset}">{box}</image>' for subset in ("Train", "Test")]
    path = write(tmp_path / "project.xml", "<annotations>", *images, "</annotations>")
    assert (len(truth(path)), truth(path, split="test").images.file_names) == (2, ("Test.jpg",))
    with pytest.raises(InputError, match="no subset 'val'"):
        truth(path, split="val")


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("obj.names", "\ufeffno\r\nhot dog \r\n\r\n"),
        ("data.YAML", "nc: 2\nnames: [no, hot dog]"),
        ("data.yml", "names:\n  1: hot dog\n  0: no"),
        ("id2label.json", '{"0": "no", "1": "hot dog"}'),
        ("label2id.json", '{"no": 0, "hot dog": 1}'),
        ("names.json", '["no", "hot dog"]'),
        ("config.json", json.dumps({"num_queries": 100, "id2label": {"0": "no", "1": "hot dog"}})),
    ],
)
def test_names(tmp_path, name, text):
    assert read_names(write(tmp_path / name, text)) == {0: "no", 1: "hot dog"}


@pytest.mark.parametrize("text", ["", '{"model": "detr"}', '[["a"]]', "[null]"])
def test_a_file_without_names_is_refused(tmp_path, text):
    with pytest.raises(InputError, match=r"names.json.* class"):
        read_names(write(tmp_path / "names.json", text))


def test_an_image_list_may_be_the_ground_truth():
    assert read_image_list({"images": [{"id": 9}, {"id": 2}]}) == [9, 2]


@pytest.mark.parametrize("split", ["set/images", "set", "listed.txt"])
def test_an_image_with_two_suffixes_keeps_its_labels(tmp_path, split):
    for name in ("a.jpeg.jpg", "a.jpg", "b.jpg"):
        write_image(tmp_path / "set/images" / name)
    write(tmp_path / "set/labels/a.jpeg.txt", LABEL)
    write(tmp_path / "set/labels/b.jpg.txt", LABEL, LABEL)
    write(tmp_path / "listed.txt", "set/images/a.jpeg.jpg", "set/images/a.jpg", "set/images/b.jpg")
    write(tmp_path / "data.yaml", f"val: {split}", "names: [cat, dog]")
    gt = truth(tmp_path / "data.yaml")
    assert [gt.images.file_names[image] for image in gt.image] == ["a.jpeg.jpg", "b.jpg", "b.jpg"]
