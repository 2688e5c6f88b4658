"""The same three things for every task: samples one by one, as whole inputs in memory, and as files."""

from functools import cache
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pytest

import cocobridge as cb
from tests.support import det, obj, write_json
from tests.tasks.files import save, save_panoptic, write
from tests.tasks.scenes import MAKERS, NAMES, OPTIONS, THINGS, scene
from tests.tasks.tracks import as_text, sequence

TASKS = ["detect", *MAKERS, "track"]
every_task = pytest.mark.parametrize("task", TASKS)
quiet = pytest.mark.filterwarnings("ignore::cocobridge.InputWarning")

HEADLINE = {
    "detect": "AP",
    "classify": "accuracy_top1",
    "points": "f1",
    "semantic": "mIoU",
    "panoptic": "PQ",
    "depth": "abs_rel",
    "restore": "PSNR",
    "track": "HOTA",
}
OTHER_RULES = dict.fromkeys(TASKS, "libreyolo") | {"detect": "ultralytics", "track": "motmetrics"}
UNITS = dict.fromkeys(TASKS, "images") | {"track": "sequences"}


class Sample(NamedTuple):
    id: Any
    target: Any
    prediction: Any


def options(task):
    return {"task": task, **OPTIONS.get(task, {})}


@cache
def samples(task, harm=0.3, images=None):
    """The targets do not depend on the `harm` that is done to the predictions."""
    if task == "track":
        return [Sample(f"{number:03}", *sequence(number, harm)) for number in range(images or 12)]
    if task != "detect":
        truth, found = scene(task, harm, images)
        return [Sample(name, truth[name], found[name]) for name in truth]
    made = []
    for number in range(images or 12):
        random = np.random.default_rng(number)
        boxes = np.tile(random.uniform(0, 300, (3, 2)), 2) + np.array([0, 0, 80, 80])
        found = {"boxes": boxes + random.normal(0, 20 * harm, (3, 4)), "scores": random.uniform(0.5, 1, 3) * (1 - harm)}
        made.append(Sample(number, {"boxes": boxes, "labels": [0, 1, 1]}, found | {"labels": [0, 1, 1]}))
    return made


def inputs(task, chosen):
    """Return the ground truth and the predictions of these samples, as `evaluate` takes them."""
    if task != "detect":
        return {each.id: each.target for each in chosen}, {each.id: each.prediction for each in chosen}
    objects, found = [], []
    for image, target, prediction in chosen:
        for row, label in enumerate(target["labels"]):
            objects.append(obj(_xywh(target["boxes"][row]), label, image, id=len(objects) + 1, area=6400, iscrowd=0))
            found.append(
                det(_xywh(prediction["boxes"][row]), float(prediction["scores"][row]), prediction["labels"][row], image)
            )
    images = [{"id": each.id, "file_name": file_name(each), "width": 400, "height": 400} for each in chosen]
    categories = [{"id": number, "name": name} for number, name in enumerate(NAMES[:2])]
    return {"images": images, "annotations": objects, "categories": categories}, found


def file_name(sample):
    return f"{int(sample.id):03}.jpg"


def scored(task, harm=0.3, images=None, **more):
    return cb.evaluate(*inputs(task, samples(task, harm, images)), **options(task), **more)


def two_runs(task, images=20):
    """Return the ground truth, and a good and a bad run by name."""
    (truth, good), (_, bad) = (inputs(task, samples(task, harm, images)) for harm in (0.05, 0.6))
    return truth, {"good": good, "bad": bad}


def fed(task, *epochs, truth=None, ids=True, computes=False, **more):
    """Give an `Evaluator` each list of samples in batches of five."""
    evaluator = cb.Evaluator(truth, **options(task), **more)
    for number, epoch in enumerate(epochs):
        if number and computes:
            evaluator.compute()
        for start in range(0, len(epoch), 5):
            keys, targets, found = map(list, zip(*epoch[start : start + 5], strict=True))
            evaluator.update(found, None if truth else targets, image_ids=keys if ids else None)
    return evaluator


def write_truth(task, path, chosen):
    """`path` has no suffix. Returns the file or folder."""
    return _write(task, path, inputs(task, chosen)[0], is_truth=True)


def write_run(task, path, chosen, truth, **settings):
    """Save predictions with a sidecar that points to the file or folder `truth`."""
    found = inputs(task, chosen)[1]
    if task == "detect":
        return cb.convert(truth, found, output=path.with_suffix(".json"), meta=settings).output
    saved = _write(task, path, found, is_truth=False)
    sidecar = {"sidecar_version": 1, "settings": settings, "ground_truth": {"path": f"../{truth.name}"}}
    write_json(path.with_suffix(".meta.json"), sidecar | {"task": task, "task_options": OPTIONS.get(task, {})})
    return saved


def _write(task, path, side, *, is_truth):
    path.parent.mkdir(exist_ok=True)
    if task == "detect":
        return write_json(path.with_suffix(".json"), side)
    if task == "track":
        for name, rows in side.items():
            write(path / f"{name}.txt", as_text(rows))
        return path
    if task == "panoptic":
        categories = [{"id": n, "name": name, "isthing": int(n in THINGS)} for n, name in enumerate(NAMES)]
        return save_panoptic(path.with_suffix(".json"), side, categories if is_truth else ())
    if task == "classify":
        rows = [
            {"image": name} | ({"label": NAMES[each]} if is_truth else dict(zip(NAMES, each, strict=True)))
            for name, each in side.items()
        ]
    elif task == "points":
        rows = [
            {"image": name, "x": x, "y": y, "class": each["labels"][row]}
            | ({} if is_truth else {"score": each["scores"][row]})
            for name, each in side.items()
            for row, (x, y) in enumerate(each["points"])
        ]
    else:
        return save(path, side, ".npy" if task == "depth" else ".png")
    pd.DataFrame(rows).to_csv(path.with_suffix(".csv"), index=False)
    return path.with_suffix(".csv")


def _xywh(corners):
    return [*corners[:2].tolist(), *(corners[2:] - corners[:2]).tolist()]
