"""Reports as the real frameworks wrote them."""

import contextlib
import json

import numpy as np
import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

import cocobridge as cb
from tests.support import FIXTURES, SHARED, needs_shared, read_json

pytestmark = pytest.mark.filterwarnings("ignore::cocobridge.InputWarning")

SHAPES, PUBLIC = FIXTURES / "shapes", SHARED / "frameworks"
FILES = SHAPES / "gt.json", SHAPES / "bbox.json"
SETS = ("coco100", "indoor85", "cartucho85")
BOTH = "detectron2/coco_instances_results.json"
YOLO = read_json(SHAPES / "ultralytics/expected.json")["metrics"]


def compared(result):
    """Count the overall figures that were read, and the classes with one."""
    classes = result.per_class.dropna(subset="reported")["name"].nunique()
    return sum(entry["reported"] is not None for entry in result.metrics.values()), classes


@pytest.mark.parametrize(
    ("folder", "predictions", "report", "iou_type", "counts"),
    [
        *(
            ("shapes", BOTH, report, iou_type, counts)
            for iou_type in ("bbox", "segm")
            for report, counts in {
                "detectron2/metrics.json": (6, 4),
                "detectron2/console.txt": (12, 4),
                "mmdet/console.txt": (12, 4),
                "mmdet/test_metrics.json": (6, 4 * (iou_type == "segm")),
            }.items()
        ),
        ("shapes", BOTH, "ultralytics/val/console.txt", "bbox", (4, 4)),
        ("shapes", BOTH, "ultralytics_masks/val/console.txt", "bbox", (4, 4)),
        ("shapes", BOTH, "sahi/eval.json", "bbox", (9, 0)),
        ("shapes", "sahi_masks/result.json", "sahi_masks/eval.json", "segm", (9, 0)),
        ("poses", BOTH, "detectron2/console.txt", "keypoints", (10, 0)),
        ("poses", BOTH, "detectron2/console.txt", "bbox", (10, 0)),
        ("poses", BOTH, "detectron2/metrics.json", "keypoints", (5, 0)),
        ("poses", "keypoints.json", "ultralytics/val/console.txt", "keypoints", (4, 0)),
    ],
)
def test_files(folder, predictions, report, iou_type, counts):
    place = FIXTURES / folder
    result = cb.diff(place / "gt.json", place / predictions, reported=place / report, iou_type=iou_type)
    assert result.passed
    assert result.against.partition("@")[0] == report.partition("/")[0].removesuffix("_masks")
    assert compared(result) == counts
    assert result.reported["evaluation"] is None


@pytest.mark.parametrize(
    ("folder", "iou_type", "count"),
    [
        ("libreyolo", "bbox", 12),
        ("libreyolo_masks", "bbox", 3),
        ("libreyolo_masks", "segm", 12),
        ("ultralytics", "bbox", 4),
        *((name, kind, n) for kind in ("bbox", "segm") for name, n in (("torchmetrics", 12), ("supervision", 6))),
        ("detectron2", "segm", 6),
    ],
)
def test_what_a_framework_returns_in_python(folder, iou_type, count):
    returned = read_json(SHAPES / folder / "expected.json")["metrics"]
    for record in (returned, returned.get(iou_type, returned)):
        result = cb.diff(FILES[0], SHAPES / BOTH, reported=record, iou_type=iou_type)
        assert (result.passed, compared(result)[0]) == (True, count)
        assert result.against.partition("@")[0] == folder.removesuffix("_masks")
        assert result.metrics["AP"]["tolerance"] < 2e-6


@needs_shared
@pytest.mark.parametrize("name", SETS)
@pytest.mark.parametrize(
    "report",
    [
        *("detectron2/metrics.json", "detectron2/console.txt", "mmdet/test_metrics.json", "mmdet/console.txt"),
        *("ultralytics/val/console.txt", "sahi/eval.json", "libreyolo/expected.json"),
    ],
)
def test_public_files(name, report):
    folder = PUBLIC / name
    result = cb.diff(folder / "gt.json", folder / "detections.json", reported=folder / report)
    assert result.passed
    assert result.against.partition("@")[0] == report.partition("/")[0]
    assert not {"unknown-reported-class", "other-framework"} & {warning.code for warning in result.warnings}


@needs_shared
@pytest.mark.parametrize(("name", "saved"), [*((name, "predictions.json") for name in SETS), ("cartucho85", "labels")])
def test_rounding_of_ultralytics_saved_files_is_allowed_for(name, saved):
    folder = PUBLIC / name
    files = folder / "gt.json", folder / "ultralytics/val" / saved
    exact = read_json(folder / "ultralytics/expected.json")["results_dict"]
    for report in (exact, folder / "ultralytics/val/console.txt"):
        result = cb.diff(*files, reported=report)
        assert result.passed
        assert "ultralytics@8.4.176" in result.reported["fits"]
    assert result.metrics["AP"]["tolerance"] < 0.003


@needs_shared
@pytest.mark.parametrize(
    ("release", "generation"),
    [("8.3.253", "8.4.36"), ("8.4.37", "8.4.37"), ("8.4.175", "8.4.37"), ("8.4.176", "8.4.176")],
)
def test_the_generation_is_told(release, generation):
    folder = PUBLIC / "indoor85"
    report = read_json(folder / "ultralytics/expected.json")["other_releases"][release]["base"]["results_dict"]
    result = cb.diff(folder / "gt.json", folder / "detections.json", against="ultralytics", reported=report)
    assert result.reported["fits"] == [result.against] == [f"ultralytics@{generation}"]
    assert generation in result.reported["notes"][0]


@needs_shared
@pytest.mark.parametrize(("mode", "rules"), [("11points", "voc07"), ("area", "voc12")])
def test_the_voc_year_is_told(mode, rules):
    folder = PUBLIC / "coco100"
    report = read_json(folder / "mmdet/expected.json")["voc"][f"VOCMetric/{mode}"]
    assert cb.diff(folder / "gt.json", folder / "detections.json", reported=report).reported["fits"] == [rules]


def test_a_given_version_is_kept_to():
    result = cb.diff(*FILES, against="ultralytics@8.4.36", reported=YOLO)
    assert (result.passed, result.against) == (False, "ultralytics@8.4.36")
    assert (result.suspects[0]["id"], result.suspects[0]["status"]) == ("other-rules", "fits")


def test_misnomers_are_named():
    notes = " ".join(cb.diff(*FILES, reported=SHAPES / "mmdet/console.txt").reported["notes"])
    assert "wrong names" in notes
    notes = cb.diff(FILES[0], SHAPES / BOTH, reported=SHAPES / "mmdet/test_metrics.json", iou_type="segm").reported
    assert "_precision is that class's AP" in notes["notes"][0]


def results_csv(rows, separator=","):
    header, *_ = (FIXTURES / "study/ultralytics/results.csv").read_text().splitlines()
    keys = header.split(",")
    lines = [keys] + [[f"{({'epoch': n} | row).get(key, 1.5):.6g}" for key in keys] for n, row in enumerate(rows, 1)]
    return "\n".join(separator.join(line) for line in lines) + "\n"


EPOCHS = [{key: round(value * share, 5) for key, value in YOLO.items()} for share in (0.5, 1, 0.99)]


@pytest.mark.parametrize(
    "text",
    [
        results_csv(EPOCHS),
        results_csv(EPOCHS, ",      "),
        "\ufeffMy run\r\n\r\n" + results_csv(EPOCHS, ";").replace(".", ",").replace("\n", "\r\n\r\n"),
    ],
    ids=["plain", "padded", "spreadsheet"],
)
def test_results_csv_and_the_epoch_that_fits(tmp_path, text):
    (tmp_path / "results.csv").write_bytes(text.encode())
    result = cb.diff(*FILES, reported=tmp_path / "results.csv")
    assert (result.passed, result.reported["evaluation"]) == (True, "epoch 2")
    assert result.metrics["AP"]["tolerance"] == pytest.approx(6e-6)


def test_the_last_evaluation_stands_when_none_fits():
    result = cb.diff(*FILES, reported=FIXTURES / "study/ultralytics/results.csv")
    assert (result.passed, result.reported["evaluation"]) == (False, "epoch 4")


def test_training_records_among_json_lines(tmp_path):
    last = (SHAPES / "detectron2/metrics.json").read_text()
    earlier = json.dumps({"bbox/AP": 12.3456789, "iteration": 5})
    (tmp_path / "metrics.json").write_text(
        f"{(FIXTURES / 'study/detectron2/metrics.json').read_text()}{earlier}\n{last}"
    )
    assert cb.diff(*FILES, reported=tmp_path / "metrics.json").reported["evaluation"] == "iteration 0"


@pytest.mark.parametrize(
    ("report", "keep", "against", "count"),
    [
        ("detectron2/console.txt", "copypaste", "detectron2", 6),
        ("detectron2/console.txt", "Average", "coco", 12),
        ("mmdet/console.txt", "Average", "mmdet", 12),
        ("mmdet/console.txt", "copypaste", "mmdet", 6),
        ("mmdet/console.txt", "Epoch(test)", "mmdet", 6),
        ("ultralytics/val/console.txt", " all ", "ultralytics@8.4.176", 4),
    ],
)
def test_pasted_lines_with_colours_and_crlf(tmp_path, report, keep, against, count):
    lines = [line for line in (SHAPES / report).read_text().splitlines() if keep in line]
    (tmp_path / "pasted").write_bytes("".join(f"\x1b[32m{line}\x1b[0m\r\n" for line in lines).encode("utf-8-sig"))
    result = cb.diff(*FILES, reported=tmp_path / "pasted")
    assert (result.passed, result.against, compared(result)[0]) == (True, against, count)


def test_a_printed_cap_is_followed(tmp_path):
    with (tmp_path / "summary.txt").open("w") as file, contextlib.redirect_stdout(file):
        gt = COCO(str(FILES[0]))
        evaluation = COCOeval(gt, gt.loadRes(str(FILES[1])), "bbox")
        evaluation.params.maxDets = [0, 1, 2]
        evaluation.evaluate()
        evaluation.accumulate()
        evaluation.summarize()
    result = cb.diff(*FILES, reported=tmp_path / "summary.txt")
    assert result.passed
    assert [cause["id"] for cause in result.metrics["AP50"]["causes"]] == ["max-dets"]


AP, AP50 = read_json(SHAPES / "expected.json")["stats"]["bbox"][:2]


@pytest.mark.parametrize(
    ("figures", "passed"),
    [
        ({"AP": np.float64(AP), "AP50": np.array(AP50), "APs": float("nan"), "APm": -1}, True),
        ({"AP": round(AP, 3)}, True),
        ({"mAP": round(AP * 100, 1), "mAP50": str(round(AP50 * 100, 1))}, True),
        ({"AP": round(AP, 3) + 0.001}, False),
        ({"AP": AP + 1e-5}, False),
    ],
)
def test_typed_figures(figures, passed):
    assert cb.diff(*FILES, reported=figures).passed is passed


def test_the_gap_is_not_spread_over_the_causes_and_gates(cli, tmp_path):
    (tmp_path / "off.json").write_text(json.dumps(YOLO | {"metrics/mAP50-95(B)": YOLO["metrics/mAP50-95(B)"] - 0.02}))
    words = "diff", *FILES, "--reported", tmp_path / "off.json"
    ran = cli(*words, "--json")
    assert ran.code == 5
    assert ran.json["metrics"]["AP"]["unexplained"] == pytest.approx(-0.02)
    assert ran.json["metrics"]["AP"]["causes"] == cb.diff(*FILES, against="ultralytics").metrics["AP"]["causes"]
    assert "-0.0200*" in cli(*words).out
    assert [cli(*words, "--tolerance", limit).code for limit in (0.019, 0.021)] == [5, 0]


def test_a_class_that_does_not_fit_fails(cli, tmp_path):
    (tmp_path / "off.json").write_text(json.dumps(read_json(SHAPES / "detectron2/metrics.json") | {"bbox/AP-star": 40}))
    ran = cli("diff", *FILES, "--reported", tmp_path / "off.json")
    assert ran.code == 5
    assert "but these do not: AP of star -0.0519*" in ran.out


def test_another_framework_and_unknown_classes_are_warned_of(tmp_path):
    (tmp_path / "table").write_text((SHAPES / "ultralytics/val/console.txt").read_text().replace("star", "comet"))
    codes = {warning.code for warning in cb.diff(*FILES, against="mmdet", reported=tmp_path / "table").warnings}
    assert {"other-framework", "unknown-reported-class"} <= codes


@pytest.mark.parametrize(
    ("report", "code", "message"),
    [
        (SHAPES / "absent.json", 3, "no such file"),
        (SHAPES / "mmdet", 4, "is not a report"),
        (SHAPES / "gt.json", 4, "holds no AP"),
        (SHAPES / "bbox.json", 4, "holds no AP"),
        (SHAPES / "mmdet/results.pkl", 4, "not UTF-8"),
        (FIXTURES / "study/mmdet/train.log", 4, "holds no AP"),
        (SHAPES / "sahi_masks/eval.json", 4, "Pass --iou-type segm"),
    ],
)
def test_unusable_reports(cli, report, code, message):
    ran = cli("diff", *FILES, "--reported", report)
    assert ran.code == code
    assert message in ran.err


def test_figures_that_are_not_compared_are_named():
    found = cb.diff(*FILES, against="ultralytics", reported={"AP": 0.415, "APs": 0.99, "ap50": 0.99, "loss": 0.2})
    assert "(APs, ap50)" in next(each.message for each in found.warnings if each.code == "unknown-reported-figure")


def test_an_operating_point_is_refused_where_it_would_have_no_effect():
    with pytest.raises(cb.InputError, match="have no effect on"):
        cb.diff(*FILES, against="voc12", iou_threshold=0.75)
