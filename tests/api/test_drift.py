"""`drift` and `assert_same_predictions`."""

import copy
import pickle

import numpy as np
import pytest
from pycocotools import mask as mask_api

import cocobridge as cb
from tests import synthetic
from tests.formats.test_every_reader import GROUND_TRUTHS, SAMPLES, Subject
from tests.support import SHARED, dataset, det, needs_shared, obj, write_json

pytestmark = pytest.mark.filterwarnings("ignore::cocobridge.InputWarning")

OLD = [
    det((0, 0, 10, 10), 0.9),
    det((20, 0, 10, 10), 0.8),
    det((40, 0, 10, 10), 0.7),
    det((60, 0, 10, 10), 0.6, 2),
    det((80, 0, 10, 10), 0.52, 2),
    det((100, 0, 10, 10), 0.1, 2),
]
NEW = [
    det((0, 0, 10, 10), 0.9),
    det((20, 0, 10, 8), 0.8),
    det((40, 0, 10, 10), 0.7, 2),
    det((80, 0, 10, 10), 0.48, 2),
    det((0, 50, 10, 10), 0.95),
]


def counts(found):
    return [found.metrics[name] for name in ("pairs", "only_old", "only_new", "class_changed")]


def test_a_worked_example():
    found = cb.drift(OLD, NEW)
    assert counts(found) == [4, 1, 1, 1]
    assert [found.metrics[name] for name in ("min_iou", "mean_iou", "max_score_change")] == pytest.approx(
        [0.8, 0.95, 0.04]
    )
    assert found.changes[["change", "old_record", "new_record"]].to_numpy().tolist() == [
        ["appeared", -1, 4],
        ["class", 2, 2],
        ["vanished", 3, -1],
        ["moved", 1, 1],
        ["score", 4, 3],
    ]
    assert found.per_class[["name", "pairs", "only_old", "only_new"]].to_numpy().tolist() == [
        ["1", 3, 0, 1],
        ["2", 1, 1, 0],
    ]
    assert found.per_image["class_changed"].tolist() == [1]
    assert found.to_dict()["below_threshold"] == {"only_old": 1, "only_new": 0}
    assert pickle.loads(pickle.dumps(found)).to_json() == found.to_json()
    assert "<table" in found._repr_html_()


def by_loops(old, new, score_threshold, iou_threshold):
    pairs, left = [], [set(range(len(old))), set(range(len(new)))]
    for same_class in (True, False):
        choices = [
            (-mask_api.iou([old[i]["bbox"]], [new[j]["bbox"]], [0])[0, 0], abs(old[i]["score"] - new[j]["score"]), i, j)
            for i in left[0]
            for j in left[1]
            if old[i]["image_id"] == new[j]["image_id"]
            and same_class == (old[i]["category_id"] == new[j]["category_id"])
        ]
        for overlap, change, i, j in sorted(choices):
            if -overlap >= iou_threshold and i in left[0] and j in left[1]:
                left[0].remove(i), left[1].remove(j)
                if max(old[i]["score"], new[j]["score"]) >= score_threshold:
                    pairs.append((-overlap, change, not same_class))
    overlaps, changes, reclassified = zip(*pairs, strict=True)
    alone = [
        sum(side[row]["score"] >= score_threshold for row in rows) for side, rows in zip((old, new), left, strict=True)
    ]
    return [len(pairs), *alone, sum(reclassified), min(overlaps), np.mean(overlaps), max(changes)]


@pytest.mark.parametrize(("seed", "score", "iou"), [(0, 0.5, 0.5), (1, 0, 0.2), (2, 0.3, 0.7)])
def test_the_metrics_are_those_of_plain_loops(seed, score, iou):
    gt, old = synthetic.dataset(seed)
    new = synthetic.detections(gt, seed + 10)
    for truth in (None, gt):
        found = cb.drift(old, new, ground_truth=truth, score_threshold=score, iou_threshold=iou)
        assert list(found.metrics.values()) == pytest.approx(by_loops(old, new, score, iou))
        assert not found.findings


@pytest.mark.parametrize("shapes", [{}, {"masks": True}, {"keypoints": True}])
def test_a_run_in_another_order_is_the_same(shapes):
    old = synthetic.dataset(3, **shapes)[1]
    old += [old[0] | {"score": 0.77}, old[1] | {"bbox": [5.1, 7.3, 0, 9]}, old[2] | {"bbox": [0, 0, 0, 0]}]
    cb.assert_same_predictions(old, old[::-1], min_iou=1, max_score_change=0, score_threshold=0, iou_threshold=1)


def test_a_pair_has_the_least_overlap_of_its_outputs():
    def masked(columns):
        pixels = np.zeros((20, 20), np.uint8, order="F")
        pixels[:10, :columns] = 1
        return [det((0, 0, 10, 10), 0.9, segmentation=mask_api.encode(pixels))]

    assert cb.drift(masked(10), masked(4)).metrics["min_iou"] == pytest.approx(0.4)
    assert cb.drift(masked(10), masked(4), iou_type="bbox").metrics["min_iou"] == 1
    assert cb.drift(masked(0), masked(0)).metrics["min_iou"] == 1
    assert [each["code"] for each in cb.drift(masked(10), masked(0)).findings] == ["empty-masks"]
    old, new = ([det((0, 0, 10, 10), 0.9, keypoints=[x, 5, 1, 2, 2, 1])] for x in (5, 7))
    assert cb.drift(old, new, sigmas=[0.1, 0.1]).metrics["min_iou"] == pytest.approx(
        (np.exp(-4 / (2 * 100 * 0.2**2)) + 1) / 2
    )
    assert [each.code for each in cb.drift(old, new).notes] == ["sigmas-assumed"]
    with pytest.raises(AssertionError, match="old side has masks"):
        cb.assert_same_predictions(masked(10), [det((0, 0, 10, 10), 0.9)])


def test_rotated_boxes_are_paired_as_rotated():
    old, new = ([det((50, 50, 20, 20, angle), 0.9)] for angle in (30, 75))
    assert cb.drift(old, new).metrics["min_iou"] == pytest.approx(
        0.5**0.5
    )  # A square and itself, turned by 45 degrees.


def boxes(change):
    return lambda rows: [each | {"bbox": change(each["image_id"], *each["bbox"])} for each in rows]


def capped(rows):
    ranked = sorted(rows, key=lambda each: -each["score"])
    return [each for n, each in enumerate(ranked) if sum(one["image_id"] == each["image_id"] for one in ranked[:n]) < 4]


SYSTEMATIC = [
    ("shift", "+3 in x and -2 in y", boxes(lambda _, x, y, w, h: [x + 3, y - 2, w, h])),
    ("shift", "+0 in x and +140 in y", boxes(lambda _, x, y, w, h: [x, y + 140, w, h])),
    ("scale", "2 in x and 0.5 in y", boxes(lambda _, x, y, w, h: [2 * x, y / 2, 2 * w, h / 2])),
    ("scale", "own centre", boxes(lambda _, x, y, w, h: [x - w / 20, y - h / 20, 1.1 * w, 1.1 * h])),
    ("scale", "letterbox", boxes(lambda _, x, y, w, h: [2 * x, 2 * y + 80, 2 * w, 2 * h])),
    ("scale", "varies", boxes(lambda image, *box: [each * (2 + image % 7) for each in box])),
    ("size", "+1 in x and +1 in y", boxes(lambda _, x, y, w, h: [x, y, w + 1, h + 1])),
    ("unrelated", "layout", boxes(lambda _, x, y, w, h: [y + 400, x * x, h, w * 3])),
    (
        "classes-renumbered",
        "'7' is now '8'",
        lambda rows: [each | {"category_id": each["category_id"] + 1} for each in rows],
    ),
    ("cap", "new side stops at a cap of 4", capped),
    ("score-cutoff", "no score below", lambda rows: [each for each in rows if each["score"] > 0.25]),
    ("score-shift", "lower", lambda rows: [each | {"score": each["score"] - 0.02} for each in rows]),
    ("missing-images", "new side lacks", lambda rows: [each for each in rows if each["image_id"] < 130]),
]


@pytest.mark.parametrize(("code", "words", "change"), SYSTEMATIC)
def test_a_systematic_change_is_named(code, words, change):
    old = synthetic.dataset(5, images=20)[1]
    (finding,) = cb.drift(old, change(old)).findings
    assert finding["code"] == code
    assert words in finding["message"]


@pytest.mark.parametrize("seed", range(8))
def test_noise_is_no_systematic_change(seed):
    rng, old = np.random.default_rng(seed), synthetic.dataset(seed, images=3 + 4 * seed)[1]
    new = [
        each | {"bbox": (each["bbox"] + rng.normal(0, 0.3, 4)).tolist(), "score": each["score"] + rng.normal(0, 0.01)}
        for each in old
        if rng.random() > 0.03
    ]
    assert cb.drift(old, new).findings == ()


@pytest.mark.parametrize("name", [*SAMPLES, *GROUND_TRUTHS])
def test_every_format_equals_the_records_that_it_was_written_from(name, tmp_path):
    each = Subject(name, tmp_path).write()
    records, options = (each.gt | {"annotations": each.records}) if each.is_truth else each.records, each.options
    shared = {
        key: options.pop(key) for key in ("split", "class_field", "gt_box_format", "gt_relative") if key in options
    }
    given = {"ground_truth": None if each.is_truth else each.gt, "run_options": {"new": options}}
    found = cb.drift(records, each.source, score_threshold=0, iou_type="bbox", **given, **shared)
    assert counts(found) == [len(each.records), 0, 0, 0]
    assert (found.metrics["min_iou"], found.metrics["max_score_change"]) == (1, None if each.is_truth else 0)


def test_two_sets_of_labels_go_by_names_and_not_by_ids(tmp_path):
    old = dataset([obj((0, 0, 10, 10), 1), obj((20, 0, 10, 10), 2, 2)], images=2)
    new = dataset([obj((0, 0, 10, 9), 2, 2), obj((20, 0, 10, 10), 2, 1)], names=("Dog", "cat"), images=2)
    new["images"][0]["file_name"], new["images"][1]["file_name"] = "img2.jpg", "img1.jpg"
    found = cb.drift(write_json(tmp_path / "old.json", old), write_json(tmp_path / "new.json", new), score_threshold=2)
    assert (counts(found), found.metrics["min_iou"], found.metrics["max_score_change"]) == ([2, 0, 0, 1], 0.9, None)
    assert counts(cb.drift(old["annotations"], old["annotations"][:1])) == [1, 1, 0, 0]


def test_faulty_predictions_are_not_taken_for_labels():
    for faulty in ([OLD[0], obj((0, 0, 9, 9))], [obj((0, 0, 9, 9)), OLD[0]]):
        for given in (faulty, dataset(faulty)):
            with pytest.raises(cb.InputError, match=r"^new: .*score"):
                cb.drift(OLD, given)


def yolo(folder, line):
    (folder / "labels").mkdir(parents=True)
    (folder / "labels/img1.txt").write_text(line)
    return folder / "labels"


def test_fractions_need_no_sizes_unless_the_other_side_is_in_pixels(tmp_path):
    old, new = yolo(tmp_path / "a", "0 0.5 0.5 0.2 0.2 0.9\n"), yolo(tmp_path / "b", "0 0.5 0.5 0.2 0.15 0.8\n")
    assert cb.drift(old, new).metrics["min_iou"] == pytest.approx(0.75)
    pixels = [det((256, 192, 128, 96), 0.9, image="img1.jpg")]
    with pytest.raises(cb.InputError, match="image_dir"):
        cb.drift(old, pixels)
    cb.assert_same_predictions(old, pixels, ground_truth=dataset([]))


def test_yolo_labels_need_no_images(tmp_path):
    old, new = yolo(tmp_path / "a", "0 0.5 0.5 0.2 0.2\n"), yolo(tmp_path / "b", "1 0.5 0.5 0.2 0.15\n")
    (old / "classes.txt").write_text("cat\ndog\n")
    for truth in (None, dataset([])):
        found = cb.drift(old, new, ground_truth=truth)
        assert (counts(found), found.metrics["min_iou"]) == ([1, 0, 0, 1], pytest.approx(0.75))


def test_formats_that_number_classes_differently_stop(tmp_path):
    old = yolo(tmp_path, "".join(f"0 0.{n} 0.5 0.05 0.2 0.9\n" for n in (2, 4, 6)))
    new = [det((n / 10 - 0.025, 0.4, 0.05, 0.2), 0.9, image="img1.jpg") for n in (2, 4, 6)]
    with pytest.raises(cb.InputError, match="ambiguous-classes"):
        cb.drift(old, new, relative=True)
    cb.assert_same_predictions(old, new, relative=True, run_options={"new": {"class_map": "1=0"}})


def test_a_class_that_the_ground_truth_lacks_is_a_change():
    found = cb.drift(OLD[:1], [OLD[0] | {"category_id": 9}], ground_truth=dataset([]))
    assert found.changes[["old_class", "new_class"]].to_numpy().tolist() == [["cat", "unlisted 9"]]


def test_sides_without_a_common_image_stop(cli, tmp_path):
    old, new = write_json(tmp_path / "a.json", OLD), write_json(tmp_path / "b.json", [det((0, 0, 9, 9), 0.9, image=2)])
    for other in (new, write_json(tmp_path / "empty.json", [])):
        outcome = cli("drift", old, other, "--json")
        assert (outcome.code, outcome.out) == (4, "")
        assert "share no image" in outcome.err


def test_only_the_images_that_both_mention():
    more = [*OLD, det((0, 0, 9, 9), 0.9, image=2)]
    assert (counts(cb.drift(more, OLD))[1], counts(cb.drift(more, OLD, images="predicted"))[1]) == (1, 0)


@pytest.mark.parametrize(
    ("require", "code"),
    [
        ("only_old<=1", 0),
        ("only_old<1", 5),
        ("min_iou>=0.9", 5),
        ("2:min_iou>=0.9", 0),
        ("*:only_new<=0", 5),
        ("AP>=0.1", 2),
        ("only_old>=0", 2),
        ("cow:pairs>=1", 2),
    ],
)
def test_requirements_decide_the_exit_code(cli, tmp_path, require, code):
    files = write_json(tmp_path / "a.json", OLD), write_json(tmp_path / "b.json", NEW)
    assert cli("drift", *files, "--require", require, "--csv", tmp_path / "rows.csv").code == code
    assert code == 2 or len((tmp_path / "rows.csv").read_text().splitlines()) == 6


def test_nothing_passes_where_nothing_was_compared():
    assert not cb.drift(OLD, OLD, score_threshold=0.99, require="only_old<=0").passed
    with pytest.raises(cb.InputError, match="nothing is compared"):
        cb.assert_same_predictions(OLD, OLD, score_threshold=0.99)


def test_an_assertion_fails_with_the_worst_rows():
    with pytest.raises(AssertionError) as failure:
        cb.assert_same_predictions(OLD, NEW, max_score_change=0.04)
    title, _, *rows = str(failure.value).splitlines()
    assert "4 rows" in title
    assert rows[0] == "  appeared in image 1: nothing -> '1' 0.95 at [0, 50, 10, 10]"
    assert rows[-1].endswith("IoU 0.8")


def test_live_output_and_evaluators():
    batch = {"boxes": np.array([[0.0, 0, 10, 10]]), "scores": np.array([0.9]), "labels": np.array([0])}
    moved = copy.deepcopy(batch)
    moved["boxes"][0, 3] = 8
    evaluators = [cb.Evaluator(names=["cat"]) for _ in range(2)]
    for evaluator, each in zip(evaluators, (batch, moved), strict=True):
        evaluator.update([each], [{"boxes": [[0, 0, 10, 10]], "labels": [0]}])
    for sides in (evaluators, ([batch, batch], [batch, moved])):
        assert cb.drift(*sides).metrics["min_iou"] == pytest.approx(0.8)


@needs_shared
def test_real_exports():
    folder = SHARED / "models/segment"
    cb.assert_same_predictions(folder / "pytorch.json", folder / "onnx.json")
    with pytest.raises(AssertionError, match="moved"):
        cb.assert_same_predictions(folder / "pytorch.json", folder / "int8.json")
    pairs, only_old, only_new, _ = counts(cb.drift(folder / "pytorch.json", folder / "int8.json", score_threshold=0))
    assert (pairs + only_old, pairs + only_new) == (671, 680)


@pytest.mark.parametrize(("new", "imgsz", "is_named"), [(NEW, 320, True), (NEW, 640, False), (OLD, 320, False)])
def test_a_change_is_set_beside_the_settings_that_differ(tmp_path, new, imgsz, is_named):
    for name, found, size in (("old", OLD, 640), ("new", new, imgsz)):
        write_json(tmp_path / f"{name}.json", found)
        write_json(tmp_path / f"{name}.meta.json", {"sidecar_version": 1, "settings": {"imgsz": size}})
    findings = cb.drift(tmp_path / "old.json", tmp_path / "new.json").findings
    assert any("imgsz 640 and 320" in each["message"] for each in findings) is is_named


def test_no_table_is_written_if_the_page_is_refused(cli, tmp_path):
    found = write_json(tmp_path / "found.json", [det([0, 0, 9, 9], 0.9)])
    done = cli("drift", found, found, "--csv", tmp_path / "changes.csv", "--report", tmp_path / "page.txt")
    assert (done.code, list(tmp_path.iterdir())) == (2, [found])


def test_the_only_class_can_be_dropped():
    assert cb.drift(OLD[:2], NEW[:2], class_map="1=").metrics["pairs"] == 0
