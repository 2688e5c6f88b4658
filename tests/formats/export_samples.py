"""Samples of what labelling tools and benchmarks export. They join the tables of `text_samples`."""

import json
from pathlib import Path

from tests.formats.text_samples import (
    Row,
    by_image,
    class_names,
    ground_truth,
    per_image,
    sample,
    words,
    write,
    write_images,
)
from tests.support import write_json

VISDRONE = ["pedestrian", "people", "bicycle", "car", "van", "truck", "tricycle", "awning-tricycle", "bus", "motor"]
NOTHING_WITHOUT_OBJECTS = {"odgt_truth"}
"""These know their classes only from their objects."""


def as_the_format_allows(name, gt, records):
    """Change the scene, and the records in place, for formats that fix their classes or their images' names."""
    if name == "visdrone_truth":
        gt["categories"] = [{"id": number, "name": each} for number, each in enumerate(VISDRONE, 1)]
    if name.startswith("mot_"):
        for image in gt["images"]:
            image["file_name"] = f"{image['id']:06d}.jpg"
    if name in ("mot_results", "odgt_results", "odgt_list", "kaggle_one_class", "wider_truth", "wider_results"):
        gt["categories"], gt["annotations"] = gt["categories"][:1], gt["annotations"][:1]
        for record in records:
            record["category_id"] = 1
    if name == "wider_truth":
        gt["categories"] = [{"id": 1, "name": "face"}]
    if name == "odgt_truth":
        gt["categories"] = [{"id": number, "name": each} for number, each in enumerate(["bag", "head", "person"], 1)]
        gt["images"][2]["file_name"] = "café.rf.3f9c.jpg"
    return gt


def _named(gt):
    return {"names": class_names(gt)}


def _pictured(folder, gt):
    return {"image_dir": write_images(folder / "pictures", gt)}


def _if_empty(records, option, name):
    """Nothing tells the format of files without a record."""
    return {} if records else {option: name}


def _objects(gt):
    return by_image(gt, gt["annotations"])


def _table(gt, header, line, blank):
    lines = [header] if header else []
    for image, rows in _objects(gt):
        lines += [words(*line(row), between=",") for row in rows] or [blank.format(image["file_name"])]
    return lines


@ground_truth
def tensorflow_csv(folder, gt):
    header = "filename,width,height,class,xmin,ymin,xmax,ymax"
    lines = _table(gt, header, lambda r: (r.file, 512, 256, r.name, *r.xyxy), "{},512,256,,,,,")
    return write(folder / "_annotations.csv", *lines).parent, _named(gt)


@ground_truth
def vott_csv(folder, gt):
    header = '"image","xmin","ymin","xmax","ymax","label"'
    lines = _table(gt, header, lambda r: (f'"{r.file}"', *r.xyxy, f'"{r.name}"'), '"{}",,,,,""')
    return write(folder / "project-export.csv", *lines), _named(gt) | _pictured(folder, gt)


@ground_truth
def open_images_csv(folder, gt):
    def line(r):
        left, top, right, bottom = r.xyxy
        return r.stem, "xclick", r.name, 1, left / 512, right / 512, top / 256, bottom / 256, 0

    lines = _table(gt, "ImageID,Source,LabelName,Confidence,XMin,XMax,YMin,YMax,IsGroupOf", line, "{},,,,,,,,")
    return write(folder / "boxes.csv", *lines), _named(gt) | _pictured(folder, gt)


@ground_truth
def labelme_json(folder, gt):
    def shape(r):
        corners = [r.xyxy[:2], r.xyxy[2:]]
        # Either corner may come first, so it takes a third point to make a rectangle wrong.
        return {"label": r.name, "points": corners + corners[: r.xywh[2] < 0], "shape_type": "rectangle"}

    for image, rows in _objects(gt):
        file = {"version": "5.4.1", "shapes": list(map(shape, rows)), "imagePath": f"..\\{image['file_name']}"}
        write_json(folder / f"{Path(image['file_name']).stem}.json", file | {"imageWidth": 512, "imageHeight": 256})
    return folder, _named(gt)


def _percent(r):
    x, y, width, height = r.xywh
    return {"x": x / 5.12, "y": y / 2.56, "width": width / 5.12, "height": height / 2.56, "rectanglelabels": [r.name]}


_ORIGINAL = {"original_width": 512, "original_height": 256}


@ground_truth
def label_studio_json(folder, gt):
    tasks = [
        {
            "annotations": [{"was_cancelled": False, "result": [{"value": _percent(r), **_ORIGINAL} for r in rows]}],
            "data": {"image": f"/data/upload/3/{image['file_name']}"},
        }
        for image, rows in _objects(gt)
    ]
    return write_json(folder / "project.json", tasks), _named(gt) | _pictured(folder, gt)


@ground_truth
def label_studio_min(folder, gt):
    tasks = [
        {
            "image": f"/data/local-files/?d={image['file_name']}",
            **({"label": [_percent(r) | _ORIGINAL for r in rows]} if rows else {}),
            "annotator": 1,
            "annotation_id": image["id"],
        }
        for image, rows in _objects(gt)
    ]
    return write_json(folder / "project.json", tasks), _named(gt) | _pictured(folder, gt)


def _via(gt, arrange):
    def region(r):
        shape = dict(zip(("x", "y", "width", "height"), r.xywh, strict=True))
        return {"shape_attributes": {"name": "rect", **shape}, "region_attributes": {"kind": r.name}}

    return {
        f"{image['file_name']}99": {
            "filename": image["file_name"],
            "regions": arrange(map(region, rows)),
            "file_attributes": {},
        }
        for image, rows in _objects(gt)
    }


@ground_truth
def via_1(folder, gt):
    images = _via(gt, lambda regions: dict(enumerate(regions)))
    return write_json(write_images(folder, gt) / "via_region_data.json", images), _named(gt)


@ground_truth
def via_2_project(folder, gt):
    project = {"_via_settings": {}, "_via_img_metadata": _via(gt, list)}
    return write_json(folder / "via.json", project), _named(gt) | _pictured(folder, gt)


def _frames(gt, records):
    def label(r):
        return {"category": r.name, "score": r.score, "box2d": dict(zip(("x1", "y1", "x2", "y2"), r.xyxy, strict=True))}

    return [{"name": image["file_name"], "labels": list(map(label, rows))} for image, rows in by_image(gt, records)]


@ground_truth
def bdd_truth(folder, gt):
    config = {"imageSize": {"width": 512, "height": 256}, "categories": [{"name": name} for name in class_names(gt)]}
    return write_json(folder / "det_val.json", {"frames": _frames(gt, gt["annotations"]), "config": config}), {}


@sample
def bdd_results(folder, gt, detections):
    return write_json(folder / "det.json", _frames(gt, detections)), {}


@sample
def bdd_flat(folder, gt, detections):
    rows = [Row(gt, each) for each in detections]
    records = [{"name": r.file, "timestamp": 1000, "category": r.name, "bbox": r.xyxy, "score": r.score} for r in rows]
    return write_json(folder / "det.json", records), {}


def _kitti_line(r):
    return words(r.name, "0.00 0 1.57", *r.xyxy, "1.5 1.6 3.9 2.1 1.7 20.4 0.3")


@ground_truth
def kitti_truth(folder, gt):
    write_images(folder / "training/image_2", gt)
    per_image(folder / "training/label_2", gt, gt["annotations"], _kitti_line)
    return folder, _named(gt) | _if_empty(gt["annotations"], "gt_format", "kitti")


@sample
def kitti_results(folder, gt, detections):
    return per_image(folder / "data", gt, detections, lambda r: words(_kitti_line(r), r.score)), {}


@ground_truth
def visdrone_truth(folder, gt):
    write_images(folder / "images", gt)
    per_image(
        folder / "annotations", gt, gt["annotations"], lambda r: words(*r.xywh, 1, r.index + 1, 0, 1, between=",")
    )
    return folder, _if_empty(gt["annotations"], "gt_format", "visdrone")


@sample
def visdrone_results(folder, gt, detections):
    return per_image(folder, gt, detections, lambda r: words(*r.xywh, r.score, r.index + 1, -1, -1, between=",")), {}


@ground_truth
def mot_truth(folder, gt):
    rows = [Row(gt, each) for each in gt["annotations"]]
    write(folder / "gt/gt.txt", *(words(int(r.stem), 7, *r.xywh, 1, r.index + 1, 0.5, between=",") for r in rows))
    write(folder / "gt/labels.txt", *class_names(gt))
    write(folder / "seqinfo.ini", "[Sequence]", "seqLength=4", "imWidth=512", "imHeight=256", "imExt=.jpg")
    return folder, _if_empty(rows, "gt_format", "mot")


@sample
def mot_results(folder, gt, detections):
    rows = [Row(gt, each) for each in detections]
    lines = [words(int(r.stem), -1, *r.xywh, r.score, -1, -1, -1, between=",") for r in rows]
    return write(folder / "det/det.txt", *lines), _if_empty(rows, "format", "mot")


@ground_truth
def odgt_truth(folder, gt):
    images = [
        {"ID": Path(image["file_name"]).stem, "gtboxes": [{"tag": r.name, "fbox": r.xywh} for r in rows]}
        for image, rows in _objects(gt)
    ]
    return write(folder / "val.odgt", *map(json.dumps, images)), _pictured(folder, gt)


def _crowd_det(gt, detections):
    return [
        {"ID": image["file_name"], "dtboxes": [{"box": r.xywh, "score": r.score, "tag": 1} for r in rows]}
        for image, rows in by_image(gt, detections)
    ]


@sample
def odgt_results(folder, gt, detections):
    return write(folder / "dump.json", *map(json.dumps, _crowd_det(gt, detections))), {}


@sample
def odgt_list(folder, gt, detections):
    return write_json(folder / "results.json", _crowd_det(gt, detections)), {}


@sample
def json_lines(folder, gt, detections):
    return write(folder / "found.jsonl", *map(json.dumps, detections)), _if_empty(detections, "format", "jsonl")


@sample
def darknet_json(folder, gt, detections):
    def found(r):
        box = dict(zip(("center_x", "center_y", "width", "height"), r.yolo, strict=True))
        return {"class_id": r.index, "name": r.name, "relative_coordinates": box, "confidence": r.score}

    frames = [
        {"frame_id": image["id"], "filename": f"data/{image['file_name']}", "objects": list(map(found, rows))}
        for image, rows in by_image(gt, detections)
    ]
    return write_json(folder / "result.json", frames), {}


def _submission(folder, gt, detections, group):
    rows = [f"{image['file_name']},{words(*map(group, rows))}" for image, rows in by_image(gt, detections)]
    return write(folder / "submission.csv", "image_id,PredictionString", *rows), {}


@sample
def kaggle_one_class(folder, gt, detections):
    return _submission(folder, gt, detections, lambda r: words(r.score, *r.xywh))


@sample
def kaggle_with_classes(folder, gt, detections):
    return _submission(folder, gt, detections, lambda r: words(r.index, r.score, *r.xyxy))


@ground_truth
def keras_yolo_list(folder, gt):
    lines = [
        words(image["file_name"], *(words(*r.xyxy, r.index, between=",") for r in rows)) for image, rows in _objects(gt)
    ]
    options = _named(gt) | _pictured(folder, gt) | _if_empty(gt["annotations"], "gt_format", "keras-yolo")
    return write(folder / "list.txt", *lines), options


@ground_truth
def wider_truth(folder, gt):
    lines = [
        line
        for image, rows in _objects(gt)
        for line in (
            image["file_name"],
            str(len(rows)),
            *([words(*r.xywh, *[0] * 6) for r in rows] or [words(*[0] * 10)]),
        )
    ]
    return write(folder / "wider_face_val_bbx_gt.txt", *lines), _named(gt) | _pictured(folder, gt)


@sample
def wider_results(folder, gt, detections):
    for image, rows in by_image(gt, detections):
        lines = image["file_name"], str(len(rows)), *(words(*r.xywh, r.score) for r in rows)
        write(folder / f"0--Parade/{image['id']}.txt", *lines)
    return folder, {}


@ground_truth
def create_ml_json(folder, gt):
    def labelled(r):
        x, y, width, height = r.xywh
        return {
            "label": r.name,
            "coordinates": {"x": x + width / 2, "y": y + height / 2, "width": width, "height": height},
        }

    images = [{"image": image["file_name"], "annotations": list(map(labelled, rows))} for image, rows in _objects(gt)]
    options = _named(gt) | _pictured(folder, gt) | _if_empty(gt["annotations"], "gt_format", "create-ml")
    return write_json(folder / "_annotations.createml.json", images), options


@sample
def darkflow_json(folder, gt, detections):
    def found(r):
        corners = (dict(zip("xy", corner, strict=True)) for corner in (r.xyxy[:2], r.xyxy[2:]))
        return {"label": r.name, "confidence": r.score, **dict(zip(("topleft", "bottomright"), corners, strict=True))}

    for image, rows in by_image(gt, detections):
        write_json(folder / f"{Path(image['file_name']).stem}.json", list(map(found, rows)))
    return folder, _if_empty(detections, "format", "darkflow")
