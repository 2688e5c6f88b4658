"""Rotated boxes against the real evaluators, on seeded data. `-s` prints the largest gaps."""

import logging
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch

import cocobridge as cb
from cocobridge._core.options import InputOptions
from cocobridge._tasks.detection.evaluation import Scoring
from cocobridge._tasks.detection.loading import load
from tests.formats.text_samples import words, write, write_images
from tests.live.frameworks import common
from tests.rotated.scenes import NAMES, SIZE, corners, radians, scene

pytestmark = pytest.mark.filterwarnings("ignore::cocobridge.InputWarning")

SETS = 12


def by_image(gt, found):
    """Yield each image, and a float32 table of its detections: Detectron2's five numbers, score and label."""
    for image in gt["images"]:
        rows = [[*r["bbox"], r["score"], r["category_id"] - 1] for r in found if r["image_id"] == image["id"]]
        yield image, torch.tensor(sorted(rows, key=lambda row: -row[5])).reshape(-1, 7)


def obb_table(table):
    return torch.tensor([[*radians(row[:5]), *row[5:]] for row in table.tolist()]).reshape(-1, 7)


def yolo_data(gt, folder, seed):
    """Write trapezia, one twice, one with a corner just outside its image and one well outside."""
    rng = np.random.default_rng(seed)
    write_images(folder / "images/val", gt)
    for image in gt["images"]:
        own = [each for each in gt["annotations"] if each["image_id"] == image["id"]]
        shapes = [corners(each["bbox"]) for each in own]
        for shape in shapes[1:]:
            shape[:2] += (shape[1] - shape[0]) * rng.uniform(0.01, 0.05, (2, 1)) * [[1], [-1]]
        if image["id"] < 3:
            shapes[0] -= [shapes[0][:, 0].min() + (3, 25)[image["id"] - 1], 0]
        lines = [words(r["category_id"] - 1, *(s / SIZE).ravel()) for r, s in zip(own, shapes, strict=True)]
        write(folder / f"labels/val/img{image['id']}.txt", *lines, *lines[-1:] * (image["id"] == 3))
    return write(
        folder / "data.yaml", f"path: {folder}", "train: images/val", "val: images/val", f"names: {list(NAMES)}"
    )


def at_the_edge(gt, found):
    """Add detections where `yolo_data` moves objects to, a degree off: OpenCV can misjudge sides that coincide."""
    for image, outside in ((1, 3), (2, 25)):
        record = next(each for each in gt["annotations"] if each["image_id"] == image)
        x, *rest, angle = record["bbox"]
        box = [x - corners(record["bbox"])[:, 0].min() - outside, *rest, angle + 1]
        found.append({"image_id": image, "category_id": record["category_id"], "bbox": box, "score": 0.9 + image / 97})
    return gt, found


def detectron2(seed, folder):
    from detectron2.evaluation import RotatedCOCOEvaluator, print_csv_format
    from detectron2.structures import Instances, RotatedBoxes

    from tests.live.frameworks.detectron2 import register

    gt, found = scene(seed, objects=150 if seed == 1 else 10, images=2 if seed == 1 else 5)
    evaluator, outputs = RotatedCOCOEvaluator(register(gt, folder / "gt.json"), output_dir=str(folder)), {}
    evaluator.reset()
    for image, table in by_image(gt, found):
        fields = {"pred_boxes": RotatedBoxes(table[:, :5]), "scores": table[:, 5], "pred_classes": table[:, 6].long()}
        outputs[image["id"]] = {"instances": Instances(SIZE[::-1], **fields)}
        evaluator.process([{"image_id": image["id"]}], [outputs[image["id"]]])
    with common.captured(logging.getLogger("detectron2")) as log:
        results = evaluator.evaluate()
        print_csv_format(results)
    theirs = {f"bbox/{key}": value / 100 for key, value in results["bbox"].items() if not np.isnan(value)}
    saved = [folder / "coco_instances_results.json", folder / "instances_predictions.pth"]
    return folder / "gt.json", [outputs, *saved], theirs, [results, write(folder / "log.txt", log.getvalue())]


def ultralytics(seed, folder):
    from ultralytics.engine.results import Results
    from ultralytics.models.yolo.obb import OBBValidator
    from ultralytics.utils import LOGGER

    from tests.live.frameworks.ultralytics import NoNetwork

    gt, found = at_the_edge(*scene(seed))
    data, names = yolo_data(gt, folder, seed), dict(enumerate(NAMES))
    tables = {image["file_name"]: obb_table(table) for image, table in by_image(gt, found)}
    settings = {"data": str(data), "imgsz": SIZE[0], "device": "cpu", "plots": False, "mode": "val", "workers": 0}
    validator = OBBValidator(save_dir=folder / "val", args=settings | {"rect": True, "save_json": True})
    score = validator.update_metrics

    def in_frame(table, pad):
        boxes = table[:, :5] + torch.tensor([*pad, 0, 0, 0])
        return {"bboxes": boxes, "conf": table[:, 5], "cls": table[:, 6]}

    def update_metrics(_, batch):
        images = zip(batch["im_file"], batch["ratio_pad"], strict=True)
        score([in_frame(tables[Path(file).name], pad) for file, (_, pad) in images], batch)

    validator.postprocess, validator.update_metrics = lambda predictions: predictions, update_metrics
    with common.captured(LOGGER) as log:
        validator(model=NoNetwork(names))
    picture = np.zeros((*SIZE[::-1], 3), np.uint8)
    live = [Results(picture, path=file, names=names, obb=table) for file, table in tables.items()]
    theirs = {key: float(value) for key, value in validator.metrics.results_dict.items()}
    return data, [live], theirs, [theirs, write(folder / "log.txt", validator.get_desc(), log.getvalue())]


def libreyolo(seed, folder):
    from libreyolo.utils.results import OBB, Results
    from libreyolo.validation import ValidationConfig
    from libreyolo.validation.obb_validator import OBBValidator

    gt, found = at_the_edge(*scene(seed))
    data = yolo_data(gt, folder, seed)
    with (folder / "labels/val/img4.txt").open("a") as file:
        file.write("0 0.5 0.5 0.75 0.5 0.75 0.5 0.5 0.5\n")
    tables = {image["file_name"]: obb_table(table) for image, table in by_image(gt, found)}
    validator = OBBValidator(SimpleNamespace(nb_classes=len(NAMES)), ValidationConfig(data=str(data), device="cpu"))
    files = sorted((folder / "images/val").iterdir()), sorted((folder / "labels/val").iterdir())
    validator._gt_by_image = validator._load_ground_truths(*files, warn_invalid=False)
    validator._init_metrics()
    batch = [{"obb": table} for table in tables.values()]
    validator._update_metrics(batch, None, None, range(len(tables)))
    theirs, names = validator._compute_metrics(), dict(enumerate(NAMES))
    live = [Results(None, SIZE[::-1], path=file, names=names, obb=OBB(table)) for file, table in tables.items()]
    return data, [live, dict(zip(tables, batch, strict=True))], theirs, [theirs]


def left_to_rounding(gt, found, rules):
    """Say whether float32 decides a match, or which of two smallest rectangles is taken."""
    run = load(gt, found, InputOptions(iou_type="obb"), Scoring("obb", rules=rules))
    iou = run.matcher.overlaps(run.rules, 0.49).iou
    on_threshold = np.abs(iou[:, None] - run.rules.iou_thresholds).min() < 5e-6
    return on_threshold or "two-rectangles" in [each.code for each in run.result.warnings]


@pytest.mark.parametrize("framework", [detectron2, ultralytics, libreyolo])
def test_random_sets(framework, tmp_path):
    gaps, scale = {}, 100 if framework is detectron2 else 1
    for seed in range(SETS):
        (tmp_path / str(seed)).mkdir()
        gt, outputs, theirs, reports = framework(seed, tmp_path / str(seed))
        if left_to_rounding(gt, outputs[0], framework.__name__):
            continue
        for output in outputs:
            ours = cb.evaluate(gt, output, iou_type="obb", rules=framework.__name__).framework_metrics
            gaps[seed] = max(gaps.get(seed, 0), *(abs(ours[key] / scale - value) for key, value in theirs.items()))
        for report in reports:
            assert cb.diff(gt, outputs[0], iou_type="obb", reported=report).passed, seed
    print(f"\n{framework.__name__}: the largest gap on {len(gaps)} data sets is {max(gaps.values()):.1e}")
    assert len(gaps) >= 0.75 * SETS
    assert {seed: gap for seed, gap in gaps.items() if not gap <= 1e-6} == {}


def test_what_ultralytics_saves_and_supervision_makes_of_it(tmp_path):
    import supervision as sv

    data, [live], _, _ = ultralytics(0, tmp_path)
    for results in live:
        results.save_txt(tmp_path / "saved/labels" / Path(results.path).with_suffix(".txt"), save_conf=True)
    outputs = [
        tmp_path / "val/predictions.json",
        tmp_path / "saved",
        {results.path: results.summary(decimals=5) for results in live},
        {results.path: sv.Detections.from_ultralytics(results) for results in live},
    ]
    expected = cb.evaluate(data, live, iou_type="obb").metrics
    assert expected["AP"] > 0.2
    for output in outputs:
        assert cb.evaluate(data, output, iou_type="obb").metrics == pytest.approx(expected, abs=1e-6)


def test_supervision_loads_what_convert_writes(tmp_path):
    import supervision as sv

    gt, found = scene()
    cb.convert(gt, output=tmp_path / "out", to="yolo", iou_type="obb", image_dir=write_images(tmp_path / "in", gt))
    paths = (str(tmp_path / "out" / each) for each in ("images/val", "labels/val", "data.yaml"))
    loaded = sv.DetectionDataset.from_yolo(*paths, is_obb=True)
    assert sum(len(objects) for _, _, objects in loaded) == len(gt["annotations"])
    # supervision rounds corners to whole pixels.
    assert cb.evaluate(loaded, found, iou_type="obb", labels="index+1").metrics["AP50"] == pytest.approx(
        cb.evaluate(gt, found, iou_type="obb").metrics["AP50"], abs=0.02
    )
