"""YOLO's text files. Ground truth is a data.yaml, Darknet's .data, or a folder of labels, sized by its images.

Predictions are the `labels/*.txt` of Ultralytics and LibreYOLO: class index, shape in fractions, score, and perhaps a
track id. `save_txt` adds to a file that is already there, so they may hold a second run.
"""

from dataclasses import replace
from pathlib import Path

import numpy as np

from cocobridge._core.advice import flag
from cocobridge._core.arrays import Floats, Ints, offsets
from cocobridge._core.errors import InputError, InputNotFoundError, counted
from cocobridge._core.findings import Finding
from cocobridge._core.options import InputOptions
from cocobridge._core.progress import track
from cocobridge._core.shapes.boxes import to_xywh
from cocobridge._geometry.bbox import box_iou
from cocobridge._io.annotations.numbering import image_fields, numbered_class_fields
from cocobridge._io.files.folders import entries
from cocobridge._io.files.image_files import image_size, needs_images, without_suffix
from cocobridge._io.files.lines import SAMPLE_LINES, Lines, first_lines, holds_records, read_files, text_files
from cocobridge._io.files.lists import may_be_header
from cocobridge._io.files.source import Source
from cocobridge._io.formats.yolo_files import Sample
from cocobridge._io.formats.yolo_layout import Layout, description, find_layout
from cocobridge._io.raw import Annotations, ImageEntry, Keys, Predictions, Reader
from cocobridge._io.shapes.box_layout import is_yolo_line, score_is_last
from cocobridge._io.shapes.yolo_lines import ROTATED_BOX, Skeleton, YoloLines, flat_skeleton

_NO_SCORE = "no score column. Export again with save_conf=True."
_SAMPLE_FILES = 200
_MOST_RESTARTS = 4
_TWIN_IOU = 0.75
"""The IoU above which two boxes count as a repeat. It is higher than the 0.7 at which NMS would remove one."""


def _recognises_truth(source: Source) -> bool:
    if source.path is not None and description(source.path):
        return True
    return holds_records(source) and bool((lines := first_lines(source)).words) and lines.mostly(is_yolo_line)


def _read_truth(source: Source, options: InputOptions) -> Annotations:
    path = source.required_path("a data.yaml, or a folder of labels")
    if options.image_dir is not None and not Source(options.image_dir).is_folder:
        raise InputNotFoundError(
            f"{options.image_dir} is not a folder. Pass {flag('image_dir')} with the folder of the images.",
            fix={"image_dir": ...},
        )
    return read_layout(source, find_layout(path, options), options)


def read_layout(source: Source, layout: Layout, options: InputOptions) -> Annotations:
    if not layout.samples:
        raise InputError(
            f"{source.name} has no images and no labels in this split. Check its paths, or pass {flag('split')}.",
            fix={"split": ...},
        )
    present = [(sample, sample.image) for sample in layout.samples if sample.image]
    unpaired = read_files((sample.label, sample.name) for sample in layout.samples if sample.label and not sample.image)
    labelled = [(sample.label, str(index)) for index, (sample, _) in enumerate(present) if sample.label]
    rows = YoloLines(labelled if present else list(zip(unpaired.paths, unpaired.stems, strict=True)))
    skeleton = layout.skeleton or _true_skeleton(rows, options)
    _check_lengths(rows, skeleton)
    if not present:
        raise needs_images(
            f"{source.name}: YOLO labels are fractions of the image size, but none of the images was found, so the "
            "boxes cannot be converted to pixels."
        )
    sized = [ImageEntry(0, sample.name, *image_size(path)) for sample, path in track(present, "Reading image sizes")]
    unpaired_labels = {None, *unpaired.paths}  # Without files such as classes.txt.
    absent = [sample for sample in layout.samples if not sample.image and sample.label in unpaired_labels]
    if not labelled and unpaired.words:
        raise InputError(
            f"{unpaired.paths[0]} has no image of that name, and neither has any other label file. The images have "
            f"names such as {present[0][1]}. Pass {flag('image_dir')} with the folder that directly holds the "
            "labelled images.",
            fix={"image_dir": ...},
        )
    polygon = (rows.counts > 4) & (skeleton is None)
    return Annotations(
        source=source.name,
        where=rows.where,
        **image_fields(sized, np.array(rows.stems, dtype=np.int64)[rows.file]),
        **numbered_class_fields(rows.classes.tolist(), layout.names, rows.where),
        **rows.shapes(rows.counts, polygon, skeleton, fractions=options.gt_relative is not False),
        sigmas=layout.sigmas,
        findings=(
            *layout.findings,
            *_left_over(source, absent, {without_suffix(sample.name) for sample, _ in present}),
            *_other_case(present),
            *_header(source, layout.names, rows),
        ),
    )


def _true_skeleton(rows: YoloLines, options: InputOptions) -> Skeleton | None:
    """Infer the keypoints without `kpt_shape`, from visibility values of 0, 1 or 2, or from points inside boxes."""
    count = rows.usual_count
    if options.shape == "rotated boxes":
        return None
    if count > 4 and (count - 4) % 3 == 0:
        visibility = rows.table(count, rows.counts == count)[:, 6::3]
        no_polygon = count % 2 or (visibility == 2).any() or options.shape == "keypoints"
        if no_polygon and np.isin(visibility, (0, 1, 2)).all():
            return Skeleton((count - 4) // 3, 3)
    flat = flat_skeleton(options)
    if options.shape == "keypoints" and count == flat.length:
        return flat
    return None if options.shape == "masks" or count % 2 else rows.evident_skeleton([Skeleton((count - 4) // 2, 2)])


def _check_lengths(rows: YoloLines, skeleton: Skeleton | None) -> None:
    swapped = "If the last number is a score, these are predictions: give the ground truth first."
    if skeleton:
        keypoints = f"{counted(skeleton.points, 'keypoint')} of {skeleton.numbers} numbers each"
        rows.refuse(rows.counts != skeleton.length, f"expected a class, a box and {keypoints}.")
    else:
        rows.refuse(rows.counts < 4, "expected a class and the four numbers of a box.")
        rows.refuse(rows.counts % 2 == 1, f"expected a class, then a box or a polygon's x y pairs. {swapped}")


def _left_over(source: Source, samples: list[Sample], image_stems: set[str]) -> list[Finding]:
    """Report the samples without an image: a second label file of an image that is there, or else an absent one."""
    unused = [sample for sample in samples if sample.label and without_suffix(sample.name) in image_stems]
    absent = [sample for sample in samples if not sample.label or without_suffix(sample.name) not in image_stems]
    found = []
    if unused:
        message = (
            f"{unused[0].label} is named after an image whose labels are read from another file or folder, so it is "
            f"left out ({counted(len(unused), 'such file')}). Keep one file per image, all in the `labels` folder."
        )
        found.append(Finding("labels-unused", message))
    if absent:
        message = (
            f"{source.name} lists or has labels for {counted(len(absent), 'image')} whose files are missing, such as "
            f"{absent[0].name!r}. They are left out, as in Ultralytics. Restore them, or pass {flag('image_dir')}."
        )
        found.append(Finding("images-absent", message))
    return found


def _other_case(present: list[tuple[Sample, Path]]) -> list[Finding]:
    pairs = [
        (sample.label, image)
        for sample, image in present
        if sample.label and not without_suffix(sample.label.name).startswith(without_suffix(image.name))
    ]
    if not pairs:
        return []
    message = (
        f"{pairs[0][0]} is used as the labels of {pairs[0][1].name}, although their names differ in letter case "
        f"({counted(len(pairs), 'such file')}). On Linux, Ultralytics finds no labels for such an image, so rename the "
        "label file."
    )
    return [Finding("letter-case", message)]


def _header(source: Source, names: dict[int, str] | None, rows: YoloLines) -> list[Finding]:
    """Notice a header that was read as the first class name, which leaves the last class number unused."""
    if not names or not may_be_header(names.get(0, "")) or rows.classes.max(initial=0) >= max(names):
        return []
    message = (
        f"The class names of {source.name} start with {names[0]!r}, and the last class, {names[max(names)]!r}, has no "
        "objects. If the first line is a header, every name is off by one, so remove that line."
    )
    return [Finding("names-header", message)]


GROUND_TRUTH = Reader(_recognises_truth, _read_truth)


def _recognises_predictions(source: Source) -> bool:
    if source.path and source.is_folder and source.path.name.lower() == "labels" and not entries(source.path):
        return True  # A run that detected nothing.
    if not holds_records(source):
        return False
    lines = first_lines(source)
    return lines.mostly(is_yolo_line) and _score_is_last(lines) is not False


def _read_predictions(source: Source, options: InputOptions) -> Predictions:
    lines = first_lines(source)
    if options.format is None and _score_is_last(lines) is None:
        raise lines.refuse(
            0,
            f"the numbers do not tell whether the score comes last or first. Pass {flag(format='yolo')} for `class "
            f"box score`, or {flag(format='text')} for `class score box`.",
            fix={"format": ...},
        )
    rows = YoloLines([(source, lines.stems[0])] if source.is_file and lines.stems else text_files(source))
    skeleton = _predicted_skeleton(rows, options)
    polygons = skeleton is None and rows.usual_count > 6
    last = rows.values[rows.starts + rows.counts - 1]
    tracked = (last >= 1) & (last == np.floor(last))
    if polygons:
        lengths = np.maximum(rows.counts - 2 + rows.counts % 2, 0)
    else:
        lengths = np.full(len(last), skeleton.length if skeleton else 4)
    extra = rows.counts - lengths
    unscored = (extra == 0) | ((extra == 2) & ~tracked & (polygons or rows.usual_count == 6))
    if (tracked | (extra != 1)).all() and not options.percent_scores:
        unscored |= (extra == 1) & (last > 1)  # These are track ids, where the scores should be.
    if unscored.any():
        raise InputError(f"{rows.where(int(unscored.argmax()))}: {_NO_SCORE}")
    shape = f"a box, {counted(skeleton.points, 'keypoint')}" if skeleton else "a box"
    rows.refuse(
        (extra != 1) & ~((extra == 2) & tracked), f"expected a class, {shape}, a score and optionally a track id."
    )
    predictions = Predictions(
        source=source.name,
        where=rows.where,
        images=Keys(rows.stems, rows.file),
        images_by="name",
        classes=Keys.of(rows.classes),
        labels="index",
        scores=rows.values[rows.starts + lengths],
        **rows.shapes(lengths, np.full(len(last), polygons), skeleton, fractions=options.relative is not False),
        findings=(_traced(source),) if polygons and options.shape == "masks" else (),
    )
    return replace(predictions, findings=(*predictions.findings, *appended_runs(predictions)))


def _traced(source: Source) -> Finding:
    message = (
        f"The polygons in {source.name} are traced from the predicted masks and lie inside them, so mask AP is lower "
        "than the model's real AP, especially on small objects. To score the masks themselves, export with "
        "save_json=True."
    )
    return Finding("traced-masks", message)


def _score_is_last(lines: Lines) -> bool | None:
    """Only lines of six numbers could also be `class score box`. Where they leave it open, the folder's name counts."""
    sample = lines.words[:SAMPLE_LINES]
    if set(map(len, sample)) != {6}:
        return True
    table = lines.numbers([words[1:] for words in sample])[0].reshape(-1, 5)
    verdict = score_is_last(lines, table)
    return True if verdict is None and lines.paths[0].parent.name.lower() == "labels" else verdict


def _predicted_skeleton(rows: YoloLines, options: InputOptions) -> Skeleton | None:
    """Return the keypoints' layout, or None if the lines hold boxes or polygons."""
    count, flat = rows.usual_count, flat_skeleton(options)
    if count <= 6 or options.shape in ("masks", "rotated boxes"):
        return None
    skeleton, pairs = Skeleton((count - 4) // 3, 3), Skeleton((count - 5) // 2, 2)
    # Pairs and a score make an odd count, so only then do they win a tie.
    if evident := rows.evident_skeleton([pairs, skeleton] if count % 2 else [skeleton, pairs]):
        return evident
    usual, wanted = rows.counts == count, options.shape == "keypoints"
    if count - flat.length in (0, 1, 2) and (wanted or (len(usual) > 1 and np.ptp(rows.counts) <= 1)):
        return flat
    if wanted or count - ROTATED_BOX in (1, 2):
        return skeleton if wanted else None
    table = rows.table(count, usual)
    as_keypoints = table[:, 4 : skeleton.length].reshape(len(table), -1, 3)[..., :2]
    as_polygon = table[:, : (count - 1) // 2 * 2].reshape(len(table), -1, 2)
    return skeleton if skeleton.points > 2 and _spread(as_keypoints) < _spread(as_polygon) else None


def _spread(points: Floats) -> float:
    """Measure how far apart the points are. With the wrong stride they mix x, y and visibility, and spread out."""
    with np.errstate(invalid="ignore", over="ignore"):
        return float(points.std(axis=1).mean())


PREDICTIONS = Reader(_recognises_predictions, _read_predictions)


def appended_runs(predictions: Predictions) -> list[Finding]:
    """A run lists each image's detections by score. After another, the scores start again, on the same objects.

    The rows are in the order of the files, and the boxes are centres and sizes.
    """
    scores, counts = predictions.scores, np.bincount(predictions.images.index)
    starts, files = offsets(counts), np.flatnonzero(counts > 1)
    sample = [np.arange(starts[file], starts[file + 1]) for file in files[:: len(files) // _SAMPLE_FILES + 1]]
    with np.errstate(all="ignore"):  # Invalid numbers are refused later.
        steps = [np.diff(scores[rows]) for rows in sample]
        rises, falls = (sum(np.count_nonzero(sign * step > 0) for step in steps) for sign in (1, -1))
        direction = 1 if rises <= falls else -1  # YOLOv5's detect.py writes the best last.
        restarts = [np.flatnonzero(direction * step > 0) + 1 for step in steps]
        doubled = [_second_run(predictions, rows, places) for rows, places in zip(sample, restarts, strict=True)]
    found = [row for row in doubled if row is not None]
    # A file of two lines has no order to break, so it counts only if most files are doubled.
    broken = [row for row, rows, places in zip(doubled, sample, restarts, strict=True) if len(places) and len(rows) > 2]
    restarted = len(broken) - broken.count(None)
    mostly = len(found) > 1 and 2 * len(found) * len(files) >= len(sample) * len(counts)
    if not mostly and restarted < max(2 if len(files) > 1 else 1, 0.6 * len(broken)):
        return []
    message = (
        f"{predictions.where(found[0])} seems to start a second run. In {len(found):,} of the "
        f"{counted(len(sample), 'file')} that were checked, the scores start again on the same objects. save_txt "
        "appends to existing files, and the repeated detections count as false positives. Empty the folder and export "
        "again."
    )
    return [Finding("appended-runs", message)]


def _second_run(predictions: Predictions, rows: Ints, restarts: Ints) -> int | None:
    """Return the row at which a file starts again, if its best detection so far is then found anew."""
    if len(rows) > 2 and not 0 < len(restarts) <= _MOST_RESTARTS:
        return None
    first, later = np.split(rows, restarts[:1] if len(restarts) else [1])
    best = first[predictions.scores[first].argmax()]
    twins = later[predictions.classes.index[later] == predictions.classes.index[best]]
    assert predictions.boxes is not None
    box, others = predictions.boxes[best], predictions.boxes[twins]
    if ((others == box).all(axis=1) & (predictions.scores[twins] == predictions.scores[best])).any():
        return None  # Exact copies are dropped, with a note.
    iou = box_iou(to_xywh(others, "cxcywh"), to_xywh(box[None], "cxcywh"), np.zeros(len(others), dtype=bool))
    return int(later[0]) if (iou > _TWIN_IOU).any() else None
