"""Read either side without scoring it. No public function stops there, so the tests share this one way in."""

from cocobridge._core.options import InputOptions
from cocobridge._io.detections import read_predictions, resolve
from cocobridge._io.ground_truth import read_ground_truth


def truth(source, **options):
    return read_ground_truth(source, InputOptions(**options))


def unmapped(source, **options):
    return read_predictions(source, InputOptions(**options))


def detections(gt, source, **options):
    """`gt` is what `truth` has returned."""
    return resolve(unmapped(source, **options), gt, InputOptions(**options))


class Read:
    """The detections as plain lists: image ids, category ids, xywh boxes and scores."""

    def __init__(self, gt, source, **options):
        gt = truth(gt, **options)
        self.detections = found = detections(gt, source, **options)
        self.images = [gt.images.ids[image] for image in found.image]
        self.classes = [gt.classes.ids[label] for label in found.label]
        self.boxes, self.scores = found.boxes_xywh.tolist(), found.score.tolist()
        self.seen = [image for image, seen in zip(gt.images.ids, found.seen, strict=True) if seen]
        self.notes = [each.code for each in found.findings if each.outcome == "note"]
        self.mapping, self.codes = found.mapping, [each.code for each in found.findings if each.outcome != "note"]

    @property
    def rows(self):
        return sorted(zip(self.images, self.classes, self.boxes, self.scores, strict=True))


def rows_of(records):
    return sorted((record["image_id"], record["category_id"], record["bbox"], record["score"]) for record in records)
