"""One COCO annotation file."""

import json
from pathlib import Path

from cocobridge._core.findings import Finding
from cocobridge._io.files.output import seal
from cocobridge._io.writers.coco_dicts import add_attributes, ground_truth_as_dataset
from cocobridge._io.writers.common import Export, lost


def write(export: Export, path: Path) -> list[Finding]:
    gt = export.gt
    dataset = ground_truth_as_dataset(gt)
    add_attributes(dataset, gt)
    # ASCII with escapes, since pycocotools opens a file in the system's encoding.
    path.write_text(json.dumps(dataset, allow_nan=False), encoding="ascii")
    seal(path, "ground truth")
    return lost(
        gt.difficult & ~gt.crowd,
        "difficult-lost",
        "COCO has no difficult objects. The {} here keep a 'difficult' flag, which cocobridge honours, while "
        "pycocotools and the frameworks count them like any other.",
    )
