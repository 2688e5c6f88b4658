"""Paths and small builders that many tests use."""

import json
import os
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]
FIXTURES = ROOT / "fixtures"
SHARED = ROOT.parent / "shared" / "data"

needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason="the public reference data is not beside the checkout")
needs_posix = pytest.mark.skipif(os.name != "posix", reason="needs bash, signals, pipes or file modes")


def read_json(path):
    return json.loads(Path(path).read_text(encoding="utf-8"))


def write_json(path, value):
    path.write_text(json.dumps(value), encoding="utf-8")
    return path


def obj(box, category=1, image=1, **more):
    return {"image_id": image, "category_id": category, "bbox": list(box), **more}


def det(box, score, category=1, image=1, **more):
    return obj(box, category, image, score=score, **more)


def dataset(objects, names=("cat", "dog"), images=1, size=(640, 480)):
    """Make COCO ground truth, with images and categories numbered from 1."""
    return {
        "images": [
            {"id": i, "file_name": f"img{i}.jpg", "width": size[0], "height": size[1]} for i in range(1, images + 1)
        ],
        "categories": [{"id": i, "name": name} for i, name in enumerate(names, 1)],
        "annotations": [
            {"id": i, "iscrowd": 0, "area": o["bbox"][2] * o["bbox"][3], **o} for i, o in enumerate(objects, 1)
        ],
    }


def code_blocks(page, language):
    """Return the fenced blocks of one language on a Markdown page, given from the project's root."""
    return re.findall(
        rf"^```{language}\n(.*?)^```", (ROOT / page).read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE
    )
