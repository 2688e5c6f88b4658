"""Seeded data sets in the forms of LVIS, Open Images and CrowdHuman."""

import json

import numpy as np

from tests import synthetic
from tests.support import write_json

HIERARCHY = {
    "LabelName": "root",
    "Subcategory": [
        {"LabelName": "polygon", "Subcategory": [{"LabelName": "triangle"}, {"LabelName": "diamond"}]},
        {"LabelName": "circle"},
    ],
}


def lvis(seed, **kind):
    """Return a ground truth and results. The first image has over 300, and a correct one is last."""
    rng = np.random.default_rng([seed, 3])
    gt, results = synthetic.dataset(seed, quality=0.5, **kind)
    ids = {category["id"]: number for number, category in enumerate(gt["categories"], 1)}
    gt["annotations"] = [record for record in gt["annotations"] if not record.pop("iscrowd")]
    for record in gt["annotations"] + results:
        record["category_id"] = ids[record["category_id"]]
    for number, category in enumerate(gt["categories"], 1):
        category |= {"id": number, "frequency": "rcf"[number % 3]}
    for image in gt["images"]:
        present = {record["category_id"] for record in gt["annotations"] if record["image_id"] == image["id"]}
        image["neg_category_ids"] = [key for key in ids.values() if key not in present and rng.random() < 0.5]
        image["not_exhaustive_category_ids"] = [key for key in sorted(present) if rng.random() < 0.3]
        image["coco_url"] = f"val/{image['file_name']}"
    first = gt["annotations"][0]
    results += [results[0] | {"bbox": [1, 1, 9, 9], "score": (200 + step) / 2**16} for step in range(300)]
    results.append(results[0] | {"bbox": first["bbox"], "category_id": first["category_id"], "score": 2**-16})
    return gt, sorted(results, key=lambda record: (record["image_id"], -record["score"]))


def open_images(seed, folder):
    """Write the four files, with crowds as groups. Return the two inputs and the options."""
    rng = np.random.default_rng([seed, 4])
    gt, results = synthetic.dataset(seed, quality=0.5)
    names = {category["id"]: category["name"] for category in gt["categories"]}

    def row(record, last):
        x, y, width, height = np.divide(record["bbox"], 512)
        return f"i{record['image_id']},{names[record['category_id']]},{x},{x + width},{y},{y + height},{record[last]}"

    present = {(record["image_id"], record["category_id"]) for record in gt["annotations"]}
    cells = [(image["id"], key) for image in gt["images"] for key in names]
    labels = [
        f"i{i},{names[key]},{int((i, key) in present)}" for i, key in cells if (i, key) in present or rng.random() < 0.6
    ]
    header = "ImageID,LabelName,XMin,XMax,YMin,YMax"
    tables = {
        "boxes": [f"{header},IsGroupOf", *(row(record, "iscrowd") for record in gt["annotations"])],
        "predictions": [f"{header},Score", *(row(record, "score") for record in results)],
        "labels": ["ImageID,LabelName,Confidence", *labels],
    }
    for name, lines in tables.items():
        (folder / f"{name}.csv").write_text("\n".join(lines) + "\n")
    options = {"image_labels": folder / "labels.csv", "hierarchy": write_json(folder / "hierarchy.json", HIERARCHY)}
    return (folder / "boxes.csv", folder / "predictions.csv"), options


def crowdhuman(seed, folder):
    """Write both files, with crowds as ignore regions and images so small that boxes reach out of them."""
    gt, results = synthetic.dataset(seed, quality=0.5)
    truth, found = [], []
    for image in gt["images"][:1] + gt["images"][3:]:
        objects, detections = (
            [r for r in each if r["image_id"] == image["id"]] for each in (gt["annotations"], results)
        )
        boxes = [{"tag": "mask" if r["iscrowd"] else "person", "fbox": r["bbox"], "extra": {}} for r in objects]
        boxes = [box | {"vbox": box["fbox"], "hbox": box["fbox"], "head_attr": {}} for box in boxes]
        truth.append({"ID": f"i{image['id']}", "gtboxes": boxes})
        size = {"width": image["width"] - 12, "height": image["height"] - 12}
        boxes = [{"box": r["bbox"], "score": r["score"], "tag": 1} for r in detections]
        found.append({"ID": f"i{image['id']}", **size, "dtboxes": boxes})
    return write_odgt(folder / "gt.odgt", truth), write_odgt(folder / "predictions.odgt", found)


def write_odgt(path, records):
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path
