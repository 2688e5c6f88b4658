"""Each task on an example small enough to work out by hand, in every form that its input can take."""

import math

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import cocobridge as cb
from tests.tasks.files import codes, photos, save, save_panoptic, write

pytestmark = pytest.mark.filterwarnings("ignore::cocobridge.InputWarning")

# Road: 3 right of 4 true and 4 predicted. Car: 2 right of 3 true and 3 predicted. One pixel is ignored.
TRUE = np.array([[0, 0, 0, 0], [1, 1, 1, 255]], np.uint8)
FOUND = np.array([[0, 0, 0, 1], [1, 1, 0, 1]], np.uint8)
SEMANTIC = {
    "mIoU": (3 / 5 + 2 / 4) / 2,
    "pixel_accuracy": 5 / 7,
    "mAcc": (3 / 4 + 2 / 3) / 2,
    "mDice": (6 / 8 + 4 / 6) / 2,
    "fwIoU": (4 * 3 / 5 + 3 * 2 / 4) / 7,
}
COLOURS = np.zeros((256, 3), np.uint8)
COLOURS[[0, 1, 255]] = [(128, 64, 128), (0, 0, 142), (9, 9, 9)]


def palette(folder):
    image = Image.fromarray(TRUE)
    image.putpalette(COLOURS.tobytes())
    folder.mkdir()
    image.save(folder / "a.png")
    return folder


def semantic_yaml(folder, mask, more=""):
    photos(folder / "images/val", ["a"], (4, 2))
    save(folder / "masks/val", {"a": mask})
    return write(folder / "data.yaml", f"val: images/val\nmasks_dir: masks\nnames: [road, car]\n{more}")


SEMANTIC_TRUTHS = {
    "folder": lambda at: (save(at, {"a": TRUE}), {}),
    "nested": lambda at: (save(at, {"city/a": TRUE}), {}),
    "file": lambda at: (save(at, {"a": TRUE}) / "a.png", {}),
    "npy": lambda at: (save(at, {"a": TRUE.astype(np.int64)}, ".npy"), {}),
    "16 bits": lambda at: (save(at, {"a": TRUE.astype(np.uint16)}), {}),
    "palette": lambda at: (palette(at), {}),
    "colours": lambda at: (
        save(at, {"a": COLOURS[TRUE]}),
        {"colors": {"road": [128, 64, 128], "car": [0, 0, 142], "void": [9, 9, 9]}},
    ),
    "colour lines": lambda at: (
        save(at, {"a": COLOURS[TRUE]}),
        {"colors": write(at / "c.txt", "# label:color\nroad:128,64,128::\n0 0 142\tcar\nignore 9 9 9\n")},
    ),
    "from 1": lambda at: (save(at, {"a": TRUE + 1}), {"reduce_zero_label": True}),
    "-100": lambda _: ([np.where(TRUE == 255, -100, TRUE.astype(int))], {"ignore_index": -100}),
    "batch": lambda _: (TRUE[None], {}),
    "yaml": lambda at: (semantic_yaml(at, TRUE), {}),
    "mapping": lambda at: (semantic_yaml(at, TRUE + 7, "label_mapping: {7: 0, 8: 1, 2: ignore_label}"), {}),
    "own ignore": lambda at: (semantic_yaml(at, TRUE.clip(0, 9), "ignore_index: 9"), {}),
}


@pytest.mark.parametrize("form", SEMANTIC_TRUTHS)
def test_semantic_truth(form, tmp_path):
    truth, options = SEMANTIC_TRUTHS[form](tmp_path / "gt")
    result = cb.evaluate(truth, save(tmp_path / "found", {"a": FOUND}), task="semantic", **options)
    assert (result.metrics, codes(result)) == (pytest.approx(SEMANTIC), [])
    assert result.per_image["mIoU"][0] == pytest.approx(SEMANTIC["mIoU"])


@pytest.mark.parametrize("found", [FOUND, FOUND[None], np.eye(2)[FOUND], np.eye(2)[FOUND].transpose(2, 0, 1)[None]])
def test_semantic_predictions_as_classes_or_scores(found):
    result = cb.evaluate(TRUE, found, task="semantic", names=["road", "car", "bus"])
    assert result.metrics == pytest.approx(SEMANTIC)
    assert result.confusion.to_numpy().tolist()[:2] == [["road", "road", 3], ["road", "car", 1]]
    assert result.flat(per_class=True) == pytest.approx(SEMANTIC | {"class/road/IoU": 3 / 5, "class/car/IoU": 2 / 4})


def test_polygons_are_painted_over_a_background(tmp_path):
    photos(tmp_path / "images/val", ["a", "empty"], (10, 10))
    write(tmp_path / "labels/val/a.txt", "0 0 0 0.4 0 0.4 0.4 0 0.4\n")  # Pixels 0 to 4, both included.
    data = write(tmp_path / "data.yaml", "val: images/val\nnames: [car]\n")
    result = cb.evaluate(data, {"a": np.ones((10, 10), int), "empty": np.ones((10, 10), int)}, task="semantic")
    assert result.per_class[["name", "true_pixels"]].to_numpy().tolist() == [["car", 25], ["background", 175]]


def test_names_pair_without_the_ending_that_all_share(tmp_path):
    truth = save(tmp_path / "gt", {f"ulm/ulm_{n}_gtFine_labelTrainIds": TRUE for n in (10, 20)})
    found = save(tmp_path / "found", {f"ulm_{n}_leftImg8bit": FOUND for n in (10, 20)})
    assert cb.evaluate(truth, found, task="semantic").metrics == pytest.approx(SEMANTIC)


CATEGORIES = [{"id": 3, "name": "car", "isthing": 1}, {"id": 9, "name": "sky", "isthing": 0}]
TRUE_IDS = np.array([[70000] * 4 + [2] * 2, [5] * 4 + [0] * 2])
FOUND_IDS = np.array([[1] * 3 + [2] * 3, [3] * 6])


def segments(*listed):
    return [{"id": key, "category_id": category} for key, category in listed]


@pytest.mark.parametrize("form", ["files", "folders", "yaml", "index", "names", "live"])
def test_panoptic(form, tmp_path):
    """One car matches at 3/4 and one is taken for sky. The sky matches at 1, as its pixels on void leave the union."""
    true = {"a": (TRUE_IDS, segments((70000, 3), (2, 3), (5, 9)))}
    truth = save_panoptic(tmp_path / "gt.json", true, CATEGORIES)
    found = save_panoptic(tmp_path / "found.json", {"other name": (FOUND_IDS, segments((1, 3), (2, 9), (3, 9)))})
    options = {}
    if form == "folders":
        truth, found = tmp_path / "gt", tmp_path / "found"
    elif form == "yaml":
        truth = write(tmp_path / "data.yaml", "annotations: {val: gt.json}\npanoptic_dir: gt\n")
    elif form == "index":
        found, options = {1: (FOUND_IDS, segments((1, 0), (2, 1), (3, 1)))}, {"labels": "index"}
    elif form == "names":
        info = [{"id": key, "label_id": label} for key, label in ((0, 1), (1, 0), (2, 0))]
        found, options = [{"segmentation": FOUND_IDS - 1, "segments_info": info}], {"names": ["sky", "car"]}
    elif form == "live":
        truth, options = true, {"things": [3]}
        found = {"a": {"panoptic_seg": (FOUND_IDS, segments((1, 3), (2, 9), (3, 9)))}}
    result = cb.evaluate(truth, found, task="panoptic", **options)
    things, stuff = (0.75 / 1.5, 0.75, 1 / 1.5), (1 / 1.5, 1, 1 / 1.5)
    assert list(result.metrics.values()) == pytest.approx([*np.mean([things, stuff], axis=0), *things, *stuff])
    assert (list(result.confusion["count"]), codes(result)) == ([1, 1, 1], [])


def test_an_overlap_of_one_half_is_no_match():
    truth, found = (np.array([[1, 1]]), segments((1, 1))), (np.array([[1, 0]]), segments((1, 1)))
    result = cb.evaluate(truth, found, task="panoptic")
    assert (result.metrics["PQ"], result.metrics["PQ_things"]) == (0, None)


DEPTH = np.array([[1.0, 2.0], [4.0, 0.0]])


@pytest.mark.parametrize("form", ["arrays", "png", "libreyolo", "ultralytics", "mask"])
def test_depth(form, tmp_path):
    truth, options = {"a": DEPTH}, {}
    photos(tmp_path / "images/val", ["a"])
    if form == "png":
        truth, options = save(tmp_path / "gt", {"a": (DEPTH * 1000).astype(np.uint16)}), {"depth_scale": 1000}
    elif form == "libreyolo":
        save(tmp_path / "depths/val", {"a_depth": (DEPTH * 500).astype(np.uint16)})
        truth = write(tmp_path / "data.yaml", "val: images/val\ndepth_scale: 500\n")
    elif form == "ultralytics":
        save(tmp_path / "depth/val", {"a": DEPTH.astype(np.float32)}, ".npy")
        truth = write(tmp_path / "data.yaml", "val: images/val\nnames: {0: depth}\n")
    elif form == "mask":
        truth = save(tmp_path / "gt", {"a": np.where(DEPTH, DEPTH, 7), "a_mask": DEPTH > 0}, ".npy")
    result = cb.evaluate(truth, {"a": np.array([[1.0, 3.0], [4.0, 9.0]])}, task="depth", **options)
    log = math.log(1.5)
    expected = [0.5 / 3, 3**-0.5, 2 / 3, 1, 1, 0.5 / 3, log / 3**0.5, math.log10(1.5) / 3, log * 2**0.5 / 3]
    assert (list(result.metrics.values()), codes(result)) == (pytest.approx(expected), [])


@pytest.mark.parametrize(
    ("made", "options"),
    [
        (lambda depth: 3 * depth, {"align": "median"}),
        (lambda depth: 3 * depth - 2, {"align": "scale-shift"}),
        (lambda depth: 1 / depth, {"inverse": True}),
        (lambda depth: 5 / depth + 1, {"inverse": True, "align": "scale-shift"}),
    ],
)
def test_alignment_undoes_what_it_is_for(made, options):
    truth = np.arange(1.0, 13).reshape(3, 4)
    assert cb.evaluate(truth, made(truth), task="depth", **options).metrics["abs_rel"] == pytest.approx(0, abs=1e-12)


def test_a_depth_map_is_resized_with_half_pixel_centres_and_the_output_says_so():
    result = cb.evaluate(np.array([[2, 2.5, 3.5, 4]] * 2), np.array([[2.0, 4.0]]), task="depth")
    assert result.metrics["rmse"] == pytest.approx(0)
    assert "resized bilinearly, as from 2 x 1 to 4 x 2" in result.to_dict()["input"]


GREY = np.full((16, 20, 3), 100, np.uint8)


@pytest.mark.parametrize("form", ["folder", "yaml", "grey", "16 bits", "channels first", "fractions"])
def test_restoration(form, tmp_path):
    """Of two flat images, SSIM is its term for the means alone."""
    truth, found, options = save(tmp_path / "gt", {"a": GREY}), {"a": GREY + 10}, {}
    if form == "yaml":
        photos(tmp_path / "inputs/val", ["a"])
        save(tmp_path / "sharp/val", {"a_gt": GREY})
        truth = write(tmp_path / "data.yaml", "val: inputs/val\ntarget_dir: sharp\ntarget_stem_suffix: _gt\n")
    elif form == "grey":
        truth = GREY[..., 0]
    elif form == "16 bits":
        truth = save(tmp_path / "deep", {"a": GREY[..., 0].astype(np.uint16) * 257})
    elif form == "channels first":
        found = (GREY + 10).transpose(2, 0, 1)[None]
    elif form == "fractions":
        found, options = [(GREY + 10) / 255], {"data_range": 1}
    result = cb.evaluate(truth, found, task="restore", **options)
    ssim = (2 * 100 * 110 + 2.55**2) / (100**2 + 110**2 + 2.55**2)
    assert (result.metrics, codes(result)) == (pytest.approx({"PSNR": 20 * math.log10(25.5), "SSIM": ssim}), [])


def test_libreyolo_clips_floats_to_white():
    psnr = [
        cb.evaluate(GREY, GREY * 3.0, task="restore", rules=name).metrics["PSNR"] for name in ("basicsr", "libreyolo")
    ]
    assert psnr == pytest.approx([20 * math.log10(255 / 200), 20 * math.log10(255 / 155)])


NAMES = ["ant", "bee", "cat"]
LABELS = [0, 0, 1, 2]
SCORES = np.array([[0.7, 0.2, 0.1], [0.2, 0.7, 0.1], [0.1, 0.8, 0.1], [0.1, 0.5, 0.4]])
FILES = ["ant/1", "ant/2", "bee/1", "cat/1"]


def class_folders(root):
    return photos(root / "val", FILES).parent


def libreyolo_json(path):
    ranked = [[{"name": NAMES[c], "class": c} for c in np.argsort(-row).tolist()] for row in SCORES]
    return write(
        path, {"results": [{"path": f"/x/val/{f}.jpg", "top5": r} for f, r in zip(FILES, ranked, strict=True)]}
    )


def score_table(columns=NAMES):
    return pd.DataFrame(SCORES, columns=columns).assign(image=[f"{name}.jpg" for name in FILES])[::-1]


def label_table(labels):
    return pd.DataFrame({"File name": FILES, "Label": labels})


CLASSIFY = {
    "arrays": lambda _: (np.array(LABELS), SCORES, {}),
    "npy": lambda at: (save(at, {"t": LABELS, "p": SCORES}, ".npy") / "t.npy", at / "p.npy", {}),
    "names": lambda _: ([NAMES[label] for label in LABELS], SCORES, {"names": NAMES}),
    "folders and scores": lambda at: (class_folders(at), dict(zip(FILES, SCORES, strict=True)), {}),
    "folders and json": lambda at: (class_folders(at), libreyolo_json(at / "p.json"), {}),
    "folders and csv": lambda at: (class_folders(at) / "val", write(at / "p.csv", score_table().to_csv()), {}),
    "further columns": lambda _: (label_table(LABELS), score_table().assign(label=1, confidence=9).reset_index(), {}),
    "numbered columns": lambda at: (class_folders(at), score_table(["0", "1", "2"]), {}),
    "numbers and named columns": lambda _: (label_table(LABELS), score_table(), {}),
    "numbers and json": lambda at: (label_table(LABELS), libreyolo_json(at / "p.json"), {}),
    "semicolons": lambda at: (
        write(at / "t.csv", "\ufeffMy labels\n\n" + label_table(LABELS).to_csv(sep=";", index=False)),
        write(at / "p.csv", score_table().to_csv(sep=";", decimal=",", index=False)),
        {},
    ),
}


@pytest.mark.parametrize("form", CLASSIFY)
def test_classification(form, tmp_path):
    truth, found, options = CLASSIFY[form](tmp_path)
    result = cb.evaluate(truth, found, task="classify", **options)
    expected = [0.5, 1, (1 + 1 / 3 + 0) / 3, (0.5 + 1 + 0) / 3, (2 / 3 + 0.5 + 0) / 3]
    assert (list(result.metrics.values()), codes(result)) == (pytest.approx(expected), [])
    assert list(result.per_image["rank"]) == [1, 2, 1, 2]


def test_accents_match_however_they_are_stored(tmp_path):
    truth = photos(tmp_path, ["cre\u0300me/1", "the\u0301/1"])
    found = {"cr\u00e8me/1": "cr\u00e8me", "th\u00e9/1": "th\u00e9"}
    assert cb.evaluate(truth, found, task="classify").metrics["accuracy_top1"] == 1


def test_classes_alone_leave_top_5_undefined():
    metrics = cb.evaluate(list(range(6)), [0, 1, 2, 3, 4, 4], task="classify").metrics
    assert (metrics["accuracy_top1"], metrics["accuracy_top5"]) == (pytest.approx(5 / 6), None)


def test_folders_with_digits_for_names_are_in_the_order_of_their_text(tmp_path):
    truth = photos(tmp_path, ["1/a", "10/a", "2/a"])
    assert cb.evaluate(truth, np.eye(3), task="classify").metrics["accuracy_top1"] == 1


@pytest.mark.parametrize("form", ["csv", "json", "arrays", "table of truth"])
def test_points(form, tmp_path):
    """The best point is a pixel off, the next is false, and the last is within 0.05 of a box that the edge cuts."""
    photos(tmp_path / "images/val", ["a", "empty"])
    write(tmp_path / "labels/val/a.txt", "0 0.5 0.5 0.1 0.1\n0 0.0 0.2 0.4 0.1\n")
    truth, options = write(tmp_path / "data.yaml", "val: images/val\nnames: [bee]\n"), {}
    points, scores = [(101, 50), (180, 90), (20, 23)], [0.9, 0.8, 0.7]
    rows = "".join(f"a.jpg,{x},{y},bee,{score}\n" for (x, y), score in zip(points, scores, strict=True))
    found = write(tmp_path / "p.csv", "image,x,y,class,score\n" + rows)
    if form == "json":
        listed = [{"class_id": 0, "confidence": s, "point_xy": xy} for xy, s in zip(points, scores, strict=True)]
        results = [{"path": "val/a.jpg", "detections": listed}, {"path": "val/empty.jpg", "detections": []}]
        found = write(tmp_path / "p.json", {"results": results})
    elif form == "arrays":
        found = [{"points": points, "scores": scores}, {"points": []}]
    elif form == "table of truth":
        truth = write(tmp_path / "t.csv", "image,x,y,class\na.jpg,100,50,bee\na.jpg,20,20,bee\n")
        options = {"image_dir": tmp_path / "images/val"}
    result = cb.evaluate(truth, found, task="points", distances="0.01,0.05", **options)
    images, first = (1 if form == "table of truth" else 2), 51 / 101
    expected = [1 / 3, 1 / 2, 2 / 5, 0.005, 1 / images, images**-0.5, (first + (51 + 50 * 2 / 3) / 101) / 2, first]
    assert (list(result.metrics.values()), codes(result)) == (pytest.approx(expected), [])


def test_the_assignment_finds_two_hits_where_taking_the_nearest_finds_one():
    found = [{"points": [(0.507, 0.5), (0.492, 0.5)], "scores": [0.9, 0.1]}]
    assert cb.evaluate([[(0.5, 0.5), (0.516, 0.5)]], found, task="points").metrics["recall"] == 1
