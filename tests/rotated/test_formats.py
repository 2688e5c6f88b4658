"""Every spelling of one scene gives the figures of pycocotools with shapely, and so does what `convert` writes."""

import math
import pickle
from types import SimpleNamespace

import numpy as np
import pytest

import cocobridge as cb
from tests.formats.text_samples import words, write, write_images
from tests.rotated.scenes import NAMES, SIZE, corners, radians, reference, scene
from tests.support import dataset, det, obj, write_json

GT, FOUND = scene()
EXPECTED = reference(GT, FOUND)


def flat(record, scale=1):
    return (corners(record["bbox"]) / scale).ravel().tolist()


def per_image(records):
    return [(image, [each for each in records if each["image_id"] == image["id"]]) for image in GT["images"]]


def text_files(folder, records, line):
    for image, own in per_image(records):
        write(folder / f"img{image['id']}.txt", *map(line, own))
    return folder


def name(record):
    return NAMES[record["category_id"] - 1]


def outputs(make):
    """Call `make` with each image's name, Detectron2's boxes, scores and labels."""
    return [
        make(image["file_name"], *(np.array([each[key] for each in own]) for key in ("bbox", "score", "category_id")))
        for image, own in per_image(FOUND)
    ]


def in_radians(boxes):
    return np.array([radians(box) for box in boxes]).reshape(-1, 5)


def without_box(record, **shape):
    return {key: value for key, value in record.items() if key != "bbox"} | shape


def upright(record):
    x, y, width, height, _ = record["bbox"]
    return x - width / 2, y - height / 2, width, height


def yolo_truth(folder):
    write_images(folder / "images", GT)
    text_files(folder / "labels", GT["annotations"], lambda r: words(r["category_id"] - 1, *flat(r, SIZE)))
    return write(folder / "data.yaml", "val: images", f"names: [{', '.join(NAMES)}]")


def cvat(folder):
    lines = []
    for image, own in per_image(GT["annotations"]):
        lines.append(f'<image name="{image["file_name"]}" width="{SIZE[0]}" height="{SIZE[1]}">')
        for record in own:
            x, y, width, height = upright(record)
            box = f'xtl="{x}" ytl="{y}" xbr="{x + width}" ybr="{y + height}" rotation="{-record["bbox"][4] % 360}"'
            lines.append(f'<box label="{name(record)}" {box}/>')
        lines.append("</image>")
    return write(folder / "annotations.xml", "<annotations>", *lines, "</annotations>")


def labelme(folder):
    for image, own in per_image(GT["annotations"]):
        shapes = [{"label": name(r), "shape_type": "rotation", "points": corners(r["bbox"]).tolist()} for r in own]
        write_json(folder / f"img{image['id']}.json", {"shapes": shapes, "imagePath": image["file_name"]})
    return folder


def label_studio(folder):
    """It turns a box about its top left corner, and gives that and the sides in percent of the image."""

    def result(record):
        (x, y, width, height, degrees), turn = record["bbox"], -math.radians(record["bbox"][4])
        x -= (width * math.cos(turn) - height * math.sin(turn)) / 2
        y -= (width * math.sin(turn) + height * math.cos(turn)) / 2
        box = dict(zip(("x", "y", "width", "height"), np.divide([x, y, width, height], SIZE * 2) * 100, strict=True))
        value = box | {"rotation": -degrees % 360, "rectanglelabels": [name(record)]}
        size = {"original_width": SIZE[0], "original_height": SIZE[1]}
        return {"id": str(record["id"]), "from_name": "label", "type": "rectanglelabels", "value": value, **size}

    tasks = [
        {"data": {"image": image["file_name"]}, "annotations": [{"result": list(map(result, own))}]}
        for image, own in per_image(GT["annotations"])
    ]
    return write_json(folder / "export.json", tasks)


def coco_with(change):
    return lambda folder: write_json(folder / "gt.json", GT | {"annotations": list(map(change, GT["annotations"]))})


TRUTHS = {
    "detectron2": coco_with(dict),
    "polygons": coco_with(lambda r: without_box(r, segmentation=[flat(r)])),
    "hotcoco": coco_with(lambda r: without_box(r, obb=radians(r["bbox"]))),
    "cvat-coco": coco_with(lambda r: r | {"bbox": upright(r), "attributes": {"rotation": -r["bbox"][4] % 360}}),
    "dota": lambda folder: text_files(folder, GT["annotations"], lambda r: words(*flat(r), name(r), 0)),
    "yolo": yolo_truth,
    "cvat": cvat,
    "labelme": labelme,
    "label-studio": label_studio,
}


def task1(folder):
    for each in NAMES:
        lines = (words(f"img{r['image_id']}", r["score"], *flat(r)) for r in FOUND if name(r) == each)
        write(folder / f"Task1_{each}.txt", *lines)
    return folder


def ultralytics_json(**shapes):
    records = [
        without_box(r, image_id=f"img{r['image_id']}", file_name=f"img{r['image_id']}.jpg")
        | {key: shape(r) for key, shape in shapes.items()}
        for r in FOUND
    ]
    return lambda folder: write_json(folder / "predictions.json", records)


def ultralytics_results(file, boxes, scores, labels):
    obb = SimpleNamespace(xywhr=in_radians(boxes), conf=scores, cls=labels - 1.0)
    return SimpleNamespace(path=file, boxes=None, obb=obb, names=dict(enumerate(NAMES)), orig_shape=SIZE[::-1])


def ultralytics_summary(_):
    keys = [f"{axis}{corner}" for corner in "1234" for axis in "xy"]
    return {
        image["file_name"]: [
            {"name": name(r), "class": r["category_id"] - 1, "confidence": r["score"]}
            | {"box": dict(zip(keys, flat(r), strict=True))}
            for r in own
        ]
        for image, own in per_image(FOUND)
    }


def detectron2_instances(file, boxes, scores, labels):
    instances = SimpleNamespace(pred_boxes=boxes, scores=scores, pred_classes=labels - 1)
    return {"image_id": int(file[3]), "instances": instances}


def mmrotate_sample(file, boxes, scores, labels):
    return {"img_path": file, "pred_instances": {"bboxes": in_radians(boxes), "scores": scores, "labels": labels - 1}}


def mmrotate_arrays(folder):
    def per_class(_, boxes, scores, labels):
        return [np.c_[in_radians(boxes), scores][labels == label] for label in (1, 2, 3)]

    (folder / "results.pkl").write_bytes(pickle.dumps(dict(enumerate(outputs(per_class), 1))))
    return folder / "results.pkl"


def supervision(file, boxes, scores, labels):
    points = np.array([corners(box) for box in boxes])
    xyxy = np.hstack([points.min(axis=1), points.max(axis=1)])
    return file, SimpleNamespace(
        xyxy=xyxy, confidence=scores, class_id=labels - 1, mask=None, data={"xyxyxyxy": points}
    )


PREDICTIONS = {
    "detectron2": lambda folder: write_json(folder / "results.json", FOUND),
    "detectron2-live": lambda _: outputs(detectron2_instances),
    "hotcoco": lambda _: [without_box(r, obb=radians(r["bbox"])) for r in FOUND],
    "dota": task1,
    "save_txt": lambda f: text_files(f, FOUND, lambda r: words(r["category_id"] - 1, *flat(r, SIZE), r["score"])),
    "ultralytics-json": ultralytics_json(rbox=lambda r: radians(r["bbox"]), poly=flat),
    "ultralytics-rbox": ultralytics_json(rbox=lambda r: radians(r["bbox"])),
    "ultralytics-live": lambda _: outputs(ultralytics_results),
    "ultralytics-summary": ultralytics_summary,
    "mmrotate": lambda _: outputs(mmrotate_sample),
    "mmrotate-arrays": mmrotate_arrays,
    "supervision": lambda _: dict(outputs(supervision)),
}


def figures(gt, found, **options):
    result = cb.evaluate(gt, found, iou_type="obb", **options)
    assert not result.warnings
    return pytest.approx(list(result.metrics.values()))


@pytest.mark.parametrize("kind", TRUTHS)
def test_ground_truth(kind, tmp_path):
    assert figures(TRUTHS[kind](tmp_path), outputs(ultralytics_results)) == EXPECTED


@pytest.mark.parametrize("kind", PREDICTIONS)
def test_predictions_and_what_convert_makes_of_them(kind, tmp_path):
    (tmp_path / "given").mkdir()
    found, gt = PREDICTIONS[kind](tmp_path / "given"), write_json(tmp_path / "gt.json", GT)
    assert figures(gt, found) == EXPECTED
    assert not cb.convert(gt, found, output=tmp_path / "run.json").warnings
    assert figures(gt, tmp_path / "run.json") == EXPECTED


@pytest.mark.filterwarnings("ignore::cocobridge.InputWarning")
@pytest.mark.parametrize("kind", PREDICTIONS)
def test_rotated_predictions_are_not_scored_upright_in_silence(kind, tmp_path):
    gt = GT | {"annotations": [each | {"bbox": upright(each)} for each in GT["annotations"]]}
    found = PREDICTIONS[kind](tmp_path)
    cb.convert(gt, found, output=tmp_path / "saved/run.json")
    for each in (tmp_path / "saved/run.json", found):
        assert "one-side-rotated" in [note.code for note in cb.evaluate(gt, each).notes]
        asked = cb.evaluate(gt, each, iou_type="bbox")
        fixes = [warning.fix for warning in asked.warnings if warning.code == "rotated-boxes"]
        assert fixes == [{"iou_type": "obb"}]


@pytest.mark.parametrize("kind", ["detectron2", "dota", "yolo", "cvat", "label-studio"])
def test_rotated_boxes_on_both_sides_are_scored_as_such(kind, tmp_path):
    gt, found = TRUTHS[kind](tmp_path), outputs(ultralytics_results)
    result = cb.evaluate(gt, found)
    assert (result.iou_type, result.metrics) == ("obb", cb.evaluate(gt, found, iou_type="obb").metrics)
    assert [note.code for note in result.notes].count("rotated-boxes") == 1
    with pytest.warns(cb.InputWarning) as caught:
        assert cb.evaluate(gt, found, iou_type="bbox").iou_type == "bbox"
    assert [each.message.code for each in caught].count("rotated-boxes") == 1


@pytest.mark.filterwarnings("ignore:.angles")
def test_boxes_that_cross_match_only_as_upright_ones():
    gt, found = dataset([obj([200, 200, 160, 20, 30])]), [det([200, 200, 160, 20, -30], 0.9)]
    assert cb.evaluate(gt, found).metrics["AP"] == 0
    with pytest.warns(cb.InputWarning, match="iou_type='obb'"):
        assert cb.evaluate(gt, found, iou_type="bbox").metrics["AP"] == pytest.approx(1)


@pytest.mark.filterwarnings("ignore::cocobridge.InputWarning")
@pytest.mark.parametrize(("to", "output"), [("coco", "out.json"), ("yolo", "out"), ("dota", "out")])
@pytest.mark.parametrize("kind", ["detectron2", "yolo", "cvat"])
def test_convert_reads_back_the_ground_truth_that_it_wrote(kind, to, output, tmp_path):
    (tmp_path / "given").mkdir()
    gt, pictures = TRUTHS[kind](tmp_path / "given"), write_images(tmp_path / "pictures", GT)
    cb.convert(gt, output=tmp_path / output, to=to, iou_type="obb", image_dir=pictures)
    assert figures(tmp_path / output, outputs(ultralytics_results)) == EXPECTED


@pytest.mark.parametrize("to", ["yolo", "voc"])
def test_convert_says_when_it_loses_the_rotation(to, tmp_path):
    with pytest.warns(cb.InputWarning) as caught:
        cb.convert(GT, output=tmp_path / "out", to=to)
    assert "rotation-lost" in [each.message.code for each in caught]


def test_convert_writes_a_dota_submission(tmp_path):
    cb.convert(GT, FOUND, output=tmp_path / "Task1", to="dota")
    assert sorted(path.name for path in (tmp_path / "Task1").iterdir()) == [f"Task1_{each}.txt" for each in NAMES]
    assert figures(GT, tmp_path / "Task1") == EXPECTED


def test_a_shape_that_crosses_itself_is_refused(tmp_path):
    write(tmp_path / "img1.txt", "gsd:0.2", "10 10 50 10 50 30 10 30 ship 0", "10 10 50 10 10 30 50 30 ship 0")
    with pytest.raises(cb.InputError, match=r"img1\.txt line 3: the outline .* crosses itself \(1 of 2 do\)"):
        cb.evaluate(tmp_path, [], iou_type="obb")


@pytest.mark.parametrize("points", [[10, 10, 50, 30, 50, 30, 10, 10], [10, 10, 50, 10, 10, 10.1, 55, 10.1]])
def test_an_empty_shape_matches_nothing_and_is_named(points):
    gt = dataset([obj([10, 10, 40, 20], segmentation=[points])])
    with pytest.warns(cb.InputWarning) as caught:
        result = cb.evaluate(gt, [{"image_id": 1, "category_id": 1, "score": 0.9, "poly": points}], iou_type="obb")
    assert result.metrics["AP"] == 0
    assert sum("1: the shape has no area" in str(each.message) for each in caught) == 2


def test_what_is_no_rotated_box():
    gt = dataset([obj([10, 10, 40, 20], segmentation=[[10, 10, 50, 10, 50, 30]])])
    with pytest.raises(cb.InputError, match="annotation 1 is a mask or a polygon that does not have four corners"):
        cb.evaluate(gt, [], iou_type="obb")
    with pytest.raises(cb.InputError, match="record 2: the bbox has 4 numbers, but the first record's has 5"):
        cb.evaluate(GT, [FOUND[0], det([1, 1, 5, 5], 0.5)], iou_type="obb")
    with pytest.raises(cb.InputError, match="has 5 numbers"):
        cb.evaluate(GT, [det([1, 1, 5, 5, 0.5], 0.5)])
    (note,) = cb.evaluate(dataset([obj([1, 1, 5, 5])]), [det([3.5, 3.5, 5, 5, 0.01], 0.5)]).notes
    assert "holds rotated boxes" in note.message  # Whatever the fifth number, the first two move.
    with pytest.warns(cb.InputWarning, match="only upright boxes"):
        cb.evaluate(GT, [det(upright(FOUND[0]), 0.5)], iou_type="obb")


def arrays(records, spell):
    for image, own in per_image(records):
        scores = {"scores": [each["score"] for each in own]} if records is FOUND else {}
        labels = [each["category_id"] for each in own]
        yield {"image_id": image["id"], "boxes": [spell(each) for each in own], "labels": labels, **scores}


@pytest.mark.parametrize(
    ("spell", "angles"),
    [
        (lambda record: record["bbox"], None),
        (lambda record: [*record["bbox"][:4], -math.radians(record["bbox"][4])], "radians-clockwise"),
        (flat, None),
        (lambda record: corners(record["bbox"]), None),
    ],
)
def test_plain_arrays_hold_rotated_boxes_on_both_sides(spell, angles):
    gt = GT | {"annotations": [each for each in GT["annotations"] if not each.get("iscrowd")]}
    found, truth = list(arrays(FOUND, spell)), list(arrays(gt["annotations"], spell))
    options = {"iou_type": "obb", "angles": angles}
    with_targets, with_file = cb.Evaluator(gt_angles=angles, **options), cb.Evaluator(gt, **options)
    for output, target in zip(found, truth, strict=True):
        with_targets.update([output], [target])
        with_file.update([output])
    expected = reference(gt, FOUND)[0]
    for result in (with_targets.compute(), with_file.compute(), cb.evaluate(truth, found, gt_angles=angles, **options)):
        assert result.metrics["AP"] == pytest.approx(expected, abs=1e-9)
    with pytest.raises(cb.InputError, match="iou_type='obb'"):
        cb.evaluate(GT, found)


def test_dota_results_may_have_a_class_without_objects(tmp_path):
    gt = GT | {"categories": [*GT["categories"], {"id": 99, "name": "court"}]}
    found = [*FOUND, FOUND[0] | {"category_id": 99, "score": 0.99}]
    labels, results = tmp_path / "labels", tmp_path / "results"
    with pytest.warns(cb.InputWarning, match="images-not-copied"):
        cb.convert(gt, output=labels, to="dota")
    cb.convert(gt, found, output=results, to="dota")
    assert (
        cb.evaluate(labels, results, iou_type="obb").fixed.micro.fp
        == cb.evaluate(gt, found, iou_type="obb").fixed.micro.fp
    )
    (labels / "classes.txt").unlink()
    with pytest.warns(cb.InputWarning, match="'court'.*To count them as false"):
        assert cb.evaluate(labels, results, iou_type="obb").metrics["AP"] == pytest.approx(EXPECTED[0])
    (results / f"Task1_{NAMES[0]}.txt").rename(results / f"Task1_{NAMES[0]}s.txt")
    with pytest.raises(cb.InputError, match="that the ground truth does not have"):
        figures(labels, results)
