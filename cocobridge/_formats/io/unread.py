"""Say what an input is that no reader takes, and how to turn it into one that some reader does."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from cocobridge._formats.io.folders import files_in
from cocobridge._formats.io.source import ZIP_MAGIC, Source
from cocobridge._model.errors import InputError

_ARCHIVES = (".zip", ".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tar.xz", ".7z", ".rar")
_SAMPLE_FILES = 10


class UnreadFormat(NamedTuple):
    title: str
    suffix: str
    """Empty for a single file of any name."""
    mark: bytes
    """A pattern that the start of such a file has."""
    advice: str


UNREAD = (
    UnreadFormat(
        "darkflow's JSON (topleft, bottomright)",
        ".json",
        rb'"topleft"\s*:',
        "In its folder, run `jq -c '.[] | {image_id: input_filename, category_id: .label, score: .confidence, bbox: "
        "[.topleft.x, .topleft.y, .bottomright.x - .topleft.x, .bottomright.y - .topleft.y]}' *.json > dt.jsonl`, and "
        "give that file.",
    ),
    UnreadFormat(
        "a keras-yolo list (one image a line)",
        ".txt",
        rb"(?im)^[^\n]+\.(jpe?g|png|bmp)( -?[\d.]+(,-?[\d.]+){4})+\s*$",
        'Make a table of it: `awk \'BEGIN {print "image,xmin,ymin,xmax,ymax,class"} NF == 1 {print $1 ",,,,,"} '
        '{for (i = 2; i <= NF; i++) print $1 "," $i}\' LIST > gt.csv`.',
    ),
    UnreadFormat(
        "a WIDER FACE list",
        ".txt",
        rb"(?i)\A[^\n]+\.(jpe?g|png)\s*\n\d+\s*\n-?\d+( -?\d+){3}",
        'Make a table of it: `awk \'BEGIN {print "image,x,y,w,h,class,difficult"} /\\./ {image = $1} NF > 3 '
        '{print image "," ($3 ? $1 "," $2 "," $3 "," $4 : ",,,") ",face," $8}\' LIST > gt.csv`.',
    ),
    UnreadFormat(
        "LabelMe XML (<polygon> of <pt>)",
        ".xml",
        rb"<polygon>[\s\S]*?<pt>",
        'For a table of its boxes, run in its folder `python3 -c "import glob, xml.etree.ElementTree as E; '
        "print('image,class,x1,y1,x2,y2'); [print(r.findtext('filename').strip(), o.findtext('name').strip(), "
        "*(f(float(p.text) for p in o.iterfind('polygon/pt/' + a)) for f in (min, max) for a in 'xy'), sep=',') "
        "for r in map(E.parse, glob.glob('*.xml')) for o in r.iterfind('object[polygon]') "
        "if o.findtext('deleted') != '1']\" > gt.csv`.",
    ),
    UnreadFormat(
        "Create ML's JSON",
        ".json",
        rb'"annotations"\s*:[\s\S]*"coordinates"\s*:\s*\{',
        'Make a table of it: `jq -r \'"image,class,cx,cy,w,h", (.[] | .image as $i | (.annotations[0] // {}), '
        ".annotations[1:][] | [$i, .label, (.coordinates | .x, .y, .width, .height)] | @csv)' FILE > gt.csv`.",
    ),
    UnreadFormat(
        "Darknet's console output",
        "",
        rb"%\s+\(left_x:",
        "Run it again with `-out result.json`, or read it as a log: `--percent-scores --pattern '(?P<image>[^ :]+): "
        r"Predicted in|(?P<class>.+): (?P<score>\d+)%\s+\(left_x: *(?P<x>\S+) +top_y: *(?P<y>\S+) +width: *(?P<w>\S+) "
        r"+height: *(?P<h>\d+)'`.",
    ),
    UnreadFormat("VoTT's JSON", ".json", rb'"assets?"\s*:\s*\{[\s\S]*"boundingBox"', "Export from VoTT as CSV."),
    UnreadFormat(
        "VIA's CSV", ".csv", rb"region_shape_attributes", "Load it in VIA, and export the annotations as JSON."
    ),
    UnreadFormat("Label Studio's CSV", ".csv", rb'""original_width""', "Export from Label Studio as JSON."),
)


def refuse_archive(source: Source) -> None:
    name = source.name.lower()
    if source.is_file and name.endswith((".xlsx", ".ods")):
        raise InputError(f"{source.name} is a spreadsheet. Save it as CSV.")
    if source.is_file and (name.endswith(_ARCHIVES) or source.head.startswith(ZIP_MAGIC)) and not _is_pickle(source):
        raise InputError(f"{source.name} is an archive. Unpack it, and give the file or folder inside.")


def refuse_unread(source: Source) -> None:
    """Call this once reading has failed, since it names the cause better than a reader that tried."""
    if source.path is None:
        return
    files: Iterable[Source]
    for known in UNREAD:
        if source.is_folder:
            files = map(Source, files_in(source.path, {known.suffix})[:_SAMPLE_FILES])
        else:
            files = [source] if source.name.lower().endswith(known.suffix) else []
        if any(re.search(known.mark, file.head[: 2**13]) for file in files):
            raise InputError(f"{source.name} is {known.title}, which is not read. {known.advice}") from None


def _is_pickle(source: Source) -> bool:
    """`torch.save` writes a zip file."""
    return not source.name.lower().endswith(_ARCHIVES[1:]) and source.is_pickle
