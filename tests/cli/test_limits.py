"""Input past a limit is refused before it can use up memory or time."""

import gzip
import json
import subprocess
import sys

import pytest

from tests.support import dataset, det, obj, write_json

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="sets its caps with ulimit")

BOX = [0, 0, 40, 40]
ENTITIES = "".join(f'<!ENTITY e{level + 1} "{f"&e{level};" * 10}">' for level in range(10))
ALIASES = "".join(f"a{level + 1}: &a{level + 1} [{f'*a{level},' * 10}]\n" for level in range(10))


def refusal(*words):
    command = [sys.executable, "-m", "cocobridge", "evaluate", *words]
    capped = ["bash", "-c", 'ulimit -d 600000 -t 20; exec "$@"', "-", *command]
    done = subprocess.run(capped, capture_output=True, text=True)
    assert (done.returncode, done.stderr.count("\n")) == (4, 1), done.stderr
    return done.stderr


@pytest.fixture
def gt(tmp_path):
    return write_json(tmp_path / "gt.json", dataset([obj(BOX, segmentation=[[0, 0, 40, 0, 40, 40]])]))


def test_gigabytes_of_packed_spaces(gt, tmp_path):
    (tmp_path / "dt.json.gz").write_bytes(gzip.compress(b" " * 2**24, compresslevel=1) * 200)
    assert "unpacks to over" in refusal(gt, tmp_path / "dt.json.gz")


def test_a_huge_file(gt, tmp_path):
    with (tmp_path / "dt.json").open("w") as file:
        json.dump([det(BOX, 0.9)], file)
        file.truncate(20 * 2**30)  # Sparse, so it takes no room.
    assert "Split it into shards" in refusal(gt, tmp_path / "dt.json")


@pytest.mark.parametrize(
    ("mask", "cause"),
    [({"size": [10**6, 10**6], "counts": [10**12]}, "mask's size"), ([[0, 0, 9e7, 0, 9e7, 9e7]], "outline")],
)
def test_a_huge_mask(gt, tmp_path, mask, cause):
    results = write_json(tmp_path / "dt.json", [det(BOX, 0.9) | {"segmentation": mask}])
    assert cause in refusal(gt, results, "--iou-type", "segm")


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("a.xml", f'<!DOCTYPE a [<!ENTITY e0 "ha">{ENTITIES}]><annotation>&e10;</annotation>', "XML entity"),
        ("data.yaml", f"a0: &a0 [x]\n{ALIASES}names: *a10\nval: images\n", "aliases"),
    ],
    ids=["entities", "aliases"],
)
def test_markup_that_multiplies_itself(tmp_path, name, text, cause):
    (tmp_path / name).write_text(text)
    assert cause in refusal(tmp_path / name, write_json(tmp_path / "dt.json", []))


def test_twenty_thousand_boxes_on_one_spot(tmp_path):
    gt = write_json(tmp_path / "gt.json", dataset([obj([1, 1, 20, 20])] * 20_000))
    assert "pairs" in refusal(gt, write_json(tmp_path / "dt.json", [det([1, 1, 20, 20], 0.5)] * 20_000))
