import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings

import cocobridge as cb
from cocobridge._core import limits
from cocobridge._core.options import InputOptions
from cocobridge._engine.matching import Matcher
from cocobridge._geometry import geometry_named
from cocobridge._io.detections import read_predictions, resolve
from cocobridge._io.ground_truth import read_ground_truth
from cocobridge._tasks.detection.errors.result import find_errors
from cocobridge._tasks.detection.evaluation import Evaluation
from tests import synthetic
from tests.scenes import reference, scenes
from tests.support import dataset, det, obj, write_json

pytestmark = pytest.mark.filterwarnings("ignore::cocobridge.InputWarning")

CAT, DOG = 1, 2
FOUND, LOOSE, MISTAKEN, UNSEEN, PUPPY = ((100 * i, 0, 40, 40) for i in range(5))
GT = dataset([*map(obj, (FOUND, LOOSE, MISTAKEN, UNSEEN)), obj(PUPPY, DOG), obj((0, 300, 99, 99), iscrowd=1)])
ONE_OF_EACH = [
    det((10, 310, 20, 20), 0.99),  # On the crowd.
    det((0, 200, 40, 40), 0.95),  # Background.
    det((420, 0, 40, 40), 0.92),  # Both: IoU 1/3 with the dog.
    det((120, 0, 40, 40), 0.9),  # Poor localisation.
    det(FOUND, 0.8),
    det((1, 0, 40, 40), 0.7),  # Duplicate.
    det(MISTAKEN, 0.6, DOG),  # Wrong class.
    det(PUPPY, 0.4, DOG),
]


def test_one_error_of_each_type():
    """Cats go FP FP FP TP FP over 4 objects, so precision is 1/4 at 26 grid values. Dogs go FP TP, so AP is 1/2."""
    found = cb.errors(GT, ONE_OF_EACH)
    before = 26 / 4 / 101 + 1 / 2
    after = {
        "wrong_class": 51 / 3 / 101 + 1,  # Cats FP FP FP TP FP TP; dogs TP.
        "poor_localisation": 51 / 2 / 101 + 1 / 2,  # Cats FP FP TP TP FP.
        "both": 26 / 3 / 101 + 1 / 2,
        "duplicate": before,  # It comes after the last TP.
        "background": 26 / 3 / 101 + 1 / 2,
        "missed": 34 / 4 / 101 + 1 / 2,  # 3 cats are left.
    }
    types = found.types.set_index("type")
    assert found.to_dict()["AP_at_iou_threshold"] == pytest.approx(before / 2)
    assert types["AP_cost"].to_dict() == pytest.approx({name: (value - before) / 2 for name, value in after.items()})
    assert types["count_at_any_score"].tolist() == [1, 1, 1, 1, 1, 1]
    assert types["count"].tolist() == [1, 1, 1, 1, 1, 2]
    assert found.per_class[list(after)].to_numpy().tolist() == [[0, 1, 1, 1, 1, 1], [1, 0, 0, 0, 0, 1]]
    assert found.confusion.to_numpy().tolist() == [[1, 1, 2], [0, 0, 1], [4, 0, 0]]


def test_only_the_best_of_the_errors_aimed_at_an_object_becomes_its_true_positive():
    gt = dataset([obj(FOUND), obj(PUPPY, DOG)])
    results = [det(PUPPY, 0.95, DOG), det(FOUND, 0.9, DOG), det((20, 0, 40, 40), 0.8)]
    costs = cb.errors(gt, results).types.set_index("type")["AP_cost"]
    assert costs[["wrong_class", "poor_localisation", "missed"]].tolist() == pytest.approx([1 / 2, 0, 0])


def test_a_more_confident_wrong_class_does_not_take_an_object_from_the_right_one():
    found = cb.errors(dataset([obj(FOUND)]), [det(FOUND, 0.9, DOG), det(FOUND, 0.6)])
    assert found.confusion.to_numpy().tolist() == [[1, 0, 0], [0, 0, 0], [0, 1, 0]]


@settings(max_examples=30)
@given(scenes(id_traps=False))
def test_every_table_agrees_with_evaluate(scene):
    iou_type, gt, results, sigmas = scene
    options = {"iou_type": iou_type, "score_threshold": 0.3, "sigmas": sigmas if iou_type == "keypoints" else None}
    options["rules"] = "coco"  # The scenes have faults that would otherwise stop.
    found, scored = cb.errors(gt, results, **options), cb.evaluate(gt, results, **options)
    classes, matrix, micro = scored.per_class, found.confusion.to_numpy(), scored.fixed.micro
    assert found.fixed == scored.fixed
    assert np.diag(matrix).tolist() == [*classes["tp"], 0]
    assert matrix.sum(axis=1)[:-1].tolist() == classes["objects"].tolist()
    assert matrix.sum(axis=0)[:-1].tolist() == classes["detections"].tolist()
    assert found.per_image[["tp", "fp", "fn"]].sum().tolist() == [micro.tp, micro.fp, micro.fn]
    assert found.types["count"][:-1].sum() == micro.fp
    if all(each["area"] <= 1e10 for each in gt["annotations"]):  # Beyond that, COCO's "all" sizes end.
        assert found.to_dict()["AP_at_iou_threshold"] == pytest.approx(scored.metrics["AP50"], abs=1e-12)
    assert not (found.types["AP_cost"] < -1e-12).any()


def assert_images_score_as_in_pycocotools(gt, results, iou_type, sigmas=None):
    table = cb.errors(gt, results, iou_type=iou_type, sigmas=sigmas, rules="coco").per_image
    more = {} if sigmas is None else {"kpt_oks_sigmas": np.array(sigmas)}
    assert len(table) == len(gt["images"])
    for row in table.itertuples():
        stats = reference(gt, results, iou_type, imgIds=[row.image_id], **more).stats[:2]
        np.testing.assert_allclose([row.AP, row.AP50], np.where(stats < 0, np.nan, stats), rtol=0, atol=1e-12)


@pytest.mark.parametrize("iou_type", ["bbox", "segm", "keypoints"])
def test_each_image_scores_as_pycocotools_on_it_alone(iou_type):
    data = synthetic.dataset(4, masks=iou_type == "segm", keypoints=iou_type == "keypoints")
    assert_images_score_as_in_pycocotools(*data, iou_type)


@settings(max_examples=15)
@given(scenes(id_traps=False).filter(lambda scene: scene[2]))
def test_so_does_each_image_of_an_awkward_scene(scene):
    iou_type, gt, results, sigmas = scene
    assert_images_score_as_in_pycocotools(gt, results, iou_type, sigmas if iou_type == "keypoints" else None)


def test_the_cap_applies_to_ap_and_not_to_the_counts():
    found = cb.errors(dataset([obj(FOUND)]), [det(UNSEEN, 0.9), det(FOUND, 0.8)], max_dets=1)
    assert "cap-cuts-detections" in [warning.code for warning in found.warnings]
    assert found.per_image[["tp", "fp", "AP"]].to_numpy().tolist() == [[1, 1, 0]]
    assert found.types.set_index("type").loc["missed", ["count", "count_at_any_score"]].tolist() == [0, 1]


@pytest.mark.parametrize(("objects", "results"), [([], []), ([], [det(FOUND, 0.9)]), ([obj(FOUND)], [])])
def test_empty_input(cli, tmp_path, objects, results):
    files = write_json(tmp_path / "gt.json", dataset(objects)), write_json(tmp_path / "pred.json", results)
    assert [row["count"] for row in cli("errors", *files, "--json").json["types"][-2:]] == [len(results), len(objects)]
    assert cli("errors", *files).code == 0


def test_a_packed_image_has_more_loose_overlaps_than_one_pass_may_hold(monkeypatch):
    corners = [(x, y) for x in range(20) for y in range(20)]
    gt = dataset([obj((x, y, 40, 40)) for x, y in corners])
    options = InputOptions(iou_type="bbox")
    gt = read_ground_truth(gt, options)
    loose = resolve(read_predictions([det((x, y, 80, 80), 0.9) for x, y in corners], options), gt, options)
    monkeypatch.setattr(limits, "CANDIDATE_PAIRS_FREELY", 20_000)
    found = find_errors(Evaluation(Matcher(gt, loose, geometry_named("bbox"))))
    assert found.types.set_index("type")["count"]["poor_localisation"] == len(corners)


def test_the_command_prints_and_exports_the_tables(cli, tmp_path):
    gt = GT | {"categories": [{"id": CAT, "name": "=猫"}, {"id": DOG, "name": "[bold]dog"}]}
    files = write_json(tmp_path / "gt.json", gt), write_json(tmp_path / "pred.json", ONE_OF_EACH)
    done = cli("errors", *files, "--csv-dir", tmp_path / "out")
    lines = [line.split() for line in done.out.splitlines()]
    assert ["=猫", "1", "1", "2"] in lines
    assert ["[bold]dog", "0", "0", "1"] in lines
    assert ["img1.jpg", "1", "5", "4", "0.182", "0.282", "0.282"] in lines
    saved = pd.read_csv(tmp_path / "out" / "confusion.csv")
    assert saved.columns.tolist() == ["actual", "'=猫", "[bold]dog", "(background)"]
    assert {path.stem for path in (tmp_path / "out").iterdir()} == {
        "types",
        "per_class",
        "confusion",
        "per_image",
        "detections",
        "weakest_slices",
        "objects",
    }
    assert {"actual": None, "predicted": "=猫", "count": 4} in cli("errors", *files, "--json").json["confusion"]


def test_many_classes_print_their_confusions_as_a_list(cli, tmp_path):
    gt = dataset([obj((20 * i, 0, 9, 9), i + 1) for i in range(20)], names=[f"class{i}" for i in range(20)])
    files = write_json(tmp_path / "gt.json", gt), write_json(tmp_path / "pred.json", [det((0, 0, 9, 9), 0.9, 8)])
    lines = cli("errors", *files).out.splitlines()
    assert ["class0", "class7", "1"] in [line.split() for line in lines]
    assert max(map(len, lines)) <= 80


def test_no_table_is_written_if_one_would_replace_an_input(cli, tmp_path):
    files = write_json(tmp_path / "gt.json", GT), write_json(tmp_path / "pred.json", ONE_OF_EACH)
    (tmp_path / "per_image.csv").write_text("img1.jpg\n")
    done = cli("errors", *files, "--image-list", tmp_path / "per_image.csv", "--csv-dir", tmp_path)
    assert (done.code, (tmp_path / "types.csv").exists()) == (2, False)
