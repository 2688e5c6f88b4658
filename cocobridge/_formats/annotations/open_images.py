"""Open Images' table of boxes, which is in fractions and does not give the sizes of its images."""

from dataclasses import replace

from cocobridge._formats.annotations import csv
from cocobridge._formats.io.source import Source
from cocobridge._formats.raw import Annotations
from cocobridge._formats.tables.delimited import plain
from cocobridge._formats.tables.named_columns import OPEN_IMAGES, open_table
from cocobridge._model.findings import Finding
from cocobridge._model.options import InputOptions


def recognises(source: Source) -> bool:
    return csv.recognises(source) and set(map(plain, open_table(csv.table_in(source)).header)) >= OPEN_IMAGES


def read(source: Source, options: InputOptions) -> Annotations:
    """Overlaps are the same in fractions as in pixels, so boxes can be scored on images of 1 x 1."""
    raw = csv.read(source, options, "open-images")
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
