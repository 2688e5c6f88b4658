"""The notes and warnings of `COCOeval`, both where it corrects pycocotools and where it follows pycocotools."""

import io
from collections.abc import Collection, Iterator
from contextlib import contextmanager, redirect_stdout
from typing import Any

from cocobridge._core.findings import Finding
from cocobridge._tasks.detection.compat.arrays import headline_cap, shape_of
from cocobridge._tasks.detection.compat.coco import annotations_on, stored_in
from cocobridge._tasks.detection.compat.ids import ID_ZERO, IDS_REPEAT, id_faults
from cocobridge._tasks.detection.compat.stored import StoredTruth

CAP_MISSING = "headline-cap-missing"
FAULTS = (ID_ZERO, IDS_REPEAT, CAP_MISSING)
"""The bugs in pycocotools that `COCOeval` corrects and `patch` keeps."""

_FOUND = {ID_ZERO: "An annotation of the {} has the id 0.", IDS_REPEAT: "Annotation ids repeat in the {}."}
_CORRECTED = {
    ID_ZERO: (
        "It is matched like any other, so the metrics can differ from those of pycocotools, which treats the id 0 as "
        "no match."
    ),
    IDS_REPEAT: (
        "Every annotation is scored, so the metrics can differ from those of pycocotools, which replaces annotations "
        "that share an id with the last of them."
    ),
}
_KEPT = {
    ID_ZERO: "pycocotools and its ports treat the id 0 as no match.",
    IDS_REPEAT: "pycocotools replaces annotations that share an id with the last of them.",
}
_FLAGS = {
    "ignore-flag": "Objects are marked 'ignore'",
    "difficult-flag": "Objects are marked 'difficult'",
}


def before_evaluating(coco_gt: Any, params: Any) -> list[Finding]:
    """Check the ground truth. All findings are warnings, because `COCOeval` neither repairs its input nor stops."""
    if isinstance(stored := stored_in(coco_gt), StoredTruth):
        found = [each for each in stored.gt.findings if each.code not in (*FAULTS, *_FLAGS)]
        marked = stored.marks_ignore, bool((stored.gt.difficult & ~stored.gt.crowd).any())
    else:
        # Under `patch`, `_prepare` overwrites `ignore`, and so sets it itself on an object without keypoints.
        objects = [each for each in annotations_on(coco_gt, params.imgIds) if not each.get("iscrowd")]
        ignored = any(each.get("ignore") and each.get("num_keypoints") != 0 for each in objects)
        found, marked = [], (ignored, any(each.get("difficult") for each in objects))
    advice = (
        "but pycocotools and COCOeval count them as ordinary objects. To have them ignored, use `evaluate` or set "
        "'iscrowd' on them."
    )
    found += [Finding(code, f"{_FLAGS[code]}, {advice}") for code, is_set in zip(_FLAGS, marked, strict=True) if is_set]
    if not params.useCats and list(params.catIds) == [-1]:
        message = "With useCats=0, accumulate() replaced params.catIds by [-1], which selects nothing. Set it again."
        found.append(Finding("categories-lost", message))
    return [each.as_warning() for each in found]


def on_ids(coco_gt: Any, coco_dt: Any, kept: Collection[str], in_counts: Collection[str] = ()) -> list[Finding]:
    """Return a note for each fault that was corrected, and a warning for each that was `kept`."""
    sides = {"ground truth": _id_faults(coco_gt), "results": _id_faults(coco_dt)}
    found = []
    for code in (ID_ZERO, IDS_REPEAT):
        if not (where := " and the ".join(side for side, codes in sides.items() if code in codes)):
            continue
        evidence = _FOUND[code].format(where)
        if code not in kept:
            found.append(Finding(code, f"{evidence} {_CORRECTED[code]}"))
            continue
        counts = ", and so do the precision, recall and F1 from its joined batches" if code in in_counts else ""
        message = (
            f"{evidence} {_KEPT[code]} `patch` gives the framework's own AP and AR, which include that bug{counts}. "
            "For correct metrics, number the annotations from 1, or use cocobridge.COCOeval."
        )
        found.append(Finding(code, message).as_warning())
    return found


def on_caps(params: Any, kept: Collection[str]) -> list[Finding]:
    if (cap := substitute_cap(params)) is None:
        return []
    what = "every value of stats" if params.iouType == "keypoints" else "stats[0]"
    evidence = f"params.maxDets lacks {headline_cap(params)}, so pycocotools gives -1 for {what}."
    if CAP_MISSING not in kept:
        return [Finding(CAP_MISSING, f"{evidence} Here it is computed with maxDets={cap}.")]
    message = (
        f"{evidence} `patch` gives the framework's own number, which includes that bug. The correct AP is in the "
        "patch's `results`."
    )
    return [Finding(CAP_MISSING, message).as_warning()]


def _id_faults(coco: Any) -> list[str]:
    if (stored := stored_in(coco)) is None:
        return id_faults(coco)
    return stored.id_faults if isinstance(stored, StoredTruth) else []


def substitute_cap(params: Any) -> int | None:
    """Return the cap to use if the usual one is missing: that of the other APs, or for keypoints the largest."""
    caps = list(params.maxDets)
    if not caps or shape_of(params) is None or headline_cap(params) in caps:
        return None
    return int(max(caps) if shape_of(params) == "keypoints" else caps[:3][-1])


@contextmanager
def usual_cap_substituted(params: Any) -> Iterator[None]:
    """Temporarily rename the substitute cap to the one that pycocotools looks up, but print its real value."""
    caps, cap = params.maxDets, substitute_cap(params)
    if cap is None:
        yield
        return
    usual, printed = headline_cap(params), io.StringIO()
    params.maxDets = [usual if each == cap else each for each in caps]
    try:
        with redirect_stdout(printed):
            yield
    finally:
        params.maxDets = caps
        print(printed.getvalue().replace(f"maxDets={usual:>3d} ", f"maxDets={cap:>3d} "), end="")
