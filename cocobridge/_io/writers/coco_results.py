"""A COCO result file, written a slice at a time.

The bytes are those of `json.dumps`. That is ASCII, since pycocotools opens a file in the system's encoding; and a
sidecar knows the same results again by their hash.
"""

import hashlib
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from cocobridge._core.arrays import Ints
from cocobridge._core.collector import collector_paused
from cocobridge._core.columns import Detections, GroundTruth
from cocobridge._core.progress import track
from cocobridge._io.writers.coco_dicts import results_as_records

_SLICE_ROWS = 1024


def write_results(gt: GroundTruth, detections: Detections, path: Path) -> str:
    """Return the file's SHA-256."""
    digest = hashlib.sha256()
    with collector_paused(), path.open("wb") as file:
        for piece in _pieces(gt, detections):
            digest.update(piece)
            file.write(piece)
    return digest.hexdigest()


def _pieces(gt: GroundTruth, detections: Detections) -> Iterator[bytes]:
    plain_ids = all(str(key).isascii() and str(key).isprintable() for key in (*gt.images.ids, *gt.classes.ids))
    yield b"["
    for start in track(range(0, len(detections), _SLICE_ROWS), "Writing results"):
        part = detections.take(np.arange(start, min(start + _SLICE_ROWS, len(detections))))
        records: list[Any] = results_as_records(gt, part)
        if start:
            yield b", "
        if plain_ids:
            for row in _with_exponents(part).tolist():
                records[row] = msgspec.Raw(json.dumps(records[row], allow_nan=False))
            yield msgspec.json.format(msgspec.json.encode(records), indent=0)[1:-1]
        else:
            yield json.dumps(records, allow_nan=False).encode()[1:-1]
    yield b"]"


def _with_exponents(part: Detections) -> Ints:
    """msgspec is several times faster than `json`, and spells every number alike but in these rows."""
    columns = (each for each in (part.score, part.given_boxes_xywh, part.keypoints, part.corners) if each is not None)
    sizes = np.abs(np.hstack([each.reshape(len(part), -1) for each in columns]))
    return np.flatnonzero(~(((sizes >= 1e-4) & (sizes < 1e15)) | (sizes == 0)).all(axis=1))
