"""YOLO ground truth: a data.yaml, Darknet's .data, or a folder of labels. Sizes come from the images' headers."""

import numpy as np

from cocobridge._formats.annotations.numbering import image_fields, numbered_class_fields
from cocobridge._formats.annotations.yolo_layout import Layout, Sample, description, find_layout
from cocobridge._formats.io.image_files import image_size
from cocobridge._formats.io.lines import holds_records, read_files, read_lines
from cocobridge._formats.io.source import Source
from cocobridge._formats.raw import Annotations, ImageEntry
from cocobridge._formats.shapes.box_layout import is_yolo_line
from cocobridge._formats.shapes.yolo_lines import Skeleton, YoloLines, flat_skeleton
from cocobridge._model.errors import InputError, InputNotFoundError, InputWarning
from cocobridge._model.options import InputOptions
from cocobridge._model.progress import track


def recognises(source: Source) -> bool:
    if source.path is not None and description(source.path):
        return True
    return holds_records(source) and bool((lines := read_lines(source)).words) and lines.mostly(is_yolo_line)


def read(source: Source, options: InputOptions) -> Annotations:
    if source.path is None:
        raise InputError(f"{source.name} is not a path. Give a data.yaml, or a folder of labels.")
    if options.image_dir is not None and not Source(options.image_dir).is_folder:
        raise InputNotFoundError(f"{options.image_dir} is not a folder. Pass --image-dir with that of the images.")
    return read_layout(source, find_layout(source.path, options), options)


def read_layout(source: Source, layout: Layout, options: InputOptions) -> Annotations:
    if not layout.samples:
        raise InputError(f"{source.name} has no images and no labels in this split. Check its paths, or pass --split.")
    present = [(sample, sample.image) for sample in layout.samples if sample.image]
    strays = read_files((sample.label, sample.name) for sample in layout.samples if sample.label and not sample.image)
    lines = read_files((sample.label, str(index)) for index, (sample, _) in enumerate(present) if sample.label)
    rows = YoloLines(lines if present else strays)
    skeleton = layout.skeleton or _skeleton(rows, options)
    _check_lengths(rows, skeleton)
    if not present:
        raise InputError(
            f"{source.name}: YOLO labels are fractions of their images, and none of those was found, so boxes and size "
            "ranges are unknown. Pass --image-dir with the folder of the images."
        )
    sized = [ImageEntry(0, sample.name, *image_size(path)) for sample, path in track(present, "Reading image sizes")]
    stray_labels = {None, *strays.paths}  # Without files such as classes.txt.
    absent = [sample for sample in layout.samples if not sample.image and sample.label in stray_labels]
    if not lines.paths and strays.words:
        raise InputError(
            f"{strays.paths[0]} has no image of that name, nor has any other label file; one image is {present[0][1]}. "
            "Pass --image-dir with the folder that directly holds the labelled images."
        )
    polygon = (rows.counts > 4) & (skeleton is None)
    return Annotations(
        source=source.name,
        where=lines.where,
        **image_fields(sized, [int(lines.stems[file]) for file in lines.file]),
        **numbered_class_fields(rows.classes.tolist(), layout.names, lines.where),
        **rows.shapes(rows.counts, polygon, skeleton, fractions=options.gt_relative is not False),
        warnings=tuple(_absent(source, absent)),
    )


def _skeleton(rows: YoloLines, options: InputOptions) -> Skeleton | None:
    """Without `kpt_shape`, keypoints show by their visibility, which is 0, 1 or 2, or by lying in their boxes."""
    count = rows.usual_count
    if count > 4 and (count - 4) % 3 == 0:
        visibility = rows.table(count, rows.counts == count)[:, 6::3]
        if np.isin(visibility, (0, 1, 2)).all() and (
            count % 2 or (visibility == 2).any() or options.shape == "keypoints"
        ):
            return Skeleton((count - 4) // 3, 3)
    flat = flat_skeleton(options)
    if options.shape == "keypoints" and count == flat.length:
        return flat
    return None if options.shape == "masks" or count % 2 else rows.evident_skeleton([Skeleton((count - 4) // 2, 2)])


def _check_lengths(rows: YoloLines, skeleton: Skeleton | None) -> None:
    swapped = "If the last number is a score, these are predictions: give the ground truth first."
    if skeleton:
        rows.refuse(
            rows.counts != skeleton.length,
            f"expected a class, a box and {skeleton.points} keypoints of {skeleton.numbers} numbers each.",
        )
    else:
        rows.refuse(rows.counts < 4, "expected a class and the four numbers of a box.")
        rows.refuse(rows.counts % 2 == 1, f"expected a class, then a box or a polygon's x y pairs. {swapped}")


def _absent(source: Source, samples: list[Sample]) -> list[InputWarning]:
    if not samples:
        return []
    message = (
        f"{len(samples):,} images that {source.name} lists or has labels for are not on disk, such as "
        f"{samples[0].name!r}. They are left out, as in Ultralytics. Restore them, or pass --image-dir."
    )
    return [InputWarning("images-absent", message)]
