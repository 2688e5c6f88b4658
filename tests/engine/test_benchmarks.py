"""LVIS, Open Images, CrowdHuman and boundary AP on worked examples, and in every analysis."""

import numpy as np
import pytest
from pycocotools import mask as mask_api
from scipy import ndimage

import cocobridge as cb
from cocobridge._core.options import InputOptions
from cocobridge._tasks.detection.evaluation import Scoring
from cocobridge._tasks.detection.loading import load
from tests import federated
from tests.support import dataset, det, obj, write_json

pytestmark = pytest.mark.filterwarnings("ignore::cocobridge.InputWarning")

A, B, C = (0, 0, 100, 100), (200, 0, 100, 100), (400, 0, 100, 100)


def codes(result):
    return {each.code: each.fix for each in result.warnings}


def counts(result):
    return result.fixed.micro.tp, result.fixed.micro.fp, result.fixed.micro.fn


def worked_lvis():
    """The rare cat has one false positive that counts, ahead of its hit. The frequent dog has none."""
    gt = dataset([obj(A), obj(B, 2)], images=3)
    for category, frequency in zip(gt["categories"], "rf", strict=True):
        category["frequency"] = frequency
    for image, absent in zip(gt["images"], ([], [1], []), strict=True):
        image |= {"neg_category_ids": absent, "not_exhaustive_category_ids": [2]}
    return gt, [det(A, 0.9, image=2), det(A, 0.95, image=3), det(A, 0.8), det(C, 0.9, 2), det(B, 0.7, 2)]


def test_lvis():
    result = cb.evaluate(*worked_lvis(), rules="lvis")
    expected = {"AP": 0.75, "APr": 0.5, "APc": None, "APf": 1, "AR": 1, "AR100": None}
    assert {name: result.metrics[name] for name in expected} == pytest.approx(expected)
    assert (counts(result), codes(result)) == ((2, 1, 0), {})
    capped = cb.evaluate(*worked_lvis(), rules="lvis", max_dets=2)
    assert (capped.metrics["APf"], capped.framework_metrics["AR@2"], counts(capped)) == (0, 0.5, (2, 1, 0))
    assert "cap-cuts-detections" in codes(capped)
    assert "no-negative-classes" in codes(cb.evaluate(dataset([obj(A)]), [det(A, 0.9)], rules="lvis"))


def test_open_images(tmp_path):
    """dog: a hit, a group found at 0.7 whose second detection is absorbed, and one false by an absent animal."""
    tables = {
        "boxes": "ImageID,LabelName,XMin,XMax,YMin,YMax,IsGroupOf\na,dog,0,.2,0,.2,0\na,dog,.5,1,.5,1,1",
        "labels": "ImageID,LabelName,Confidence\nb,animal,0\nc,car,1",
        "found": "ImageID,LabelName,Score,XMin,XMax,YMin,YMax\na,dog,.9,0,.2,0,.2\nb,dog,.8,0,.2,0,.2\n"
        "c,dog,.95,0,.2,0,.2\nz,dog,.99,0,.2,0,.2\na,dog,.7,.6,.7,.6,.7\na,dog,.6,.8,.9,.8,.9\na,animal,.9,0,.2,0,.2",
    }
    for name, text in tables.items():
        (tmp_path / f"{name}.csv").write_text(text)
    tree = {"LabelName": "root", "Subcategory": [{"LabelName": "animal", "Subcategory": [{"LabelName": "dog"}]}]}
    files = tmp_path / "boxes.csv", tmp_path / "found.csv"
    options = {"image_labels": tmp_path / "labels.csv", "hierarchy": write_json(tmp_path / "tree.json", tree)}
    result = cb.evaluate(*files, rules="open-images", **options)
    by_class = {row["name"]: row["AP50"] for row in result.to_dict()["per_class"]}
    assert by_class == pytest.approx({"dog": (1 + 2 / 3) / 2, "animal": 1 / 2, "car": None})
    assert (counts(result), list(codes(result))) == ((3, 1, 1), ["unknown-images"])
    assert "no-negative-classes" in codes(cb.evaluate(*files, rules="open-images", hierarchy=options["hierarchy"]))
    files[0].write_text("ImageID,LabelName,XMin,XMax,YMin,YMax\na,dog,0,.2,0,.2\na,animal,0,.2,0,.2")
    assert codes(cb.evaluate(*files, rules="open-images", **options))["expanded-twice"] == {"hierarchy": None}
    (tmp_path / "labels.csv").write_text("ImageID,LabelName,Confidence\na,dog,0.8")
    with pytest.raises(cb.InputError, match="line 2: the Confidence"):
        cb.evaluate(*files, **options)
    with pytest.raises(cb.InputError, match="none of the classes"):
        cb.evaluate(*files, hierarchy=write_json(tmp_path / "tree.json", {"LabelName": "root"}))


def test_crowdhuman(tmp_path):
    """Hit, ignored, false, hit; the third person is missed inside the ignore region, which only JI forgives."""
    boxes = [("person", A), ("person", B), ("person", (410, 10, 40, 40)), ("mask", C)]
    found = [(A, 0.95), ((460, 60, 30, 30), 0.85), ((0, 300, 50, 50), 0.75), (B, 0.65)]
    truth = [{"ID": "a", "gtboxes": [{"tag": tag, "fbox": box} for tag, box in boxes]}]
    results = [{"ID": "a", "width": 640, "height": 480, "dtboxes": [{"box": b, "score": s} for b, s in found]}]
    files = federated.write_odgt(tmp_path / "gt.odgt", truth), federated.write_odgt(tmp_path / "dt.odgt", results)
    result = cb.evaluate(*files, rules="crowdhuman")
    assert result.framework_metrics == pytest.approx(
        {"AP": (1 / 2 + 2 / 3) / 2 / 3, "MR": 2 / 3, "JI": 2 / 3}, abs=1e-6
    )
    assert counts(result) == (2, 1, 1)


@pytest.mark.parametrize("seed", range(12))
def test_boundary_overlap_is_that_of_eroded_pixels(seed):
    rng = np.random.default_rng(seed)
    height, width = map(int, rng.integers(20, 160, 2))
    field = ndimage.gaussian_filter(rng.normal(size=(2, height, width)), (0, 9, 9))
    level = np.quantile(field[0], rng.choice([0, 0.2, 0.5]))
    masks = [field[0] >= level, field[0] + field[1] / 5 >= level]
    side = 2 * max(1, round(0.02 * np.hypot(height, width))) + 1
    bands = [mask & ~ndimage.binary_erosion(mask, np.ones((side, side))) for mask in masks]
    expected = min((one & other).sum() / (one | other).sum() for one, other in (masks, bands))
    truth, found = (mask_api.encode(np.asfortranarray(mask, np.uint8)) for mask in masks)
    truth, found = (rle | {"counts": rle["counts"].decode()} for rle in (truth, found))
    gt = dataset([obj((0, 0, width, height), segmentation=truth)], size=(width, height))
    table = cb.errors(gt, [det(A, 0.9, segmentation=found)], iou_type="boundary", iou_threshold=0.01).detections
    assert table["overlap"].tolist() == pytest.approx([expected], abs=1e-12)


@pytest.fixture(params=["lvis", "lvis-fixed", "open-images", "crowdhuman", "boundary"])
def case(request, tmp_path):
    """The two inputs, and the options."""
    if request.param == "open-images":
        files, options = federated.open_images(1, tmp_path)
        return files, options | {"rules": request.param}
    if request.param == "crowdhuman":
        return federated.crowdhuman(1, tmp_path), {"rules": request.param}
    gt, results = federated.lvis(1, masks=request.param == "boundary")
    files = write_json(tmp_path / "gt.json", gt), write_json(tmp_path / "results.json", results)
    return files, {"rules": "lvis", "iou_type": "boundary"} if request.param == "boundary" else {"rules": request.param}


def test_every_analysis_agrees_with_evaluate(case, tmp_path):
    (gt, predictions), options = case
    result, plain = cb.evaluate(gt, predictions, **options), {k: v for k, v in options.items() if k != "rules"}
    assert "other-benchmark" not in codes(result)
    by_default = cb.evaluate(gt, predictions, **plain)
    said = [note.code for note in by_default.notes]
    if options["rules"] == "crowdhuman":
        assert (by_default.rules, "coco-rules" in said) == ("coco", True)
    else:
        assert cb.compare(gt, {"a": predictions, "b": predictions}, **plain, max_drop=0, resamples=0).passed
        assert (by_default.rules in options["rules"], "other-benchmark" in said) == (True, True)
        assert codes(cb.evaluate(gt, predictions, **plain, rules="coco"))["other-benchmark"] == {
            "rules": by_default.rules
        }

    errors = cb.errors(gt, predictions, **options)
    assert tuple(errors.per_image[["tp", "fp", "fn"]].sum()) == counts(result)
    assert (errors.detections["outcome"] == "fp").sum() == result.fixed.micro.fp
    assert cb.compare(gt, [predictions] * 2, resamples=100, **options).runs["AP50"][1] == result.metrics["AP50"]
    tuned = cb.tune(gt, predictions, **options)
    assert tuned.validation == cb.evaluate(gt, predictions, score_threshold=tuned.score_threshold, **options).fixed

    entry = cb.diff(gt, predictions, against=options["rules"], **plain).metrics["AP50"]
    assert entry["standard"] + sum(each["delta"] for each in entry["causes"]) == pytest.approx(result.metrics["AP50"])
    evaluator = cb.Evaluator(gt, **options)
    evaluator.update(predictions)
    assert evaluator.compute().metrics == result.metrics
    cb.convert(gt, predictions, output=tmp_path / "runs" / "a.json", **plain)
    saved = cb.runs(tmp_path / "runs", rules=options["rules"], iou_type=options.get("iou_type", "bbox"))
    assert saved.table["AP50"].tolist() == pytest.approx([result.metrics["AP50"]])


def test_a_resample_is_the_score_of_its_images(case):
    """Each image is drawn once or not at all, so the same run on those images gives the figure."""
    files, options = case
    scoring = Scoring(options.setdefault("iou_type", "bbox"), rules=options.pop("rules"))
    run = load(*files, InputOptions(**options), scoring)
    draws = np.random.default_rng(0).random((6, len(run.gt.images))) < 0.6
    scores = run.resampler()(draws.astype(np.int64)).overall
    for drawn, *values in zip(draws, scores["AP50"], scores["f1"], strict=True):
        part = run.where(images=drawn).result
        assert values == pytest.approx([part.metrics["AP50"], part.fixed.micro.f1])


LVIS_LINE = " Average {} @[ IoU=0.50:0.95 | area={:>6} | maxDets=300 catIds={:>3}] = {}\n"


def test_logs_of_lvis(tmp_path):
    rows = [
        ("Precision  (AP)", "all", "all", 0.75),
        ("Precision  (AP)", "all", "r", 0.5),
        ("Recall     (AR)", "l", "all", 1.0),
    ]
    (tmp_path / "log.txt").write_text("".join(LVIS_LINE.format(*row) for row in rows))
    result = cb.diff(*worked_lvis(), reported=tmp_path / "log.txt")
    assert (result.passed, result.against) == (True, "lvis")
    assert [result.metrics[name]["reported"] for name in ("AP", "APr", "ARl")] == [0.75, 0.5, 1]


def test_logs_of_the_official_code(tmp_path):
    files, log = federated.crowdhuman(1, tmp_path), tmp_path / "log.txt"
    log.write_text(
        "AP:{AP:.4f}, MR:{MR:.4f}, JI:0.1234.\n".format(**cb.evaluate(*files, rules="crowdhuman").framework_metrics)
    )
    entries = cb.diff(*files, reported=log).metrics
    assert [abs(entries[name]["unexplained"]) < 1e-4 for name in ("AP50", "MR", "JI")] == [True, True, False]

    files, options = federated.open_images(1, tmp_path)
    own = cb.evaluate(*files, rules="open-images", **options).framework_metrics
    log.write_text("".join(f"{key},{'nan' if value is None else value}\n" for key, value in own.items()))
    result = cb.diff(*files, reported=log, **options)
    assert (result.passed, result.against, result.per_class["reported"].count()) == (True, "open-images", 5)
