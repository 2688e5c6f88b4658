"""Write small inputs of the other tasks."""

import json

import numpy as np
from PIL import Image


def save(folder, maps, suffix=".png"):
    """Write a dict of arrays by name, and return the folder."""
    for name, array in maps.items():
        path = folder / f"{name}{suffix}"
        path.parent.mkdir(parents=True, exist_ok=True)
        if suffix == ".npy":
            np.save(path, array)
        else:
            Image.fromarray(np.asarray(array)).save(path)
    return folder


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text if isinstance(text, str) else json.dumps(text), encoding="utf-8")
    return path


def as_rgb(ids):
    return np.dstack([ids % 256, ids // 256 % 256, ids // 65536]).astype(np.uint8)


def save_panoptic(path, images, categories=()):
    """`images` holds each image's map of ids and its segments_info, by name."""
    save(path.with_suffix(""), {name: as_rgb(np.asarray(ids)) for name, (ids, _) in images.items()})
    listed = [
        {"image_id": number, "file_name": f"{name}.png", "segments_info": info}
        for number, (name, (_, info)) in enumerate(images.items(), 1)
    ]
    shapes = [
        {"id": each["image_id"], "file_name": f"{name}.jpg", "height": len(ids), "width": len(ids[0])}
        for each, (name, (ids, _)) in zip(listed, images.items(), strict=True)
    ]
    return write(path, {"images": shapes, "annotations": listed, "categories": list(categories)})


def photos(folder, names, size=(200, 100)):
    return save(folder, {name: np.zeros((size[1], size[0], 3), np.uint8) for name in names}, ".jpg")


def noted(result):
    return [note.code for note in result.notes]


def codes(result):
    return [warning.code for warning in result.warnings]
