"""The presets against the real frameworks, on random, awkward data sets. `-s` prints the largest gaps."""

import numpy as np
import pytest

import cocobridge as cb
from tests import synthetic
from tests.live import regenerate

pytestmark = pytest.mark.filterwarnings("ignore::cocobridge.InputWarning")

SETS = 50


def awkward(seed, **kind):
    """Add overlapping, repeated, empty and oversized objects, and more detections in one image than any cap of 100."""
    rng = np.random.default_rng([seed, 2])
    gt = synthetic.ground_truth(seed, images=int(rng.integers(5, 14)), crowds=int(rng.integers(3)), **kind)
    objects = gt["annotations"]

    def add(source, box):
        objects.append(source | {"id": len(objects) + 1, "bbox": box, "area": box[2] * box[3]})

    for source in [] if kind else rng.choice(objects, 6):
        x, y, width, height = source["bbox"]
        add(source, [x + 1, y, width - 1 - int(rng.integers(3)), height] if rng.random() < 0.7 else source["bbox"])
    detections = synthetic.detections(gt, seed, quality=rng.uniform(0.2, 0.95))
    if not kind and seed % 5 == 0:
        add(objects[0], [5, 5, 0, 20])
        source = objects[-3]
        width = next(image["width"] for image in gt["images"] if image["id"] == source["image_id"])
        # Too wide, centred too far left, centred too far right: each just within 1% of the image, and just past it.
        over = 2 if seed % 10 else 4
        add(source, [[0, 0, width + over, 20], [-10 - over, 0, 20, 20], [width - 10 + over, 0, 20, 20]][seed % 3])
    if seed % 3 == 0:
        taken = {record["score"] for record in detections}
        scores = [score for score in (rng.permutation(2**16)[:130] / 2**16).tolist() if score not in taken]
        detections += [detections[0] | {"bbox": [1, 1, 9, 9], "score": score} for score in scores]
    return gt, sorted(detections, key=lambda record: (record["image_id"], -record["score"]))


def pairs(framework, gt, detections):
    """Yield our figure and the framework's, for everything that it gives unrounded."""
    theirs = regenerate.driver(framework).evaluate(gt, detections)
    for iou_type, figures in theirs["unrounded"].items():
        truth = gt
        if (framework, iou_type) == ("ultralytics", "bbox"):  # A pose model's boxes lack the objects without keypoints.
            truth = gt | {"annotations": [record for record in gt["annotations"] if record.get("num_keypoints", 1)]}
        ours = cb.evaluate(truth, detections, iou_type=iou_type, rules=framework)
        classes = ours.per_class.set_index("name")
        assert set(classes["AP"].dropna().index) == set(figures["per_class"])
        yield from ((ours.metrics[name], figures[name]) for name in ("AP", "AP50", "AP75"))
        yield from ((classes["AP"][name], value) for name, value in figures["per_class"].items())
        if framework == "mmdet":
            stats = [
                -1 if value is None else value for name, value in ours.metrics.items() if name not in ("AR1", "AR10")
            ]
            yield from zip(stats, theirs["unrounded_stats"][iou_type], strict=True)
        elif framework == "detectron2":
            for key, value in theirs["metrics"][iou_type].items():
                if not np.isnan(value):
                    yield ours.framework_metrics[f"{iou_type}/{key}"] / 100, value / 100
        else:
            own = {key: value for key, value in ours.framework_metrics.items() if key.startswith("metrics/")}
            yield from ((value, theirs["metrics"][key]) for key, value in own.items())
            if iou_type == "bbox":
                yield ours.framework_metrics["pr_confidence"], theirs["pr_confidence"]
        assert cb.diff(truth, detections, iou_type=iou_type, reported=theirs["metrics"]).passed


@pytest.mark.parametrize(
    ("framework", "other"), [("detectron2", "masks"), ("mmdet", "masks"), ("ultralytics", "keypoints")]
)
def test_random_sets(framework, other):
    """Boxes alone in `SETS` of them, and masks or keypoints as well in a fifth as many."""
    gaps = {}
    for seed in range(SETS + SETS // 5):
        data = awkward(seed, **{other: True} if seed >= SETS else {})
        gaps[seed] = max(abs(ours - theirs) for ours, theirs in pairs(framework, *data))
    print(f"\n{framework}: the largest gap on {len(gaps)} data sets is {max(gaps.values()):.1e}")
    assert {seed: gap for seed, gap in gaps.items() if not gap <= 1e-6} == {}
