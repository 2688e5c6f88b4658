"""What DETR's `post_process_object_detection` gives. Labels are positions among the sorted category ids.

Boxes and scores pass through the network's float32 form, which moves them by about one part in a million.
"""

from types import SimpleNamespace

import torch
from torchvision.ops import box_convert
from transformers import DetrImageProcessor

from tests.live.frameworks import common


def live(gt, detections):
    ids, processor = list(common.classes(gt)), DetrImageProcessor()
    return [
        processor.post_process_object_detection(_network_output(output, len(ids)), 0, [output.shape])[0]
        for output in common.outputs(gt, detections, ids)
    ]


def _network_output(output, class_count):
    """One query per detection, torn between its class and "no object"."""
    scores = torch.from_numpy(output.scores)
    probabilities = torch.zeros(len(scores), class_count + 1)
    probabilities[torch.arange(len(scores)), output.labels] = scores
    probabilities[:, -1] = 1 - scores
    boxes = box_convert(torch.from_numpy(output.boxes), "xyxy", "cxcywh") / torch.tensor(output.shape[::-1] * 2)
    return SimpleNamespace(logits=probabilities.log()[None], pred_boxes=boxes[None])


def evaluate(gt, detections, out=None):
    """transformers computes no metric, so the figures are those of pycocotools on the post-processed boxes."""
    classes = common.classes(gt)
    saved = [{key: values.tolist() for key, values in result.items()} for result in live(gt, detections)]
    with common.scratch(out) as out:
        common.write_json(out / "post_process_object_detection.json", saved)
        common.write_json(out / "file_names.json", [image["file_name"] for image in gt["images"]], indent=1)
        common.write_json(out / "id2label.json", dict(enumerate(classes.values())), indent=1)
    records = [
        {"image_id": image["id"], "category_id": list(classes)[label], "bbox": [x, y, x2 - x, y2 - y], "score": score}
        for image, result in zip(gt["images"], saved, strict=True)
        for label, (x, y, x2, y2), score in zip(result["labels"], result["boxes"], result["scores"], strict=True)
    ]
    return {
        "versions": common.versions("transformers", "pycocotools", "torch"),
        "scale": 1,
        "metrics": {},
        "unrounded": {"bbox": common.cocoeval_figures(common.reference(gt, records, "bbox"), gt)},
    }
