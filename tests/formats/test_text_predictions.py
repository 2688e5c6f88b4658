"""What is particular to YOLO labels, text files, VOC results, tables and logs."""

import numpy as np
import pandas as pd
import pytest

from cocobridge import InputError, OptionError
from tests.formats.reading import detections, truth
from tests.formats.text_samples import words, write
from tests.support import dataset, obj

GT = truth(dataset([obj([1, 1, 5, 5])], images=2, size=(200, 100)))
BOX = [40, 20, 40, 20]
POINTS = [[0.25, 0.3, 0.9], [0.3, 0.25, 0.8], [0.35, 0.35, 0.95]]


def load(source, **options):
    return detections(GT, source, **options)


def first(found):
    return found.format, GT.classes.names[found.label[0]], found.score[0], found.boxes_xywh[0].round(9).tolist()


@pytest.mark.parametrize(
    ("folder", "lines", "options", "recognised"),
    [
        ("out", ["1 0.3 0.3 0.2 0.2 0.9"], {}, "yolo"),
        ("out", ["1.0 0.3 0.3 0.2 0.2 0.9 12", "0 0.3 0.3 0.2 0.2 0.5"], {}, "yolo"),
        ("labels", ["1 0.9 0.3 0.3 0.2 0.2"], {}, "yolo"),
        ("out", ["1 0.9 0.3 0.3 0.2 0.2", "1 0.99 0.5 0.5 0.9 0.9"], {}, "text"),
        ("out", ["1 0.9 0.3 0.3 0.2 0.2"], {"format": "text"}, "text"),
        ("out", ["dog 0.9 0.2 0.2 0.4 0.4", "dog 0.8 0.1 0.1 0.9 0.9"], {}, "text"),
        ("out", ["dog 0.9 40 20 80 40"], {}, "text"),
        ("out", ["dog 40 20 80 40 0.9"], {}, "text"),
        ("out", ["class score x1 y1 x2 y2", "# best first", "dog;0,9;40;20;80;40"], {}, "text"),
        ("out", ["dog 0.9 40 20 40 20", "dog 0.8 50 50 9 9", "dog 0.7 60 60 9 9"], {}, "text"),
        ("out", ["dog 0.9 60 30 40 20"], {"box_format": "cxcywh"}, "text"),
    ],
)
def test_the_layout_is_recognised(tmp_path, folder, lines, options, recognised):
    write(tmp_path / folder / "img1.txt", *lines)
    found = first(load(tmp_path / folder, **options))
    if folder == "labels":  # Either order fits, so the folder's name says that the score is last.
        assert found == ("yolo", "dog", 0.2, [150, 20, 60, 20])
    else:
        assert found == (recognised, "dog", 0.9, BOX)


def test_sorted_scores_tell_which_column_they_are(tmp_path):
    write(tmp_path / "img1.txt", *(f"0 {0.5 - n / 50} 0.4 0.5 0.1 {0.1 + n / 50}" for n in range(4)))
    assert load(tmp_path).format == "text"


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        (["1 0.5 0.5 0.5 0.2 0.2"], r"img1.txt line 1: .* format='yolo' .* format='text'"),
        (["", "", "0 0.3 0.3 0.2 0.2"], r"img1.txt line 3: no score column. Export again with save_conf=True.$"),
        (["0 0.3 0.3 0.2 0.2 1", "0 0.3 0.3 0.2 0.2 2"], "line 2: no score column"),
        (["0 0.1 0.1 0.3 0.1 0.3 0.3"], "line 1: no score column"),
        (["0 0.1 0.1 0.3 0.1 0.3 0.3 0.1 0.3"], "line 1: no score column"),
        ([words(0, 0.3, 0.3, 0.2, 0.2, *np.ravel(POINTS))], "line 1: no score column"),
        (["0 0.3 0.3 0.2 0.2 0.9", "0 0.3 0.3 0.2 0.2 0.9", "0 0.3 0.3"], "line 3: expected a class, a box"),
        (["0 0.3 0.3 0.2 0.2 0.9 1", "0 30 30 20 20 0.9 2"], "line 2: YOLO coordinates are fractions"),
        (["0 0.3 0.3 0.2 0.2 0.9 1", "0.5 0.3 0.3 0.2 0.2 0.9 2"], "line 2: the class must be a whole number"),
        (["cat 40 20 80 40", "dog 1 2 30 40 difficult"], "line 1: no score column.* ground truth"),
        (["cat 0.9 40 20 80 40", "cat 0.9 40 20 8O 40"], "line 2: '8O' is not a number"),
        (["cat 0.9 40 20 80 40", "cat 0.9"], "line 2: expected a class, a score"),
        (["cat 0.9 40 20 80 40 7"], "line 1: too many numbers"),
        (["cat 0.9 40 20 1,080 40"], "line 1: '1,080' is not a number.* thousands"),
        (["cat 0.9 40 20 80 40", "cat 0.9 40 20 10 10"], "line 2: .* box_format='xywh'"),
    ],
)
def test_faulty_lines_are_refused(tmp_path, lines, message):
    write(tmp_path / "out/img1.txt", *lines)
    with pytest.raises(InputError, match=message):
        load(tmp_path / "out")


@pytest.mark.parametrize("track", ["", " 3"])
def test_yolo_polygons(tmp_path, track):
    write(
        tmp_path / "img1.txt",
        f"1 0.2 0.2 0.4 0.2 0.4 0.4 0.2 0.4 0.9{track}",
        f"0 0.5{track}",
        "0 .1 .1 .2 .1 .2 .2 .4",
    )
    found = load(tmp_path)
    assert first(found) == ("yolo", "dog", 0.9, BOX)
    assert found.masks.areas[:2].tolist() == [800, 0]


@pytest.mark.parametrize("track", [[], [3]])
@pytest.mark.parametrize(("numbers", "options"), [(3, {}), (2, {"iou_type": "keypoints", "sigmas": [0.1] * 3})])
def test_yolo_keypoints(tmp_path, track, numbers, options):
    write(tmp_path / "img1.txt", words(1, 0.3, 0.3, 0.2, 0.2, *np.array(POINTS)[:, :numbers].ravel(), 0.9, *track))
    found = load(tmp_path, **options)
    assert first(found) == ("yolo", "dog", 0.9, BOX)
    assert found.keypoints[0, :, :2] == pytest.approx(np.array([[50, 30], [60, 25], [70, 35]]))


def test_a_rotated_yolo_box_is_a_polygon(tmp_path):
    write(tmp_path / "img1.txt", "1 0.3 0.2 0.4 0.3 0.3 0.4 0.2 0.3 0.9")
    assert first(load(tmp_path)) == ("yolo", "dog", 0.9, BOX)


def test_an_empty_file_marks_its_image_as_predicted_and_an_empty_run_is_read(tmp_path):
    (tmp_path / "labels").mkdir()
    assert len(load(tmp_path / "labels")) == 0
    write(tmp_path / "labels/img2.txt")
    assert load(tmp_path / "labels").seen.tolist() == [False, True]


@pytest.mark.parametrize(
    "name", ["comp3_det_val_dog.txt", "comp4_8c2f-41_det_test_dog.txt", "det_test_dog.txt", "dog.txt"]
)
def test_voc_results_name_their_class(tmp_path, name):
    path = write(tmp_path / name, "img2 0.9 40 20 80 40")
    assert first(load(tmp_path)) == first(load(path)) == ("voc", "dog", 0.9, BOX)


@pytest.mark.parametrize(
    "lines",
    [
        ["filename,width,height,class,xmin,ymin,xmax,ymax,score", "img1.jpg,200,100,dog,40,20,80,40,0.9"],
        [",image_id,category_id,bbox,score", '0,1,2,"[40, 20, 40, 20]",0.9'],
        ["ImageID,LabelName,Score,XMin,XMax,YMin,YMax", "img1,dog,0.9,0.2,0.4,0.2,0.4"],
        [
            "sep=;",
            "Image Path;Class;Conf;X Center (px);Y Center (px);W;H;",
            ";;;;;;;",
            "C:\\a b\\img1.JPG;1;0,9;60;30;40;20;",
        ],
        ["image class score x y w h", "img1 dog 0.9 40 20 40 20", "image class score x y w h"],
        ["path,class,name,confidence,box", "img1.jpg,16,dog,0.9,\"{'x1': 40, 'y1': 20, 'x2': 80, 'y2': 40}\""],
    ],
)
@pytest.mark.parametrize("name", ["found.csv", "found.txt"])
def test_the_usual_columns(tmp_path, name, lines):
    assert first(load(write(tmp_path / name, *lines))) == ("csv", "dog", 0.9, BOX)


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        (["image,class,x1,y1,x2,y2"], "line 1 has no column for the score"),
        (["Title", "class,score,x1,y1,x2,y2"], "line 2 has no column for the image"),
        (["image,class,score,x,y,w,h", "", "img1,dog,0,9,40,20,40,20"], "line 3: .* has 8 cells"),
        (["image,class,score,x,y,w,h", "img1,dog,,40,20,40,20"], "line 2: 'score' is empty"),
        (["image;class;score;x;y;w;h", "img1;dog;0,9;1.040;20;40;20"], "line 2: '0,9' .* same decimal mark"),
        (["image,class,score,Score,x,y,w,h"], "several columns called 'score'"),
        (["image,class,score,bbox", "img1,dog,0.9,1 2 3"], "line 2: the box '1 2 3' is not four numbers"),
    ],
)
def test_faulty_tables_are_refused(tmp_path, lines, message):
    with pytest.raises(InputError, match=message):
        load(write(tmp_path / "found.csv", *lines))


def test_a_data_frame_keeps_masks_and_keypoints_also_as_csv(tmp_path):
    record = {"image_id": 2.0, "category_id": 2, "score": 0.9, "bbox": np.array(BOX), "keypoints": [50, 30, 1]}
    frame = pd.DataFrame([record | {"segmentation": [[40, 20, 80, 20, 80, 40, 40, 40]]}]).set_index("image_id")
    frame.to_csv(tmp_path / "found.csv")
    for found in (load(frame), load(tmp_path / "found.csv")):
        assert first(found) == ("csv", "dog", 0.9, BOX)
        assert (found.image[0], found.masks.areas[0], found.keypoints.tolist()) == (1, 800, [[[50, 30, 1]]])
    with pytest.raises(InputError, match="DataFrame row 1: the score nan"):
        load(frame.assign(score=np.nan))


def test_a_log_may_hold_anything_else(tmp_path):
    (tmp_path / "serial.txt").write_bytes(
        b"{boot} \xff\xfe\r\n#detect out: [class] : [score]\r\n"
        b"\x1b[32m[12:00:01] detect out: dog : 0.9 : 40 20 80 40 :D:\\val set\\img2.jpg\x1b[0m\r\n"
        b"detect out: cat : 0.5 : 1 2 30 40 :img1.jpgdetect out: cat : 0.4 : 1 2 30 40 :img2.jpg\r\n"
    )
    found = load(tmp_path / "serial.txt")
    assert first(found) == ("log", "dog", 0.9, BOX)
    assert found.image.tolist() == [1, 0, 1]


@pytest.mark.parametrize(
    "rest", ["dog : 0.9 : 40 20 80", "dog : 0.9 : 40 20 80 :img1.jpg", "dog : ? : 1 2 30 40 :img1.jpg", ""]
)
def test_a_broken_log_line_is_refused(tmp_path, rest):
    with pytest.raises(InputError, match=r"device.log line 2: "):
        load(write(tmp_path / "device.log", "start", f"detect out: {rest}"))


def test_a_damaged_marker_loses_no_detection(tmp_path):
    rest = "dog : 0.9 : 40 20 80 40 :img1.jpg"
    lines = [f"Detect\u00a0Out : {rest}", f"detect out {rest}", "detect out of memory: 3 left"]
    assert len(load(write(tmp_path / "device.log", *lines))) == 2


def test_json_in_another_file_is_no_table(tmp_path):
    with pytest.raises(InputError, match="not in any known format"):
        load(write(tmp_path / "notes.md", "```", '[{"image_id": 1, "category_id": 1, "score": 1, "bbox": []}]', "```"))


def test_labels_from_subfolders_find_their_images(tmp_path):
    """Ultralytics joins the folders and the stem with underscores."""
    gt = dataset([obj(BOX, 2, 2)], images=2, size=(200, 100))
    gt["images"][0]["file_name"], gt["images"][1]["file_name"] = "day/a.jpg", "night/a.jpg"
    write(tmp_path / "labels/night_a.txt", "1 0.3 0.3 0.2 0.2 0.9")
    found = detections(truth(gt), tmp_path)
    assert found.image.tolist() == [1]


_BOX_GROUPS = r"(?P<x>\d+),(?P<y>\d+),(?P<w>\d+),(?P<h>\d+)"


@pytest.mark.parametrize("lead", ["", "10:01 DET "])
def test_a_pattern_warns_of_lines_that_nearly_match(tmp_path, lead):
    pattern = r"(?P<image>img\S+) (?P<class>\w+) (?P<score>[\d.]+) " + _BOX_GROUPS
    lines = ["[INFO] start", f"{lead}img1.jpg dog 0.9 40,20,40,20", "10:02 idle"]
    found = load(write(tmp_path / "run.txt", *lines), pattern=pattern)
    assert (first(found), found.findings) == (("log", "dog", 0.9, BOX), ())
    (warning,) = load(write(tmp_path / "run.txt", *lines, f"{lead}img2.jpg dog nan 40,2"), pattern=pattern).findings
    assert warning.code == "unmatched-lines"
    assert "run.txt line 4" in warning.message


def test_a_pattern_may_take_the_image_from_an_earlier_line(tmp_path):
    log = write(tmp_path / "run.log", "Image: img1.jpg", "Image: img2.jpg", "dog: 0.9 (40,20,40,20)")
    found = load(log, pattern=r"Image: (?P<image>.+)|(?P<class>\w+): (?P<score>[\d.]+) \(" + _BOX_GROUPS)
    assert (first(found), found.image.tolist(), found.seen.all()) == (("log", "dog", 0.9, BOX), [1], True)


@pytest.mark.parametrize(
    ("pattern", "kind", "message"),
    [
        ("(", OptionError, "not a regular expression"),
        ("(?P<image>a)(?P<class>b)" + _BOX_GROUPS, OptionError, "no group for the score"),
        ("(?P<image>a)(?P<class>b)(?P<score>c)" + _BOX_GROUPS, InputError, "No line of .* matches"),
    ],
)
def test_a_useless_pattern_is_refused(tmp_path, pattern, kind, message):
    with pytest.raises(kind, match=message):
        load(write(tmp_path / "run.log", "start"), pattern=pattern)


def test_a_percentage_after_the_box_is_the_score(tmp_path):
    write(tmp_path / "img1.txt", "dog 140 20 180 40 90", "dog 10 20 80 40 80")
    assert first(load(tmp_path, percent_scores=True)) == ("text", "dog", 0.9, [140, 20, 40, 20])


def test_columns_about_the_image_are_not_taken_for_the_box_or_class():
    row = {"image_id": 1, "name": "img1.jpg", "width": 200, "height": 100, "category_id": 2, "score": 0.9}
    row |= dict(zip(("box_x", "box_y", "box_width", "box_height"), BOX, strict=True))
    assert first(load(pd.DataFrame([row]))) == ("csv", "dog", 0.9, BOX)
