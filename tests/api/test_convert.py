"""Predictions become result files that stock pycocotools loads and scores as it does the originals."""

import errno
import json
import os
from pathlib import Path

import numpy as np
import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

import cocobridge as cb
from tests.support import FIXTURES, dataset, det, obj, read_json, write_json

SHAPES, POSES = FIXTURES / "shapes", FIXTURES / "poses"

pytestmark = pytest.mark.filterwarnings("ignore::cocobridge.InputWarning")


def stock_stats(gt, results, iou_type):
    truth = COCO(str(gt))
    evaluation = COCOeval(truth, truth.loadRes(str(results)), iou_type)
    evaluation.evaluate()
    evaluation.accumulate()
    evaluation.summarize()
    return evaluation.stats


@pytest.fixture
def files(tmp_path):
    gt = write_json(tmp_path / "gt.json", dataset([obj([10, 10, 50, 50])], images=2))
    return gt, write_json(tmp_path / "pred.json", [det([10, 10, 50, 50], 0.9)])


@pytest.mark.parametrize(
    ("folder", "saved", "iou_type", "reference"),
    [
        (SHAPES, "bbox.json", "bbox", "bbox.json"),
        (SHAPES, "segm.json", "segm", "segm.json"),
        (SHAPES, "detectron2/instances_predictions.pth", "bbox", "detectron2/coco_instances_results.json"),
        (SHAPES, "detectron2/instances_predictions.pth", "segm", "detectron2/coco_instances_results.json"),
        (SHAPES, "mmdet/results.pkl", "bbox", "mmdet/results.bbox.json"),
        (SHAPES, "mmdet/results.pkl", "segm", "mmdet/results.segm.json"),
        (SHAPES, "mmdet/inferencer", "bbox", "mmdet/results.bbox.json"),
        (SHAPES, "sahi_masks/result.json", "segm", "sahi_masks/result.json"),
        (POSES, "keypoints.json", "keypoints", "keypoints.json"),
        (POSES, "detectron2/instances_predictions.pth", "keypoints", "detectron2/coco_instances_results.json"),
    ],
)
def test_pycocotools_scores_the_output_as_the_frameworks_own_export(tmp_path, folder, saved, iou_type, reference):
    done = cb.convert(folder / "gt.json", folder / saved, output=tmp_path / "out.json")
    expected = stock_stats(folder / "gt.json", folder / reference, iou_type)
    assert expected[0] > 0.05
    assert stock_stats(folder / "gt.json", done.output, iou_type) == pytest.approx(expected, abs=1e-9)


def test_ultralytics_stems_and_class_indices_become_ids(cli, tmp_path):
    done = cli("convert", SHAPES / "gt.json", SHAPES / "ultralytics/val/predictions.json", "-o", tmp_path / "out.json")
    assert "as ultralytics (images by" in done.err
    expected = read_json(SHAPES / "ultralytics/expected.json")["pycocotools_on_predictions_json"]["bbox"]
    assert stock_stats(SHAPES / "gt.json", tmp_path / "out.json", "bbox") == pytest.approx(expected, abs=1e-12)


def test_numbers_read_back_to_the_last_bit_and_are_not_clipped(files, tmp_path):
    rng = np.random.default_rng(0)
    boxes = np.c_[rng.uniform(-50, 700, (200, 2)), rng.uniform(0, 1, (200, 2)) ** 9 * 900]
    records = [det(box, score) for box, score in zip(boxes.tolist(), rng.random(200).tolist(), strict=True)]
    assert read_json(cb.convert(files[0], records, output=tmp_path / "out.json").output) == records


def test_iou_type_bbox_leaves_the_masks_out(tmp_path):
    saved = SHAPES / "detectron2/coco_instances_results.json"
    done = cb.convert(SHAPES / "gt.json", saved, output=tmp_path / "out.json", iou_type="bbox")
    assert {key for record in read_json(done.output) for key in record} == {"image_id", "category_id", "bbox", "score"}


def test_a_likely_fault_is_reported_and_its_fix_gives_the_clean_file(cli, tmp_path):
    clean = read_json(SHAPES / "bbox.json")
    corners = [r | {"bbox": [*r["bbox"][:2], *np.add(r["bbox"][:2], r["bbox"][2:])]} for r in clean]
    words = ("convert", SHAPES / "gt.json", write_json(tmp_path / "xyxy.json", corners), "-o", tmp_path / "out.json")
    done = cli(*words, "--json", "--strict")
    assert (done.code, "--box-format xyxy" in done.err, (tmp_path / "out.json").exists()) == (4, True, False)
    assert cli(*words, "--box-format", "xyxy", "--strict").code == 0
    written = [record["bbox"] for record in read_json(tmp_path / "out.json")]
    np.testing.assert_allclose(written, [record["bbox"] for record in clean], atol=1e-9)


def test_json_says_what_was_written(cli, files, tmp_path):
    payload = cli("convert", *files, "-o", tmp_path / "new/out.json", "--json").json
    assert (payload["format"], payload["records"], payload["images"]) == ("coco-results", 1, 2)
    assert payload["sidecar"] == str(tmp_path / "new/out.meta.json")


@pytest.mark.parametrize("name", ["gt.json", "pred.json", "link.json", "tuned.json", "train.json", "names.json"])
def test_no_input_is_replaced(cli, files, tmp_path, name):
    (tmp_path / "link.json").symlink_to(files[1])
    more = {
        "--score-threshold": write_json(tmp_path / "tuned.json", {"score_threshold": 0.3}),
        "--train-annotations": write_json(tmp_path / "train.json", read_json(files[0])),
        "--names": write_json(tmp_path / "names.json", {"1": "cat", "2": "dog"}),
    }
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    done = cli("convert", *files, "-o", tmp_path / name, *(word for pair in more.items() for word in pair))
    assert (done.code, "would replace input" in done.err) == (2, True)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_the_sidecar_replaces_no_input(cli, files, tmp_path):
    gt = files[0].rename(tmp_path / "out.meta.json")
    assert cli("convert", gt, files[1], "-o", tmp_path / "out.json").code == 2
    assert "annotations" in read_json(gt)
    assert not (tmp_path / "out.json").exists()


@pytest.mark.parametrize("method", ["open", "write_text"])
def test_a_full_disk_leaves_the_earlier_pair(cli, files, tmp_path, monkeypatch, method):
    cli("convert", *files, "-o", tmp_path / "out.json")
    write_json(files[1], [det([1, 2, 3, 4], 0.5)])
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}

    usual = getattr(Path, method)

    def full(path, *args, **options):
        if args[:1] in (("rb",), ()):
            return usual(path, *args, **options)
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(Path, method, full)
    done = cli("convert", *files, "-o", tmp_path / "out.json")
    assert (done.code, done.err.count("were not written")) == (1, 1)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_refused_input_writes_nothing(cli, files, tmp_path):
    files[1].write_text(json.dumps([det([1, 2, 3, 4], float("nan"))]))
    assert cli("convert", *files, "-o", tmp_path / "new/out.json").code == 4
    assert not (tmp_path / "new").exists()


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (["PRED", "-o", "out.txt"], "ends in .json"),
        (["PRED", "-o", "out.meta.json"], "ends in .json"),
        (["PRED", "-o", "."], "ends in .json"),
        (["PRED", "-o", "out", "--to", "yolo"], "Leave them out"),
        (["PRED", "-o", "out.json", "--score-threshold", "bird=0.2"], "'bird'"),
        (["PRED", "-o", "out.json", "--iou-threshold", "50"], "50"),
        (["-o", "out"], "--to yolo"),
        (["-o", "out.json", "--to", "voc"], "a new folder"),
        (["-o", "out.json", "--meta", "fold=1"], "only when you convert predictions"),
        (["-o", "out", "--to", "yolo", "--split", "../x"], "name of a folder"),
    ],
)
def test_usage_errors(cli, files, tmp_path, monkeypatch, words, said):
    monkeypatch.chdir(tmp_path)
    done = cli("convert", files[0], *(files[1] if word == "PRED" else word for word in words))
    assert (done.code, said in done.err) == (2, True), done.err
    assert sorted(path.name for path in tmp_path.iterdir()) == ["gt.json", "pred.json"]


@pytest.mark.filterwarnings("ignore::cocobridge.InputWarning")
def test_voc_keeps_the_order_of_the_classes_and_those_without_objects(tmp_path):
    source = FIXTURES / "shapes/gt.json"
    cb.convert(source, output=tmp_path / "voc", to="voc")
    cb.convert(tmp_path / "voc", output=tmp_path / "gt.json")
    before, after = (
        sorted(read_json(path)["categories"], key=lambda c: c["id"]) for path in (source, tmp_path / "gt.json")
    )
    assert [each["name"] for each in after] == [each["name"] for each in before]


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (("-o", "gt.json", "--class-map", "star="), "applies only to predictions"),
        (("-o", ".", "--to", "voc"), "working directory"),
    ],
)
def test_what_a_ground_truths_conversion_cannot_do(cli, tmp_path, monkeypatch, words, said):
    monkeypatch.chdir(tmp_path)
    refused = cli("convert", FIXTURES / "shapes/gt.json", *words)
    assert (refused.code, said in refused.err, list(tmp_path.iterdir())) == (2, True, [])


@pytest.mark.parametrize("image", [1, 'a"b', "café"])
def test_results_have_the_bytes_of_pythons_json(tmp_path, image):
    """A sidecar knows the same results again by their hash, so no release may spell them differently."""
    rng = np.random.default_rng(0)
    gt = dataset([obj([1, 2, 3, 4], image=image)])
    gt["images"][0]["id"] = image
    scores = [*rng.random(2500).tolist(), 0.0, 1e-4, 9.9e-5, 1e-7]
    found = [det([*(rng.random(3) * 99).tolist(), 5.0], score, image=image) for score in scores]
    assert cb.convert(gt, found, output=tmp_path / "out.json").output.read_bytes() == json.dumps(found).encode()
