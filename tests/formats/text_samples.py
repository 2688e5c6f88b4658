"""Write COCO detections and COCO ground truth in every text-like format.

`SAMPLES[name](folder, gt, detections)` and `GROUND_TRUTHS[name](folder, gt)` return a source and its options.
"""

import json
from pathlib import Path, PurePosixPath
from xml.sax.saxutils import escape, quoteattr

import pandas as pd
from PIL import Image

from tests.support import write_json

SAMPLES = {}
GROUND_TRUTHS = {}


def sample(function):
    SAMPLES[function.__name__] = function
    return function


def ground_truth(function):
    GROUND_TRUTHS[function.__name__] = function
    return function


def write(path, *lines):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")
    return path


def write_image(path, size=(100, 50), **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.new("L", size).save(path, **options)
    return path


def write_images(folder, gt):
    for image in gt["images"]:
        write_image(folder / image["file_name"], (image["width"], image["height"]))
    return folder


def class_names(gt):
    return [category["name"] for category in sorted(gt["categories"], key=lambda category: category["id"])]


class Row:
    """One record, with everything that some format says about it."""

    def __init__(self, gt, record):
        image = next(image for image in gt["images"] if image["id"] == record["image_id"])
        self.file, self.stem = image["file_name"], PurePosixPath(image["file_name"]).stem
        self.index = sorted(category["id"] for category in gt["categories"]).index(record["category_id"])
        self.name, self.score = class_names(gt)[self.index], record.get("score")
        x, y, w, h = self.xywh = record["bbox"]
        self.xyxy = [x, y, x + w, y + h]
        self.yolo = [
            (x + w / 2) / image["width"],
            (y + h / 2) / image["height"],
            w / image["width"],
            h / image["height"],
        ]


def words(*values, between=" "):
    return between.join(map(str, values))


def by_image(gt, records):
    for image in gt["images"]:
        yield image, [Row(gt, record) for record in records if record["image_id"] == image["id"]]


def per_image(folder, gt, records, line):
    for image, rows in by_image(gt, records):
        write(folder / f"{Path(image['file_name']).stem}.txt", *map(line, rows))
    return folder


@sample
def coco_json(folder, gt, detections):
    return write_json(folder / "results.json", detections), {}


@sample
def yolo_labels(folder, gt, detections):
    return per_image(folder / "labels", gt, detections, lambda r: words(r.index, *r.yolo, r.score)), {}


@sample
def yolo_tracks(folder, gt, detections):
    return per_image(folder / "track/labels", gt, detections, lambda r: words(r.index, *r.yolo, r.score, 7)).parent, {}


@sample
def text_corners(folder, gt, detections):
    return per_image(folder / "found", gt, detections, lambda r: words(r.name, r.score, *r.xyxy)), {}


@sample
def text_fractions(folder, gt, detections):
    return per_image(folder / "found", gt, detections, lambda r: words(r.name, r.score, *r.yolo)), {}


@sample
def voc_devkit(folder, gt, detections):
    rows = [Row(gt, record) for record in detections]
    for name in class_names(gt):
        lines = [words(r.stem, r.score, *r.xyxy) for r in rows if r.name == name]
        write(folder / "results" / f"comp4_det_test_{name}.txt", *lines)
    return folder / "results", {}


@sample
def csv_file(folder, gt, detections):
    rows = [words(r.file, r.name, r.score, *r.xyxy, between=",") for r in (Row(gt, each) for each in detections)]
    return write(folder / "found.csv", "image,label,confidence,xmin,ymin,xmax,ymax", *rows), {}


@sample
def data_frame(folder, gt, detections):
    return pd.DataFrame(detections, columns=["image_id", "category_id", "bbox", "score"]), {}


@sample
def device_log(folder, gt, detections):
    rows = [Row(gt, record) for record in detections]
    lines = [f"detect out: {r.name} : {r.score} : {words(*r.xyxy)} :../val/JPEGImages/{r.file}" for r in rows]
    return write(folder / "device.log", "[INFO] model loaded", *lines, "done in 12 ms"), {}


@ground_truth
def coco(folder, gt):
    return write_json(folder / "gt.json", gt), {}


def _yolo_line(row):
    return words(row.index, *row.yolo)


@ground_truth
def yolo_yaml(folder, gt):
    write_images(folder / "images/val", gt)
    per_image(folder / "labels/val", gt, gt["annotations"], _yolo_line)
    return write(
        folder / "data.yaml", "val: images/val", f"names: {json.dumps(class_names(gt), ensure_ascii=False)}"
    ), {}


@ground_truth
def yolo_folder(folder, gt):
    write_images(folder / "images", gt)
    return per_image(folder / "labels", gt, gt["annotations"], _yolo_line), {"names": class_names(gt)}


@ground_truth
def darknet(folder, gt):
    per_image(write_images(folder / "obj", gt), gt, gt["annotations"], _yolo_line)
    write(folder / "obj.names", *class_names(gt))
    write(folder / "test.txt", *(f"data/obj/{image['file_name']}" for image in gt["images"]))
    return write(folder / "obj.data", "valid = data/test.txt", "names = data/obj.names"), {}


def voc_object(name, xyxy, more=""):
    corners = "".join(
        f"<{tag}>{value}</{tag}>" for tag, value in zip(("xmin", "ymin", "xmax", "ymax"), xyxy, strict=True)
    )
    return f"<object><name>{escape(name)}</name>{more}<bndbox>{corners}</bndbox></object>"


@ground_truth
def voc_xml(folder, gt):
    for image, rows in by_image(gt, gt["annotations"]):
        write(
            folder / "Annotations" / f"{Path(image['file_name']).stem}.xml",
            f"<annotation><filename>{escape(image['file_name'])}</filename>",
            f"<size><width>{image['width']}</width><height>{image['height']}</height></size>",
            *(voc_object(row.name, row.xyxy) for row in rows),
            "</annotation>",
        )
    return folder, {"names": class_names(gt)}


@ground_truth
def cvat_xml(folder, gt):
    labels = "".join(f"<label><name>{escape(name)}</name></label>" for name in class_names(gt))
    lines = [
        '<?xml version="1.0" encoding="utf-8"?>',
        f"<annotations><meta><task><labels>{labels}</labels></task></meta>",
    ]
    for image, rows in by_image(gt, gt["annotations"]):
        lines.append(
            f'<image name={quoteattr(image["file_name"])} width="{image["width"]}" height="{image["height"]}">'
        )
        lines += [
            '<box label={} xtl="{}" ytl="{}" xbr="{}" ybr="{}"/>'.format(quoteattr(r.name), *r.xyxy) for r in rows
        ]
        lines.append("</image>")
    return write(folder / "annotations.xml", *lines, "</annotations>"), {}


def _mrconfig(folder, gt):
    write_images(folder / "JPEGImages", gt)
    classes = "".join(f"<class>{escape(name)}</class>" for name in class_names(gt))
    return write(folder / "mrconfig.xml", f"<dataset><classes>{classes}</classes></dataset>").parent, {}


@ground_truth
def mrlabeler_xml(folder, gt):
    voc_xml(folder, gt)
    (folder / "labels").mkdir()
    return _mrconfig(folder, gt)


@ground_truth
def mrlabeler_text(folder, gt):
    per_image(folder / "labels", gt, gt["annotations"], _yolo_line)
    return _mrconfig(folder, gt)


@ground_truth
def text_files(folder, gt):
    options = {"names": class_names(gt), "image_dir": write_images(folder / "images", gt)}
    return per_image(folder / "truth", gt, gt["annotations"], lambda r: words(r.name, *r.xyxy)), options
