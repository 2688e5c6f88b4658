"""Open Images' table of boxes, which is in fractions and does not give the sizes of its images."""

from dataclasses import replace

from cocobridge._formats.annotations.csv import _read_truth, _recognises_truth, table_in
from cocobridge._formats.io.source import Source
from cocobridge._formats.raw import Annotations, Reader
from cocobridge._formats.tables.delimited import plain
from cocobridge._formats.tables.named_columns import OPEN_IMAGES_COLUMNS, open_table
from cocobridge._model.findings import Finding
from cocobridge._model.options import InputOptions


def _recognises_open_images(source: Source) -> bool:
    return _recognises_truth(source) and set(map(plain, open_table(table_in(source)).header)) >= OPEN_IMAGES_COLUMNS


def _read_open_images(source: Source, options: InputOptions) -> Annotations:
    """Overlaps are the same in fractions as in pixels, so boxes can be scored on images of 1 x 1."""
    raw = _read_truth(source, options, "open-images")
    if options.shape != "boxes" or options.image_dir or not raw.relative or any(each.width for each in raw.image_list):
        return raw
    message = (
        f"{raw.source} is in fractions of images whose sizes are unknown, so there are no metrics by object size. For "
        "those, pass --image-dir with the folder of the images."
    )
    images = [entry._replace(width=1, height=1) for entry in raw.image_list]
    return replace(
        raw, image_list=images, true_areas=False, findings=(*raw.findings, Finding("sizes-unknown", message))
    )


OPEN_IMAGES = Reader(_recognises_open_images, _read_open_images)
