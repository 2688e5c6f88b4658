"""Inputs from public reports that no one reader owns: slips in the order of corners, lists of names, quoting."""

import shutil

import pytest
from PIL import Image

import cocobridge as cb
from cocobridge._io.files.lists import read_names
from tests.support import FIXTURES, dataset, det, obj, read_json

pytestmark = pytest.mark.filterwarnings("ignore::cocobridge.InputWarning")

LABEL_MAP = """\
# item { id: 9 name: 'old' }
item {
  name: "/m/01g317"
  id: 1
  display_name: "person"
  keypoints { id: 0 label: "nose" }
}
item: { id: 3, name: 'jack-o\\'-lantern {#1}' }
"""


def test_names_from_a_label_map(tmp_path):
    (tmp_path / "map.pbtxt").write_text(LABEL_MAP)
    assert read_names(tmp_path / "map.pbtxt") == {1: "person", 3: "jack-o'-lantern {#1}"}


def test_names_from_the_training_annotations(tmp_path):
    (tmp_path / "train.json").write_text(
        '{"images": [], "categories": [{"id": 4, "name": "b"}, {"id": 2, "name": "a"}]}'
    )
    assert read_names(tmp_path / "train.json") == {2: "a", 4: "b"}


@pytest.mark.parametrize("name", ["mot-text", "visdrone-text"])
@pytest.mark.parametrize("between", [",", '","'], ids=["lines", "cells"])
def test_quotes_make_no_difference(cli, tmp_path, monkeypatch, name, between):
    monkeypatch.chdir(shutil.copytree(FIXTURES / "exports" / name, tmp_path / name))
    for file in tmp_path.rglob("*.txt"):
        file.write_text("".join(f'"{line.replace(",", between)}"\n' for line in file.read_text().splitlines()))
    case = read_json(tmp_path / name / "case.json")
    assert cli(*case["args"], "--json").json["metrics"]["AP"] == pytest.approx(
        case["expect"]["metrics"]["AP"], abs=1e-5
    )


@pytest.mark.parametrize(("subset", "unused"), [("", True), ('subset="Validation"', False)])
def test_a_split_of_a_cvat_file(tmp_path, subset, unused):
    box = '<box label="cat" xtl="0" ytl="0" xbr="9" ybr="9"/>'
    (tmp_path / "a.xml").write_text(f'<annotations><image name="a.jpg" {subset}>{box}</image></annotations>')
    result = cb.evaluate(tmp_path / "a.xml", [det([0, 0, 9, 9], 0.9)], split="val")
    assert [each.code for each in result.warnings] == ["option-unused"] * unused


@pytest.mark.parametrize(("lowest", "told"), [(0.25, True), (0.001, False)])
def test_a_display_threshold_is_told(lowest, told):
    found = [det([10 * step, 0, 9, 9], lowest + step / 20) for step in range(10)]
    line = cb.evaluate(dataset([obj([0, 0, 9, 9])]), found).to_dict()["input"]
    assert "1 object in" in line
    assert ("No score is below" in line) == told


def test_a_cvat_folder_with_a_file_for_each_subset(tmp_path):
    for split, side in (("train", 90), ("val", 9)):
        box = f'<box label="cat" xtl="0" ytl="0" xbr="{side}" ybr="{side}"/>'
        (tmp_path / f"{split}.xml").write_text(f'<annotations><image name="a.jpg">{box}</image></annotations>')
    for split, expected in ((None, 0), ("train", 1)):
        result = cb.evaluate(tmp_path, [det([0, 0, 90, 90], 0.9)], split=split)
        assert (result.metrics["AP"], result.warnings) == (pytest.approx(expected), ())


@pytest.mark.parametrize(
    "option",
    [
        {"class_field": "kind"},
        {"angles": "radians-clockwise"},
        {"gt_angles": "radians-clockwise"},
        {"resize_masks": True},
    ],
    ids=lambda option: next(iter(option)),
)
def test_an_option_without_effect_is_reported(option):
    (warning,) = cb.evaluate(dataset([obj([0, 0, 9, 9])]), [det([0, 0, 9, 9], 0.9)], **option).warnings
    assert warning.code == "option-unused"
    assert next(iter(option)) in warning.message


def test_kitti_results_in_the_devkits_folder(tmp_path):
    for folder, score in (("label_2", ""), ("results/data", " 0.9")):
        (tmp_path / folder).mkdir(parents=True)
        (tmp_path / folder / "000001.txt").write_text(f"Car 0 0 0 10 20 50 60 1.5 1.5 4 -16 2 58 1.5{score}\n")
    assert cb.evaluate(tmp_path / "label_2", tmp_path / "results").metrics["AP"] == pytest.approx(1)


def test_darknets_console_is_read(cli, tmp_path):
    (gt := tmp_path / "gt.csv").write_text("image,class,x,y,w,h\nb.jpg,red cat,-7,40,100,1200\na.jpg,,,,,\n")
    (log := tmp_path / "result.txt").write_text(
        "Enter Image Path: data/a.jpg: Predicted in 18.7 milli-seconds.\n"
        "Enter Image Path:  Detection layer: 139 - type = 28 \ndata/b.jpg: Predicted in 5.8 milli-seconds.\n"
        "red cat: 99%\t(left_x:   -7   top_y:   40   width:  100   height: 1200)\n"
    )
    assert cli("evaluate", gt, log, "--json").json["metrics"]["AP"] == pytest.approx(1)


def test_a_predicted_image_whose_file_is_gone(tmp_path):
    for name in ("labels/val/a.txt", "labels/val/b.txt"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text("0 0.5 0.5 0.2 0.2\n")
    (tmp_path / "images/val").mkdir(parents=True)
    Image.new("L", (20, 20)).save(tmp_path / "images/val/a.png")
    (tmp_path / "images/val/b.png").symlink_to("gone.png")
    (tmp_path / "data.yaml").write_text("val: images/val\nnames: [cat]\n")
    with pytest.raises(cb.InputError, match="image files are missing"):
        cb.evaluate(tmp_path / "data.yaml", [det([0, 0, 9, 9], 0.9, image="b.png")])
