"""A PASCAL VOC folder: `Annotations/`, `JPEGImages/`, `ImageSets/Main/<split>.txt` and `classes.txt`.

Corners are x and x + width, with no pixel added. They are rounded, since VOC's evaluators read whole numbers alone.
"""

import re
from collections import Counter
from pathlib import Path
from xml.etree.ElementTree import Element, ElementTree, SubElement, indent

import numpy as np

from cocobridge._core.advice import flag
from cocobridge._core.columns import GroundTruth
from cocobridge._core.errors import InputError
from cocobridge._core.findings import Finding
from cocobridge._core.shapes.boxes import from_xywh
from cocobridge._io.writers import common

_NOT_XML = re.compile(r"[\x00-\x1f\ud800-\udfff\ufffe\uffff]")


def write(export: common.Export, folder: Path) -> list[Finding]:
    gt = export.gt
    common.check_sizes(gt, "VOC")
    _check_class_names(gt)
    names, renamed = common.file_names(export, spaces=False)
    exact = from_xywh(gt.boxes_xywh, "xyxy")
    corners = np.floor(exact + 0.5)
    corners[:, 2:] = np.maximum(corners[:, 2:], corners[:, :2] + (gt.boxes_xywh[:, 2:] > 0))
    rounded = common.lost(
        np.abs(corners - exact).max(axis=1) > 0.01,
        "boxes-rounded",
        "VOC's corners are whole pixels, so the corners of {} objects were rounded. That can change the IoU of small "
        "objects.",
    )
    for path in ("Annotations", "ImageSets/Main"):
        (folder / path).mkdir(parents=True)
    for image, rows in common.rows_by_image(gt):
        root = _filled(Element("annotation"), filename=names[image].name)
        width, height = gt.images.sizes_wh[image].round().tolist()
        _filled(SubElement(root, "size"), width=width, height=height, depth=3)
        for row in rows:
            name, difficult = gt.classes.names[gt.label[row]], int(gt.difficult[row] or gt.crowd[row])
            item = _filled(SubElement(root, "object"), name=name, pose="Unspecified", truncated=0, difficult=difficult)
            xmin, ymin, xmax, ymax = corners[row].tolist()
            _filled(SubElement(item, "bndbox"), xmin=xmin, ymin=ymin, xmax=xmax, ymax=ymax)
        indent(root)
        ElementTree(root).write(folder / "Annotations" / f"{names[image].stem}.xml", encoding="utf-8")
    common.write_lines(folder / "ImageSets" / "Main" / f"{export.split}.txt", (name.stem for name in names))
    common.write_lines(folder / "classes.txt", gt.classes.names)
    return [*_losses(gt), *rounded, *renamed, *common.copy_pictures(export, names, folder, "JPEGImages")]


def _filled(parent: Element, **children: str | float) -> Element:
    for tag, value in children.items():
        SubElement(parent, tag).text = value if isinstance(value, str) else common.as_words([value])
    return parent


def _check_class_names(gt: GroundTruth) -> None:
    for name, uses in Counter(name.strip() for name in gt.classes.names).items():
        if uses > 1 or not name or _NOT_XML.search(name):
            problem = f"belongs to {uses} categories" if uses > 1 else "cannot be written in XML"
            raise InputError(
                f"{gt.source}: the name {name!r} {problem}, and VOC identifies classes by name. Rename it."
            )


def _losses(gt: GroundTruth) -> list[Finding]:
    found = common.lost(
        gt.crowd,
        "crowds-lost",
        "VOC has no crowds, so {} crowds were written as difficult objects. A detection is now ignored only if it "
        "matches the whole region.",
    )
    found += common.lost(
        np.bincount(gt.label, minlength=len(gt.classes)) == 0,
        "classes-lost",
        "VOC has no list of classes, so the {} classes without objects appear only in classes.txt, which other tools "
        "may not read.",
    )
    found += common.rotation_lost(gt, f"Pass {flag(to='dota')} to keep their corners.")
    for what, rows in (("masks", common.with_masks(gt)), ("keypoints", common.with_keypoints(gt))):
        found += common.lost(
            rows, f"{what}-lost", f"VOC's XML has no {what}, so the {what} of {{}} objects were left out."
        )
    return found
