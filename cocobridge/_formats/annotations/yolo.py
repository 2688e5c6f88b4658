"""YOLO ground truth: a data.yaml, Darknet's .data, or a folder of labels. Sizes come from the images' headers."""

from pathlib import Path

import numpy as np

from cocobridge._formats.annotations.numbering import image_fields, numbered_class_fields
from cocobridge._formats.annotations.yolo_labels import Sample
from cocobridge._formats.annotations.yolo_layout import Layout, description, find_layout
from cocobridge._formats.io.image_files import image_size, needs_images, without_suffix
from cocobridge._formats.io.lines import first_lines, holds_records, read_files
from cocobridge._formats.io.lists import may_be_header
from cocobridge._formats.io.source import Source
from cocobridge._formats.raw import Annotations, ImageEntry, Reader
from cocobridge._formats.shapes.box_layout import is_yolo_line
from cocobridge._formats.shapes.yolo_lines import Skeleton, YoloLines, flat_skeleton
from cocobridge._model.errors import InputError, InputNotFoundError, counted
from cocobridge._model.findings import Finding
from cocobridge._model.options import InputOptions
from cocobridge._model.progress import track


def _recognises_truth(source: Source) -> bool:
    if source.path is not None and description(source.path):
        return True
    return holds_records(source) and bool((lines := first_lines(source)).words) and lines.mostly(is_yolo_line)


def _read_truth(source: Source, options: InputOptions) -> Annotations:
    if source.path is None:
        raise InputError(f"{source.name} is not a path. Give a data.yaml, or a folder of labels.")
    if options.image_dir is not None and not Source(options.image_dir).is_folder:
        raise InputNotFoundError(
            f"{options.image_dir} is not a folder. Pass --image-dir with that of the images.", fix={"image_dir": ...}
        )
    return read_layout(source, find_layout(source.path, options), options)


def read_layout(source: Source, layout: Layout, options: InputOptions) -> Annotations:
    if not layout.samples:
        raise InputError(
            f"{source.name} has no images and no labels in this split. Check its paths, or pass --split.",
            fix={"split": ...},
        )
    present = [(sample, sample.image) for sample in layout.samples if sample.image]
    strays = read_files((sample.label, sample.name) for sample in layout.samples if sample.label and not sample.image)
    labelled = [(sample.label, str(index)) for index, (sample, _) in enumerate(present) if sample.label]
    rows = YoloLines(labelled if present else list(zip(strays.paths, strays.stems, strict=True)))
    skeleton = layout.skeleton or _true_skeleton(rows, options)
    _check_lengths(rows, skeleton)
    if not present:
        raise needs_images(
            f"{source.name}: YOLO labels are fractions of their images, and none of those was found, so boxes and size "
            "ranges are unknown."
        )
    sized = [ImageEntry(0, sample.name, *image_size(path)) for sample, path in track(present, "Reading image sizes")]
    stray_labels = {None, *strays.paths}  # Without files such as classes.txt.
    absent = [sample for sample in layout.samples if not sample.image and sample.label in stray_labels]
    if not labelled and strays.words:
        raise InputError(
            f"{strays.paths[0]} has no image of that name, nor has any other label file; one image is {present[0][1]}. "
            "Pass --image-dir with the folder that directly holds the labelled images.",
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
    """Without `kpt_shape`, keypoints show by their visibility, which is 0, 1 or 2, or by lying in their boxes."""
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
            f"{source.name} lists or has labels for {counted(len(absent), 'image')} not on disk, such as "
            f"{absent[0].name!r}. They are left out, as in Ultralytics. Restore them, or pass --image-dir."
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
        f"{pairs[0][0]} is taken for the labels of {pairs[0][1].name}, though their names differ in letter case "
        f"({counted(len(pairs), 'such file')}). On Linux, Ultralytics finds no labels for such an image. Rename it."
    )
    return [Finding("letter-case", message)]


def _header(source: Source, names: dict[int, str] | None, rows: YoloLines) -> list[Finding]:
    """A header that is taken for the first name leaves the last number unused."""
    if not names or not may_be_header(names.get(0, "")) or rows.classes.max(initial=0) >= max(names):
        return []
    message = (
        f"The class names of {source.name} start with {names[0]!r}, and no object is of the last class, "
        f"{names[max(names)]!r}. If the first is a header, every name is off by one: remove that line."
    )
    return [Finding("names-header", message)]


GROUND_TRUTH = Reader(_recognises_truth, _read_truth)
