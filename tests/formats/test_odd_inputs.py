"""Inputs from public reports that no one reader owns: slips in the order of corners, lists of names, quoting."""

import shutil

import pytest

import cocobridge as cb
from cocobridge._formats.io.lists import read_names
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
