"""Ultralytics' `Results` and validators. Labels are positions among the sorted category ids.

The whole validation loop runs, on labels from Ultralytics' own converter. Only the network and NMS are replaced.
"""

import shutil
from pathlib import Path

import numpy as np
import torch
import yaml
from ultralytics.data.converter import convert_coco
from ultralytics.engine.results import Results
from ultralytics.models import yolo
from ultralytics.utils import LOGGER
from ultralytics.utils.metrics import smooth

from tests.live.frameworks import common, stubs

stubs.quieten_ultralytics()

TASKS = {"bbox": "detect", "segm": "segment", "keypoints": "pose"}
VALIDATORS = {
    "detect": yolo.detect.DetectionValidator,
    "segment": yolo.segment.SegmentationValidator,
    "pose": yolo.pose.PoseValidator,
}
METRICS = {"bbox": "box", "segm": "seg", "keypoints": "pose"}


def names(gt):
    return dict(enumerate(common.classes(gt).values()))


def live(gt, detections):
    return [
        Results(
            np.zeros((*output.shape, 3), np.uint8),
            path=f"images/{output.image['file_name']}",
            names=names(gt),
            boxes=torch.from_numpy(np.column_stack([output.boxes, output.scores, output.labels])).float(),
            masks=torch.from_numpy(output.masks).byte() if output.masks is not None and len(output.masks) else None,
            keypoints=None if output.keypoints is None else torch.from_numpy(output.keypoints),
        )
        for output in common.outputs(gt, detections, list(common.classes(gt)))
    ]


def write_dataset(gt, folder, task="detect"):
    """`gt` as a YOLO data set with grey images, in a folder that does not exist yet. Gives its `data.yaml`."""
    numbers = {id_: number for number, id_ in enumerate(common.classes(gt), start=1)}
    annotations = [record | {"category_id": numbers[record["category_id"]]} for record in gt["annotations"]]
    folder = Path(folder).resolve()
    with common.scratch(), common.captured(LOGGER):
        common.write_json("coco/val.json", gt | {"annotations": annotations})
        convert_coco("coco", folder, use_segments=task == "segment", use_keypoints=task == "pose", cls91to80=False)
    common.write_images(gt, folder / "images/val")
    data = {"train": "images/val", "val": "images/val", "names": names(gt)}
    if task == "pose":
        data["kpt_shape"] = [len(gt["categories"][0]["keypoints"]), 3]
    (folder / "data.yaml").write_text(yaml.safe_dump(data, sort_keys=False))
    return folder / "data.yaml"


def evaluate(gt, detections, out=None, **options):
    """The task is segment if the detections have masks, pose if they have keypoints, and otherwise detect.

    Also gives `pr_confidence`, at which the printed box P and R were read, and `per_class` as in the printed table.
    """
    kinds = common.iou_types(detections)
    task = TASKS[kinds[-1]]
    size = max(max(image["width"], image["height"]) for image in gt["images"])
    settings = {"imgsz": -(-size // 32) * 32, "device": "cpu", "plots": False, "mode": "val", "rect": True}
    # Unless it saves them, the validator compares masks at a quarter of their size.
    settings |= {"save_json": bool(out) or task == "segment", "save_txt": bool(out), "save_conf": True}
    with common.scratch(out) as folder:
        settings["data"] = str(write_dataset(gt, "dataset", task))
        with common.captured(LOGGER) as console:
            validator = VALIDATORS[task](save_dir=Path("val"), args=settings | options)
            _replay(validator, common.outputs(gt, detections, list(common.classes(gt))))
            validator(model=NoNetwork(names(gt)))
        if out:
            _keep(validator, console.getvalue(), folder)
    metrics = validator.metrics
    return {
        "versions": common.versions("ultralytics", "torch"),
        "scale": 1,
        "metrics": {key: float(value) for key, value in metrics.results_dict.items()},
        "unrounded": {kind: _figures(getattr(metrics, METRICS[kind]), names(gt)) for kind in kinds},
        "pr_confidence": float(metrics.box.px[smooth(metrics.box.f1_curve.mean(axis=0), 0.1).argmax()]),
        "per_class": {
            names(gt)[label]: dict(zip(metrics.keys, map(float, metrics.class_result(row)), strict=True))
            for row, label in enumerate(metrics.ap_class_index)
        },
    }


class NoNetwork(torch.nn.Module):
    def __init__(self, names):
        super().__init__()
        self.names, self.stride, self.yaml = names, torch.tensor([32]), {}

    def fuse(self, **_):
        """Older releases call this without asking."""
        return self

    def forward(self, images, **_):
        return images


def _replay(validator, outputs):
    """Make the validator score `outputs` in place of what the network and NMS gave."""
    by_name = {Path(output.image["file_name"]).name: output for output in outputs}
    score = validator.update_metrics

    def update_metrics(_, batch):
        images = zip(batch["im_file"], batch["ratio_pad"], strict=True)
        frame = batch["img"].shape[2:]
        score([_letterboxed(by_name[Path(file).name], *fit, frame) for file, fit in images], batch)

    validator.postprocess = lambda predictions: predictions
    validator.update_metrics = update_metrics


def _letterboxed(output, gain_yx, pad_xy, frame):
    """One image's detections in the padded frame that the network sees."""
    gain, pad = np.array(gain_yx[::-1]), np.array(pad_xy)
    fields = {"bboxes": output.boxes * np.tile(gain, 2) + np.tile(pad, 2), "conf": output.scores, "cls": output.labels}
    if output.keypoints is not None:
        fields["keypoints"] = output.keypoints * [*gain, 1] + [*pad, 0]
    if output.masks is not None:
        rows, columns = (np.floor((np.arange(frame[i]) + 0.5 - pad[1 - i]) / gain[1 - i]).astype(int) for i in (0, 1))
        bordered = np.pad(output.masks, [(0, 0), (1, 1), (1, 1)])
        fields["masks"] = bordered.take(rows + 1, axis=1, mode="clip").take(columns + 1, axis=2, mode="clip")
    return {key: torch.from_numpy(values).float() for key, values in fields.items()}


def _keep(validator, log, out):
    """The printed table (whose heading is that of a progress bar), the saved predictions and the data set's labels."""
    table = [line for line in log.partition("Speed:")[0].splitlines() if line[:22].strip() and line.startswith(" ")]
    Path("val/console.txt").write_text("\n".join([validator.get_desc(), *table, ""]))
    shutil.copytree("val", out / "val", dirs_exist_ok=True)
    shutil.copytree("dataset", out / "dataset", dirs_exist_ok=True, ignore=shutil.ignore_patterns("*.cache"))


def _figures(metric, names):
    per_class = {names[label]: ap for label, ap in zip(metric.ap_class_index, metric.ap, strict=True)}
    return common.metrics(metric.map, metric.map50, metric.map75, per_class)
