"""Every preset against what the real framework made of the constructed data sets in `tests/probes.py`."""

from functools import cache

import pytest

import cocobridge as cb
from tests.probes import PROBES
from tests.support import FIXTURES, read_json

pytestmark = pytest.mark.filterwarnings("ignore::cocobridge.InputWarning")

STORED = {path.stem: read_json(path) for path in sorted((FIXTURES / "rules").glob("*.json"))}
RUNS = [(rules, iou_type) for rules, by_type in STORED.items() for iou_type in by_type]


@cache
def ours(rules, iou_type):
    gt, results = PROBES[iou_type]()
    return cb.evaluate(gt, results, iou_type=iou_type, rules=rules)


def by_class(result, column):
    return {row["name"]: row[column] for row in result.to_dict()["per_class"] if row[column] is not None}


def close_to(figures, within=1e-6):
    """A framework's -1 is our None."""
    return pytest.approx({key: None if value == -1 else value for key, value in figures.items()}, abs=within)


@pytest.mark.parametrize(("rules", "iou_type"), RUNS)
def test_ap_overall_and_by_class(rules, iou_type):
    result, theirs = ours(rules, iou_type), dict(STORED[rules][iou_type]["unrounded"])
    assert by_class(result, "AP" if "AP" in theirs else "AP50") == close_to(theirs.pop("per_class"))
    assert {name: result.metrics[name] for name in theirs} == close_to(theirs)


@pytest.mark.parametrize(("rules", "iou_type"), [run for run in RUNS if "stats" in STORED[run[0]][run[1]]])
def test_the_whole_summary(rules, iou_type):
    metrics = ours(rules, iou_type).metrics
    names = [name for name in metrics if rules != "mmdet" or name not in ("AR1", "AR10")]
    assert {name: metrics[name] for name in names} == close_to(
        dict(zip(names, STORED[rules][iou_type]["stats"], strict=True)), 1e-9
    )


@pytest.mark.parametrize(("rules", "iou_type"), [run for run in RUNS if not run[0].startswith(("coco", "voc"))])
def test_the_frameworks_own_keys(rules, iou_type):
    """MMDetection and SAHI round to three decimals. Detectron2 has no key for a single class."""
    own, stored = ours(rules, iou_type).framework_metrics, STORED[rules][iou_type]
    theirs = stored["metrics"] | {key: stored[key] for key in ("pr_confidence",) if key in stored}
    if rules == "detectron2":
        theirs = {f"{iou_type}/{key}": value for key, value in theirs.items()}
    if rules == "supervision":
        theirs = {key if key.startswith("map") else f"{key}_objects": value for key, value in theirs.items()}
    assert set(own) - set(theirs) <= {"segm/AP-triangle", "keypoints/AP-person", "pr_confidence"}
    shared = [key for key in own if key in theirs and not isinstance(own[key], list)]
    within = 5.001e-4 if rules in ("mmdet", "sahi") else 1e-6
    assert {key: own[key] for key in shared} == close_to({key: theirs[key] for key in shared}, within)


def test_torchmetrics_lists_by_class():
    own, theirs = ours("torchmetrics", "bbox").framework_metrics, STORED["torchmetrics"]["bbox"]["metrics"]
    assert own["classes"] == theirs["classes"]
    for key in ("map_per_class", "mar_100_per_class"):
        assert dict(enumerate(own[key])) == close_to(dict(enumerate(theirs[key])))


@pytest.mark.parametrize("rules", [name for name in STORED if name.startswith("ultralytics")])
@pytest.mark.parametrize("rate", ["precision", "recall"])
def test_ultralytics_rates_by_class(rules, rate):
    theirs = {name: row[f"metrics/{rate}(B)"] for name, row in STORED[rules]["bbox"]["per_class"].items()}
    assert by_class(ours(rules, "bbox"), f"framework_{rate}") == close_to(theirs)


@pytest.mark.parametrize("rules", ["voc07", "voc12", "ultralytics"])
def test_a_difficult_object_fares_as_a_crowd_does(rules):
    """VOC was given the crowds as difficult objects, and Ultralytics' labels hold neither."""
    gt, results = PROBES["bbox"]()
    gt["annotations"] = [record | {"iscrowd": 0, "difficult": record["iscrowd"]} for record in gt["annotations"]]
    theirs = STORED[rules]["bbox"]["unrounded"]
    result = cb.evaluate(gt, results, rules=rules)
    assert by_class(result, "AP" if "AP" in theirs else "AP50") == close_to(theirs["per_class"])


@pytest.mark.parametrize("version", ["8.4.36", "8.4.37", "8.4.176"])
def test_diff_tells_the_generation_of_ultralytics_from_its_figures(version):
    reported = STORED[f"ultralytics@{version}"]["bbox"]["metrics"]
    found = cb.diff(*PROBES["bbox"](), reported=reported).to_dict()
    assert (found["passed"], found["against"]) == (True, f"ultralytics@{version}")
    suspects = cb.diff(*PROBES["bbox"](), reported={"bbox/AP": 100 * reported["metrics/mAP50-95(B)"]}).to_dict()[
        "suspects"
    ]
    assert any(each["status"] == "fits" and f"ultralytics@{version}" in str(each) for each in suspects)


def test_diff_suspects_another_frameworks_rules():
    reported = {"bbox/AP50": 100 * STORED["voc07"]["bbox"]["unrounded"]["AP50"]}
    suspects = cb.diff(*PROBES["bbox"](), reported=reported).to_dict()["suspects"]
    assert any(each["status"] == "fits" and "voc07" in str(each) for each in suspects)
