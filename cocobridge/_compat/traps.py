"""Say when one of pycocotools' traps, which `COCOeval` reproduces, changes the numbers."""

from typing import Any

from cocobridge._compat.arrays import headline_cap
from cocobridge._compat.coco import annotations_on, stored_in
from cocobridge._formats.annotations.coco import id_findings
from cocobridge._model.findings import Finding


def before_evaluating(coco_gt: Any, params: Any) -> list[Finding]:
    found = []
    if stored := stored_in(coco_gt):
        found += [each for each in stored.gt.findings if each.code != "ignore-flag"]
        ignored = len(found) < len(stored.gt.findings)
    else:
        annotations = getattr(coco_gt, "dataset", {}).get("annotations", [])
        by_id = getattr(coco_gt, "anns", {})
        if 0 in by_id or len(by_id) != len(annotations):
            found += id_findings([annotation.get("id") for annotation in annotations], "the ground truth")
        annotations = annotations_on(coco_gt, params.imgIds)
        # `_prepare` overwrites the flag, and so sets it itself on an object without keypoints.
        ignored = any(
            each.get("ignore") and not each.get("iscrowd") and each.get("num_keypoints") != 0 for each in annotations
        )
    if ignored:
        message = "Objects are marked 'ignore', which pycocotools and COCOeval overlook. Set 'iscrowd' to ignore them."
        found.append(Finding("ignore-flag", message))
    if not params.useCats and list(params.catIds) == [-1]:
        message = "With useCats=0, accumulate() replaced params.catIds by [-1], which selects nothing. Set it again."
        found.append(Finding("categories-lost", message))
    return found


def before_summarising(params: Any) -> list[Finding]:
    cap = headline_cap(params)
    if cap in params.maxDets:
        return []
    message = (
        f"stats[0] is -1: pycocotools looks up the cap {cap}, which params.maxDets lacks. result.metrics has the AP."
    )
    return [Finding("headline-cap-missing", message)]
