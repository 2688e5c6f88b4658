"""What labelling tools and benchmarks export, beyond upright boxes. Expected values are worked by hand."""

import base64
import csv
import io
import json
import tarfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import cocobridge
from cocobridge import InputError
from cocobridge._core.options import InputOptions
from cocobridge._io.detections import read_predictions, resolve
from tests.formats.reading import Read, truth
from tests.formats.text_samples import write, write_image
from tests.support import dataset, det, obj, write_json

EXPORTS = Path(__file__).parents[2] / "fixtures/exports"
COS, SIN = 3**0.5 / 2, 0.5
GT = dataset([obj([40, 20, 40, 20], 2)], names=("cat", "dog"), images=2, size=(200, 100))
for _image in GT["images"]:
    _image["file_name"] = f"img{_image['id']}.jpg"


def names(gt):
    return [gt.classes.names[label] for label in gt.label]


def codes(gt):
    return [warning.code for warning in gt.findings]


def studio(tmp_path, *annotations):
    size = {"original_width": 200, "original_height": 100}
    listed = [{"result": [result | size for result in results], "was_cancelled": False} for results in annotations]
    return write_json(
        tmp_path / "tasks.json", [{"data": {"image": "s3://bucket/a%20b.jpg?x=1"}, "annotations": listed}]
    )


def test_label_studio_turns_a_rectangle_about_its_corner_in_pixels(tmp_path):
    value = {"x": 25, "y": 10, "width": 20, "height": 20, "rotation": 30, "rectanglelabels": ["car"]}
    gt = truth(studio(tmp_path, [{"value": value}]))
    corners = [50, 10, 50 + 40 * COS, 10 + 40 * SIN, 50 + 40 * COS - 20 * SIN, 10 + 40 * SIN + 20 * COS]
    assert gt.masks.shapes[0] == [pytest.approx([*corners, 50 - 20 * SIN, 10 + 20 * COS])]
    assert gt.images.file_names == ("a b.jpg",)


def test_label_studio_joins_the_results_of_a_region_and_takes_the_last_annotation(tmp_path):
    box = {"x": 10, "y": 10, "width": 10, "height": 10}
    results = [
        {"id": "a", "value": box},
        {"id": "a", "value": box | {"labels": ["car"]}},
        {"id": "a", "from_name": "colour", "value": box | {"choices": ["red"]}},
        {"id": "b", "from_name": "weather", "value": {"choices": ["rain"]}},
        {"id": "c", "value": {"x": 1, "y": 1, "width": 0.3, "keypointlabels": ["nose"]}},
        {"id": "d", "value": {"x": 50, "y": 50, "radiusX": 10, "radiusY": 10, "ellipselabels": ["pond"]}},
    ]
    gt = truth(studio(tmp_path, [{"value": box | {"rectanglelabels": ["draft"]}}], results))
    assert (names(gt), codes(gt)) == (["car", "pond"], ["several-annotations", "shapes-left-out"])
    assert gt.boxes_xywh == pytest.approx(np.array([[20, 10, 20, 10], [80, 40, 40, 20]]))
    assert (gt.attributes["colour"][0], gt.images.attributes["weather"][0]) == ("red", "rain")


def test_labelme_groups_circles_masks_and_regions(tmp_path):
    Image.fromarray(np.array([[255, 0, 0], [255, 255, 0]], np.uint8)).save(png := io.BytesIO(), "png")
    shapes = [
        {"label": "sofa", "group_id": 0, "points": [[0, 0], [10, 0], [10, 10]], "flags": {"torn": True}},
        {"label": "sofa", "group_id": 0, "points": [[30, 20], [20, 0]], "shape_type": "rectangle"},
        {"label": "ball", "points": [[50, 50], [53, 54]], "shape_type": "circle"},
        {
            "label": "ball",
            "points": [[7, 8], [9, 9]],
            "shape_type": "mask",
            "mask": base64.b64encode(png.getvalue()).decode(),
        },
        {"label": "__ignore__", "points": [[90, 90], [99, 99]], "shape_type": "rectangle"},
        {"label": "edge", "points": [[0, 0], [5, 5]], "shape_type": "line"},
    ]
    gt = truth(write_json(tmp_path / "a.json", {"shapes": shapes, "imageWidth": 200, "imageHeight": 100}))
    assert (names(gt), codes(gt)) == (["sofa", "ball", "ball", "ball", "sofa"], ["shapes-left-out"])
    assert gt.boxes_xywh[:3] == pytest.approx(np.array([[0, 0, 30, 20], [45, 45, 10, 10], [7, 8, 3, 2]]))
    assert (len(gt.masks.shapes[0]), gt.area[2], gt.attributes["torn"][0]) == (2, 3, True)
    assert gt.crowd.tolist() == [False, False, False, True, True]


def test_a_region_to_ignore_covers_the_classes_without_objects_too(tmp_path):
    shapes = [{"label": name, "points": [[0, 0], [9, 9]], "shape_type": "rectangle"} for name in ("cat", "__ignore__")]
    gt = truth(write_json(tmp_path / "a.json", {"shapes": shapes}), names=["cat", "dog"])
    assert (names(gt), gt.crowd.tolist()) == (["cat", "cat", "dog"], [False, True, True])


@pytest.mark.filterwarnings("ignore::cocobridge.InputWarning")
def test_dota_labels_whose_classes_are_numbers_are_read_back(tmp_path):
    cocobridge.convert(dataset([obj([1, 2, 30, 40], 2)], names=("1", "2")), output=tmp_path / "out", to="dota")
    assert (names(gt := truth(tmp_path / "out")), gt.boxes_xywh.tolist()) == (["2"], [[1, 2, 30, 40]])


def via(tmp_path, *said):
    triangle = {"name": "polygon", "all_points_x": [0, 40, 0], "all_points_y": [0, 0, 30]}
    regions = [{"shape_attributes": triangle, "region_attributes": each} for each in said]
    return write_json(tmp_path / "via.json", {"a.png1": {"filename": "a.png", "regions": regions}})


def test_via_asks_which_attribute_is_the_class(tmp_path):
    path = via(tmp_path, {"name": "Tom", "type": "cat"}, {"name": "Rex", "type": {"dog": True}}, {"name": "Bo"})
    with pytest.raises(InputError, match="'name', 'type'") as caught:
        truth(path)
    assert caught.value.fix == {"class_field": ...}
    gt = truth(path, class_field="type", iou_type="bbox")
    assert (names(gt), gt.attributes["name"].tolist(), codes(gt)) == (
        ["cat", "dog"],
        ["Tom", "Rex"],
        ["shapes-left-out"],
    )


def test_polygons_need_a_size_only_as_masks(tmp_path):
    path = via(tmp_path, {})
    assert (names(gt := truth(path)), gt.area.tolist(), codes(gt)) == (["object"], [600], ["polygons-left-out"])
    with pytest.raises(InputError, match="image_dir"):
        truth(path, iou_type="segm")
    write_image(tmp_path / "a.png")
    assert truth(path, iou_type="segm").masks.shapes[0] == [[0, 0, 40, 0, 0, 30]]


def test_bdd_keeps_curves_crowds_and_attributes_through_convert(tmp_path):
    arch = {"vertices": [[0, 0], [0, 40], [40, 40], [40, 0]], "types": "LCCL", "closed": True}
    labels = [
        {"category": "car", "poly2d": [arch], "attributes": {"crowd": True, "area": "left", "seen": float("nan")}},
        {"category": "lane", "poly2d": [arch | {"closed": False}]},
    ]
    frame = {"name": "a.jpg", "size": {"width": 99, "height": 99}, "attributes": {"weather": "rainy"}, "labels": labels}
    with pytest.warns(cocobridge.InputWarning, match="1 'lane'"):
        cocobridge.convert(write_json(tmp_path / "bdd.json", [frame]), output=tmp_path / "coco.json")
    written = json.loads((tmp_path / "coco.json").read_text())
    [record] = written["annotations"]
    assert (record["bbox"], record["iscrowd"]) == ([0, 0, 40, 30], 1)  # The curve reaches 3/4 of its control points.
    assert (record["attributes"], record["seen"], written["images"][0]["weather"]) == ({"area": "left"}, None, "rainy")


def test_cvat_keeps_attributes(tmp_path):
    box = '<box label="car" occluded="1" xtl="1" ytl="1" xbr="5" ybr="5"><attribute name="make">VW</attribute></box>'
    gt = truth(
        write(tmp_path / "a.xml", f'<annotations><image name="a">{box}<tag label="night"/></image></annotations>')
    )
    assert gt.attributes.records(1) == [{"occluded": True, "make": "VW"}]
    assert gt.images.attributes.records(1) == [{"night": True}]


@pytest.mark.filterwarnings("ignore::cocobridge.InputWarning")
@pytest.mark.parametrize(
    ("objects", "line"),
    [
        (
            ["Car 0 0 0 0 0 40 40 1 1 1 1 1 1 0", "DontCare -1 -1 -10 100 0 200 99 -1 -1 -1 -1000 -1000 -1000 -10"],
            "Car -1 -1 -10 {0} 0 {1} 40 -1 -1 -1 -1000 -1000 -1000 -10 {2}",
        ),
        (["0,0,40,40,1,4,0,0,", "100,0,100,99,0,0,0,0"], "{0},0,40,40,{2},4,-1,-1"),
    ],
)
def test_a_detection_in_a_region_to_ignore_costs_nothing(tmp_path, objects, line):
    gt = write(tmp_path / "gt/01.txt", *objects).parent
    for left, expected in ((120, 1), (50, 0.5)):
        found = write(tmp_path / "dt/01.txt", line.format(left, left + 40, 0.9), line.format(0, 40, 0.8)).parent
        assert cocobridge.evaluate(gt, found).metrics["AP"] == pytest.approx(expected)
    assert truth(gt).where(1).endswith("01.txt line 2")


def test_a_detection_on_visdrones_others_is_a_false_positive(tmp_path):
    gt = write(tmp_path / "gt/01.txt", "0,0,40,40,1,4,0,0", "100,0,100,99,0,11,0,0").parent
    found = write(tmp_path / "dt/01.txt", "120,0,40,40,0.9,4,-1,-1", "0,0,40,40,0.8,4,-1,-1").parent
    assert cocobridge.evaluate(gt, found).metrics["AP"] == pytest.approx(0.5)


def test_mot_reads_every_sequence_and_excuses_what_the_benchmark_does(tmp_path):
    write(tmp_path / "train/A/gt/gt.txt", "1,1,0,0,9,9,1,1,1", "3,2,0,0,9,9,0,7,0.25", "3,3,0,0,9,9,0,3,1")
    write(tmp_path / "train/B/gt/gt.txt", "2,1,5,5,9,9,1,-1,-1,-1")
    write(tmp_path / "found/A.txt", "3,8,0,0,9,9,0.5,-1,-1,-1")
    write(tmp_path / "found/B.txt", "2,8,5,5,9,9,12.5")
    gt = truth(tmp_path / "train")
    assert names(gt) == ["pedestrian", "pedestrian", "car", "pedestrian"]
    assert gt.difficult.tolist() == [False, True, True, False]
    found = Read(gt, tmp_path / "found").detections
    assert [gt.images.file_names[image] for image in found.image] == ["A/img1/000003.jpg", "B/img1/000002.jpg"]
    with pytest.raises(InputError, match="VisDrone's video annotations"):
        truth(write(tmp_path / "uav.txt", "1,1,0,0,9,9,1,4,0,0"))


def test_a_list_of_sequences_is_not_mot(tmp_path):
    with pytest.raises(InputError, match=r"holds no \.txt file of boxes"):
        truth(write(tmp_path / "val.txt", "MOT17-02"), gt_format="mot")


def test_two_files_of_one_mot_sequence_are_refused(tmp_path):
    for half in ("first", "second"):
        write(tmp_path / half / "A/gt/gt.txt", "1,1,0,0,9,9,1,1,1")
    with pytest.raises(InputError, match=r"first.* and .*second.* both belong to the sequence 'A'"):
        truth(tmp_path)


def test_odgt_keeps_regions_and_the_sizes_that_results_state(tmp_path):
    boxes = [
        {"tag": tag, "fbox": [1, 2, 3, 4], "extra": {"ignore": flag}}
        for tag, flag in (("person", 0), ("person", 1), ("mask", 0))
    ]
    gt = truth(write(tmp_path / "gt.odgt", *(json.dumps({"ID": name, "gtboxes": boxes}) for name in "ab")))
    assert (gt.format, gt.classes.names, gt.crowd[:3].tolist()) == ("odgt", ("person",), [False, True, True])
    assert gt.attributes["extra.ignore"][:3].tolist() == [0, 1, 0]
    assert gt.where(4).endswith("gt.odgt line 2 box 2")
    path = write(tmp_path / "dt.odgt", json.dumps({"ID": "b", "width": 8, "height": 6, "dtboxes": []}))
    assert Read(gt, path).detections.sizes_wh.tolist() == [[0, 0], [8, 6]]


def test_open_images_needs_sizes_only_for_pixels(tmp_path):
    header = "ImageID,LabelName,{},XMin,XMax,YMin,YMax"
    path = write(tmp_path / "gt.csv", header.format("IsGroupOf"), "a,/m/1,0,0,0.5,0,0.5", "a,/m/1,1,0.5,1,0.5,1")
    gt = truth(path, iou_type="bbox")
    assert (gt.format, gt.crowd.tolist(), gt.attributes["IsGroupOf"].tolist()) == ("open-images", [False, True], [0, 1])
    found = write(tmp_path / "dt.csv", header.format("Score"), "a,/m/1,0.9,0,0.5,0,0.31")
    with pytest.raises(InputError, match=r"no-negative-classes.*image_labels.*rules='coco'"):
        cocobridge.evaluate(path, found)
    with pytest.warns(cocobridge.InputWarning, match="other-benchmark"):
        result = cocobridge.evaluate(path, found, rules="coco")
    assert result.metrics["AP"] == pytest.approx(0.3)  # An IoU of 0.62 passes three thresholds.
    assert ([note.code for note in result.notes], result.metrics["APs"]) == (["sizes-unknown"], None)
    with pytest.raises(InputError, match=r"is in pixels.*image_dir"):
        cocobridge.evaluate(path, write(tmp_path / "dt.csv", header.format("Score"), "a,/m/1,0.9,0,50,0,31"))


@pytest.mark.parametrize(
    "lines",
    [
        ["a.jpg,40,20,80,40,dog", "b.jpg,,,,,"],
        [",image,x1,y1,x2,y2,class,", "0,a.jpg,40,20,80,40,dog,", ",,,,,,,"],
        [
            "label_name,bbox_x,bbox_y,bbox_width,bbox_height,image_name,image_width,image_height",
            "dog,40,20,40,20,a.jpg,9,9",
        ],
        ["image;class;width;height;x_center;y_center;box_width;box_height", "a.jpg;dog;200;100;0,3;0,3;0,2;0,2"],
        ["file_name,image_id,category_id,name,bbox", 'a.jpg,7,18,dog,"[40, 20, 40, 20]"'],
    ],
)
def test_tables_of_objects(tmp_path, lines):
    path = write(tmp_path / "valid/_annotations.csv", *lines)
    for gt in (truth(path), truth(tmp_path), truth(path.parent)):
        assert (names(gt), gt.images.file_names[0]) == (["dog"], "a.jpg")
        assert gt.boxes_xywh[0] == pytest.approx([40, 20, 40, 20])
        assert (gt.images.ids[0], *gt.classes.ids) == ((7, 18) if "image_id" in lines[0] else (1, 1))


def test_a_frame_without_a_class_column_is_one_class_unless_told():
    frame = pd.DataFrame({"image_id": ["a", "b"], "bbox": [[1, 2, 30, 40], None], "species": ["oak", None]})
    assert (names(gt := truth(frame)), len(gt.images), codes(gt)) == (["object"], 2, ["no-class-column"])
    assert names(truth(frame, class_field="species")) == ["oak"]


def test_a_long_cell_is_read_and_the_limit_of_csv_stays(tmp_path):
    limit, note = csv.field_size_limit(), "x" * 200_000
    lines = ["image,class,score,x,y,w,h,note", f'img1,dog,0.9,40,20,40,20,"{note}\n{note}"', "img1,dog,?,1,2,3,4,"]
    assert Read(GT, write(tmp_path / "dt.csv", *lines[:2])).scores == [0.9]
    assert csv.field_size_limit() == limit < len(note)
    with pytest.raises(InputError, match="line 4: '\\?'"):
        Read(GT, write(tmp_path / "dt.csv", *lines))


def test_a_long_table_is_one_table(tmp_path):
    header, rows = "image;class;score;x;y;w;h", [f"img{1 + n // 4000};dog;1;{n};20;40;20" for n in range(5000)]
    rows[2047] = rows[2047].replace("dog", '"dog\n"')
    found = Read(GT, write(tmp_path / "dt.csv", header, *rows[:4500], header, *rows[4500:]))
    assert ([box[0] for box in found.boxes], found.images.count(2)) == (list(range(5000)), 1000)
    with pytest.raises(InputError, match=r"line 5004: '1,080' .* same decimal mark"):
        Read(GT, write(tmp_path / "dt.csv", header, "img1;dog;0.5;1;2;3;4", *rows, "img1;dog;1;1,080;2;3;4"))


def test_kaggle_asks_for_what_it_cannot_know(tmp_path):
    path = write(tmp_path / "submission.csv", "scan,PredictionString,fold", "img1,0.9 40 20 80 40,1", "img2,,1")
    with pytest.raises(InputError, match="could be two corners"):
        Read(GT, path)
    with pytest.raises(InputError, match="object=NAME"):
        Read(GT, path, box_format="xyxy")
    found = Read(GT, path, box_format="xyxy", class_map="object=dog")
    assert (found.rows, found.seen) == ([(1, 2, [40, 20, 40, 20], 0.9)], [1, 2])


def test_json_lines_name_the_line(tmp_path):
    good = json.dumps(det([1, 2, 3, 4], 0.5))
    for bad in (good.replace("0.5", '"high"'), good.replace("0.5", "0.5.5"), good.replace("3,", "-3,")):
        with pytest.raises(InputError, match=r"dt\.json line 4\b"):
            Read(GT, write(tmp_path / "dt.json", good, "", good, bad, good))
    options = InputOptions(format="coco")
    assert len(resolve(read_predictions(write(tmp_path / "dt.json", good, good), options), truth(GT), options)) == 2


@pytest.mark.parametrize(
    ("case", "predictions"),
    [
        ("csv-ground-truth", "dt.csv"),
        ("bdd-json", "dt.json"),
        ("visdrone-text", "results"),
        ("mot-text", "seq/det/det.txt"),
        ("darknet-result-json", "result.json"),
    ],
)
def test_predictions_are_not_taken_for_ground_truth(case, predictions):
    with pytest.raises(InputError, match=r"(?i)give the ground truth first"):
        truth(EXPORTS / case / predictions)


@pytest.mark.parametrize(
    ("text", "message"), [('[{"a": 1}]', "not in any known format"), ("[1,\n2,,]", "line 2"), ("oops\n", "line 1")]
)
def test_other_json_is_not_called_swapped(tmp_path, text, message):
    path = write(tmp_path / "other.json", text)
    for read in (truth, lambda path: Read(GT, path)):
        with pytest.raises(InputError, match=message) as caught:
            read(path)
        assert "swapped" not in str(caught.value).replace(str(path), "")


def test_an_archive_is_to_be_unpacked(tmp_path):
    with tarfile.open(tmp_path / "set.tar.gz", "w:gz") as archive:
        archive.add(write_json(tmp_path / "gt.json", GT))
    with pytest.raises(InputError, match="Unpack it"):
        truth(tmp_path / "set.tar.gz")


def test_a_format_that_is_not_read_is_named():
    with pytest.raises(InputError, match=r"is LabelMe XML .*, which cocobridge cannot read"):
        truth(EXPORTS / "labelme-xml/gt")


def test_wider_face_has_invalid_faces_and_images_without_any(tmp_path):
    faces = ["0--Parade/a.jpg", "2", "1 2 30 40 2 0 0 0 1 0 ", "5 5 9 9 0 0 0 1 0 0 "]
    gt = truth(path := write(tmp_path / "wider.txt", "b.jpg", "0", "0 0 0 0 0 0 0 0 0 0 ", *faces))
    assert (len(gt.images), gt.difficult.tolist(), gt.attributes["blur"].tolist()) == (2, [False, True], [2, 0])
    with pytest.raises(InputError, match=r"line 1: '0--Parade/a\.jpg' is followed by '2' and 1 line"):
        truth(write(path, *faces[:3]))


def test_what_darknet_prints_is_a_log(tmp_path):
    path = write(
        tmp_path / "result.txt",
        "Enter Image Path: data/img1.jpg: Predicted in 27.1 milli-seconds.",
        "dog: 1%\t(left_x:   40   top_y:   -2   width:   40   height:   20)",
        "Enter Image Path: data/img2.jpg: Predicted in 25.0 milli-seconds.",
    )
    found = Read(GT, path)
    assert (found.rows, found.seen) == ([(1, 2, [40, -2, 40, 20], 0.01)], [1, 2])


def test_bdd_on_both_sides_tells_of_the_pixel_that_its_scripts_add():
    assert Read(EXPORTS / "bdd-json/gt.json", EXPORTS / "bdd-json/dt.json").notes == ["inclusive-corners"]
