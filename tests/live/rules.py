"""Score `tests/probes.py` with the real frameworks, for `fixtures/rules`."""

import importlib
import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.live.frameworks import common
from tests.probes import PROBES

ROOT = Path(__file__).resolve().parents[2]
IOU_TYPES = {
    "coco": ("bbox", "segm", "keypoints"),
    "detectron2": ("bbox", "segm", "keypoints"),
    "libreyolo": ("bbox", "segm", "keypoints"),
    "mmdet": ("bbox", "segm"),
    "torchmetrics": ("bbox", "segm"),
    "supervision": ("bbox", "segm"),
    "sahi": ("bbox",),
    "ultralytics": ("bbox", "keypoints"),
    "voc07": ("bbox",),
    "voc12": ("bbox",),
}
"""SAHI and Ultralytics redraw masks, so they would not score the ones given."""
DRIVERS = {
    "ultralytics": ("ultralytics", {"rect": False}),  # Without padding, exact overlaps stay exact.
    "voc07": ("voc", {"eval_mode": "11points"}),
    "voc12": ("voc", {"eval_mode": "area"}),
}
OLDER_ULTRALYTICS = ("8.3.253", "8.4.36", "8.4.37", "8.4.174", "8.4.175", "8.4.176")
"""The releases on either side of each change of its rules."""


def score(rules, kinds=None):
    """The installed framework's figures, by IoU type."""
    figures = {kind: _score(rules, kind, *PROBES[kind]()) for kind in kinds or IOU_TYPES[rules]}
    return json.loads(json.dumps(figures), parse_constant=lambda _: None)


def _score(rules, kind, gt, detections):
    if rules == "coco":
        evaluation = common.reference(gt, detections, kind, keep_boxes=True)
        unrounded = common.cocoeval_figures(evaluation, gt)
        return {"versions": common.versions("pycocotools"), "unrounded": unrounded, "stats": evaluation.stats.tolist()}
    name, options = DRIVERS.get(rules, (rules, {}))
    result = importlib.import_module(f"tests.live.frameworks.{name}").evaluate(gt, detections, **options)
    by_kind = {key: value.get(kind, value) for key, value in result.items() if key in ("metrics", "unrounded")}
    stats = {"stats": result["unrounded_stats"][kind]} if "unrounded_stats" in result else {}
    peak = {key: result[key] for key in ("pr_confidence", "per_class") if key in result and kind == "bbox"}
    return {"versions": result["versions"], **by_kind, **stats, **peak}


def score_older_ultralytics(version):
    """Install that release aside, and run this module with it first on the path."""
    with tempfile.TemporaryDirectory() as folder:
        pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--no-compile", "--target", folder]
        subprocess.run([*pip, f"ultralytics=={version}"], check=True)
        shutil.rmtree(Path(folder, "tests"), ignore_errors=True)  # Some wheels ship theirs, which would hide ours.
        out = Path(folder, "figures.json")
        environment = os.environ | {"PYTHONPATH": folder}
        subprocess.run([sys.executable, "-m", "tests.live.rules", out], check=True, cwd=ROOT, env=environment)
        return json.loads(out.read_text())


def write_rules(root):
    for rules in IOU_TYPES:
        common.write_json(root / f"{rules}.json", score(rules), indent=1)
    for version in OLDER_ULTRALYTICS:
        common.write_json(root / f"ultralytics@{version}.json", score_older_ultralytics(version), indent=1)


if __name__ == "__main__":
    common.write_json(sys.argv[1], score("ultralytics"))
