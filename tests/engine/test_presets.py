"""Every preset against figures that the framework itself gave."""

from dataclasses import replace
from functools import cache

import pytest

import cocobridge as cb
from cocobridge._core.options import InputOptions
from cocobridge._engine.curves import Curves
from cocobridge._geometry import geometry_named
from cocobridge._tasks.detection.benchmarks import benchmark_named
from cocobridge._tasks.detection.evaluation import Scoring
from cocobridge._tasks.detection.loading import load
from tests.support import FIXTURES, SHARED, dataset, det, needs_shared, obj, read_json

pytestmark = pytest.mark.filterwarnings("ignore::cocobridge.InputWarning")

PUBLIC = SHARED / "frameworks"
SETS = ("coco100", "indoor85", "cartucho85")
CUT = "score_ge_0.25"
each_set = pytest.mark.parametrize("name", SETS)
each_kind = pytest.mark.parametrize(("name", "iou_type"), [*((name, "bbox") for name in SETS), ("coco100", "segm")])


@cache
def inputs(name, iou_type="bbox", variant=None):
    records = read_json(PUBLIC / name / "detections.json")
    if variant == CUT:
        records = [record for record in records if record["score"] >= 0.25]
    elif variant == "scores_2dp":
        records = [record | {"score": round(record["score"], 2)} for record in records]
    return load(PUBLIC / name / "gt.json", records, InputOptions(iou_type=iou_type), Scoring(iou_type, rules="coco"))


def score(run, **scoring):
    return replace(run, scoring=replace(run.scoring, **scoring)).result


def preset(name):
    return benchmark_named(name).rules(geometry_named("bbox"))


def expected(name, folder):
    return read_json(PUBLIC / name / folder / "expected.json")


def own(name, rules, iou_type="bbox", variant=None, **options):
    return score(inputs(name, iou_type, variant), rules=rules, **options).framework_metrics


def assert_holds(ours, theirs, within=1e-6):
    """Every one of their figures is among ours; their -1 is our None."""
    assert theirs
    theirs = {key: None if value == -1 else value for key, value in theirs.items()}
    assert {key: ours[key] for key in theirs} == pytest.approx(theirs, abs=within + 1e-12)


def by_class(result, column):
    return {row["name"]: row[column] for row in result.to_dict()["per_class"] if row[column] is not None}


@needs_shared
@each_kind
def test_detectron2(name, iou_type):
    theirs = expected(name, "detectron2")

    def check(figures, **how):
        prefixed = {f"{iou_type}/{key}": value for key, value in figures[iou_type].items()}
        assert_holds(own(name, "detectron2", iou_type, **how), prefixed)

    check(theirs["metrics"])
    check(theirs["options"]["max_dets_per_image=300"], max_dets=300)
    for variant, figures in theirs["variants"].items() if iou_type == "bbox" else ():
        check(figures, variant=variant)


@needs_shared
@each_kind
def test_mmdet(name, iou_type):
    theirs = expected(name, "mmdet")
    runs = {None: theirs} | (theirs["variants"] if iou_type == "bbox" else {})
    for variant, figures in runs.items():
        result = score(inputs(name, iou_type, variant), rules="mmdet")
        assert (result.metrics.pop("AR1"), result.metrics.pop("AR10")) == (None, None)
        stats = [None if value == -1 else value for value in figures["unrounded_stats"][iou_type]]
        assert list(result.metrics.values()) == pytest.approx(stats, abs=1e-9)
    last = iou_type == list(theirs["unrounded_stats"])[-1]  # The masks' class figures overwrite the boxes'.
    keyed = {k: v for k, v in theirs["metrics"].items() if iou_type in k or (last and k.endswith("_precision"))}
    assert_holds(own(name, "mmdet", iou_type), keyed, within=5e-4)


@needs_shared
@each_set
def test_torchmetrics(name):
    theirs = expected(name, "torchmetrics")
    ours, figures = own(name, "torchmetrics"), theirs["metrics"]
    classes = figures.pop("classes")
    for key in ("map_per_class", "mar_100_per_class"):
        assert_holds(
            dict(zip(ours["classes"], ours[key], strict=True)), dict(zip(classes, figures.pop(key), strict=True))
        )
    assert_holds(ours, figures)
    assert_holds(own(name, "torchmetrics", variant=CUT), theirs["variants"][CUT])


@needs_shared
@each_set
def test_supervision(name):
    theirs = expected(name, "supervision")
    for variant, figures in ((None, theirs["metrics"]), (CUT, theirs["variants"][CUT])):
        keyed = {key if key.startswith("map") else f"{key}_objects": value for key, value in figures.items()}
        assert_holds(own(name, "supervision", variant=variant), keyed)


@needs_shared
@each_set
def test_libreyolo(name):
    theirs, ours = expected(name, "libreyolo"), own(name, "libreyolo")
    keyed = {f"metrics/{key}": value for key, value in theirs["metrics"].items() if f"metrics/{key}" in ours}
    assert len(keyed) == 13
    assert_holds(ours, keyed | {"metrics/mAP50-95": theirs["metrics"]["mAP"]})
    assert [ours["metrics/best_conf"], ours["metrics/best_conf_f1"]] == pytest.approx(theirs["best_conf_and_f1"])


@needs_shared
@each_set
def test_sahi(name):
    figures = expected(name, "sahi")["metrics"]
    del figures["bbox_mAP_copypaste"]
    assert_holds(own(name, "sahi"), figures, within=5e-4)


@needs_shared
@each_set
def test_ultralytics_in_every_release(name):
    theirs = expected(name, "ultralytics")
    runs = {"ultralytics": {"base": theirs, CUT: theirs["variants"][CUT]}}
    runs |= {f"ultralytics@{version}": figures for version, figures in theirs["other_releases"].items()}
    assert len(runs) == 6
    for rules, figures in runs.items():
        for variant in ("base", CUT):
            result = score(inputs(name, variant=variant), rules=rules)
            assert_holds(result.framework_metrics, figures[variant]["results_dict"])
            assert result.framework_metrics["pr_confidence"] == pytest.approx(figures[variant]["pr_confidence"])
            assert result.metrics["AP75"] == pytest.approx(figures[variant]["map75"], abs=1e-9)


@needs_shared
@each_set
def test_ultralytics_per_class(name):
    result, theirs = score(inputs(name), rules="ultralytics"), expected(name, "ultralytics")["per_class"]
    for column, read in {
        "AP": lambda row: sum(row["ap"]) / 10,
        "AP50": lambda row: row["ap"][0],
        "framework_precision": lambda row: row["p"],
        "framework_recall": lambda row: row["r"],
    }.items():
        assert by_class(result, column) == pytest.approx({key: read(row) for key, row in theirs.items()}, abs=1e-6)


@needs_shared
@each_set
def test_voc(name):
    theirs, result = expected(name, "voc_cartucho"), score(inputs(name), rules="voc12")
    assert result.framework_metrics["mAP"] == pytest.approx(theirs["mAP"], abs=1e-9)
    ours = {key.replace(" ", "_"): value for key, value in by_class(result, "AP50").items()}
    assert ours == pytest.approx(theirs["per_class_AP"], abs=1e-9)
    mmdet = expected(name, "mmdet")
    for variant, figures in ((None, mmdet["voc"]), (CUT, mmdet["variants"][CUT]["voc"])):
        for rules, mode in (("voc07", "11points"), ("voc12", "area")):
            value = figures[f"VOCMetric/{mode}"]["pascal_voc/mAP"]
            assert own(name, rules, variant=variant)["mAP"] == pytest.approx(value, abs=1e-6)


@needs_shared
@pytest.mark.parametrize(("rules", "figures"), [("voc12", (0.8958, 0.5097)), ("voc07", (0.8864, 0.4924))])
def test_published_toy_figures(cli, rules, figures):
    toy = SHARED / "toy"
    ran = cli("evaluate", toy / "gt_voc", toy / "dets_xyxy", "--box-format", "xyxy", "--rules", rules, "--json")
    assert (ran.json["metrics"]["AP50"], ran.json["metrics"]["AP75"]) == pytest.approx(figures, abs=5e-5)


@needs_shared
@pytest.mark.parametrize(("rules", "figure"), [("voc12", 0.613875), ("voc07", 0.607511)])
def test_voc100_with_difficult_objects(rules, figure):
    folder = SHARED / "voc100"
    how = {"box_format": "xywh", "names": folder / "voc.names", "rules": rules}
    assert cb.evaluate(folder / "gt_voc", folder / "dets_xywh", **how).metrics["AP50"] == pytest.approx(
        figure, abs=1e-6
    )


@needs_shared
def test_probes():
    voc = {"11points": preset("voc07"), "area": preset("voc12")}
    rules = {name: preset(name) for name in ("pycocotools", "torchmetrics", "supervision")}
    rules |= {
        f"ultralytics {version}": preset(f"ultralytics@{version}") for version in ("8.4.36", "8.4.175", "8.4.190")
    }
    rules |= {f"mmdet eval_map {mode} +1": each for mode, each in voc.items()}
    rules |= {f"mmdet eval_map {mode}": replace(each, plus_one_pixel=False) for mode, each in voc.items()}
    probes = read_json(PUBLIC / "probes/expected.json")["cases"]
    assert len(probes) == 12
    for name, probe in probes.items():
        matcher = load(probe["gt"], probe["detections"], InputOptions(iou_type="bbox"), Scoring()).matcher
        for evaluator, figures in probe["results"].items():
            ours = benchmark_named("coco").averages(Curves(matcher.match(rules[evaluator]))).overall
            assert {key: ours[key] for key in figures} == pytest.approx(figures, abs=1e-6), (name, evaluator)


@pytest.mark.parametrize(
    ("folder", "iou_type"),
    [(f"shapes/{name}", "bbox") for name in ("libreyolo", "sahi", "ultralytics", "ultralytics_masks")]
    + [
        (f"shapes/{name}", iou_type)
        for name in ("detectron2", "mmdet", "torchmetrics", "supervision", "libreyolo_masks")
        for iou_type in ("bbox", "segm")
    ]
    + [(f"poses/{name}", "keypoints") for name in ("detectron2", "libreyolo", "ultralytics")],
)
def test_fixtures(folder, iou_type):
    place = FIXTURES / folder
    theirs = read_json(place / "expected.json")["unrounded"][iou_type]
    rules = place.name.removesuffix("_masks")
    result = cb.evaluate(place.parent / "gt.json", place.parent / f"{iou_type}.json", iou_type=iou_type, rules=rules)
    assert by_class(result, "AP") == pytest.approx(theirs.pop("per_class"), abs=1e-6)
    assert_holds(result.metrics, theirs)


@pytest.mark.parametrize(
    ("folder", "file", "iou_type", "count"),
    [
        ("shapes/torchmetrics", "../detectron2/coco_instances_results.json", "segm", 12),
        ("shapes/supervision", "../detectron2/coco_instances_results.json", "segm", 6),
        ("shapes/libreyolo_masks", "../detectron2/coco_instances_results.json", "segm", 16),
        ("shapes/sahi_masks", "result.json", "segm", 9),
        ("poses/libreyolo", "../keypoints.json", "keypoints", 10),
        ("poses/ultralytics", "../keypoints.json", "keypoints", 4),
    ],
)
def test_own_keys_for_masks_and_keypoints(folder, file, iou_type, count):
    place = FIXTURES / folder
    rules = place.name.removesuffix("_masks")
    ours = cb.evaluate(place.parent / "gt.json", place / file, iou_type=iou_type, rules=rules).framework_metrics
    theirs = read_json(place / "expected.json")["metrics"]
    theirs = {f"{k}_objects" if f"{k}_objects" in ours else k: v for k, v in theirs.get(iou_type, theirs).items()}
    shared = {key: value for key, value in theirs.items() if key in ours and not isinstance(value, list)}
    assert len(shared) == count
    assert_holds(ours, shared, within=5e-4 if rules == "sahi" else 1e-6)


BOX = (10, 10, 100, 100)


@pytest.mark.parametrize(
    ("rules", "present"),
    [
        ("ultralytics", "AP AP50 AP75"),
        ("voc12", "AP50 AP75"),
        ("sahi", "AP AP50 AP75 APl"),
        ("mmdet", "AP AP50 AP75 APl AR100 AR300 AR1000 ARl"),
    ],
)
def test_what_a_framework_lacks_is_none(rules, present):
    result = cb.evaluate(dataset([obj(BOX)]), [det(BOX, 0.9)], rules=rules)
    assert [name for name, value in result.metrics.items() if value is not None] == present.split()
    assert result.fixed.micro.f1 == 1


@pytest.mark.parametrize("rules", ["ultralytics", "ultralytics@8.3", "voc07", "voc12", "mmdet", "libreyolo"])
def test_no_detections_and_no_objects(rules):
    assert cb.evaluate(dataset([obj(BOX)]), [], rules=rules).metrics["AP50"] == 0
    assert cb.evaluate(dataset([obj(BOX, iscrowd=1)]), [det(BOX, 0.9)], rules=rules).metrics["AP50"] is None


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--rules", "yolo"], "Choose from coco, detectron2"),
        (["--rules", "ultralytics@new"], "does not end in a version"),
        (["--rules", "ultralytics@8.4"], "Give the full version"),
        (["--rules", "voc07", "--iou-type", "segm"], "does not score segm"),
    ],
)
def test_bad_names_are_refused_before_reading(cli, words, message):
    ran = cli("evaluate", "absent.json", "absent.json", *words)
    assert ran.code == 2
    assert message in ran.err


@pytest.mark.parametrize(
    ("rules", "iou_type", "code"),
    [("mmdet@2.28", "bbox", "unchecked-version"), ("ultralytics", "segm", "masks-redrawn")],
)
def test_limits_of_a_preset_are_warned_of(rules, iou_type, code):
    shapes = FIXTURES / "shapes"
    result = cb.evaluate(shapes / "gt.json", shapes / f"{iou_type}.json", iou_type=iou_type, rules=rules)
    assert code in [warning.code for warning in result.warnings]


def test_terminal_shows_own_keys_and_the_hidden_confidence(cli):
    shapes = FIXTURES / "shapes"
    theirs = read_json(shapes / "ultralytics/expected.json")
    out = " ".join(cli("evaluate", shapes / "gt.json", shapes / "bbox.json", "--rules", "Ultralytics").out.split())
    assert f"metrics/precision(B) {theirs['metrics']['metrics/precision(B)']:.3f}" in out
    assert f"confidence of {theirs['pr_confidence']:.3f}" in out
