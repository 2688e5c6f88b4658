"""The `labels/*.txt` of Ultralytics and LibreYOLO: class index, shape in fractions, score, and perhaps a track id."""

from dataclasses import replace

import numpy as np

from cocobridge._formats.io.folders import entries
from cocobridge._formats.io.lines import SAMPLE_LINES, Lines, first_lines, holds_records, text_files
from cocobridge._formats.io.source import Source
from cocobridge._formats.predictions.appended import appended_runs
from cocobridge._formats.raw import Keys, Predictions, Reader
from cocobridge._formats.shapes.box_layout import is_yolo_line, score_is_last
from cocobridge._formats.shapes.yolo_lines import ROTATED_BOX, Skeleton, YoloLines, flat_skeleton
from cocobridge._model.arrays import Floats
from cocobridge._model.errors import InputError, counted
from cocobridge._model.findings import Finding
from cocobridge._model.options import InputOptions

_NO_SCORE = "no score column. Export again with save_conf=True."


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
            "the numbers do not tell whether the score comes last or first. Pass --format yolo for `class box score`, "
            "or --format text for `class score box`.",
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
    rows.refuse((extra != 1) & ~((extra == 2) & tracked), f"expected a class, {shape}, a score and perhaps a track id.")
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
        "than the model's, most of all on small objects. For the masks themselves, export with save_json=True."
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
    """Read with the wrong stride, points mix x, y and visibility, and so lie further apart."""
    with np.errstate(invalid="ignore", over="ignore"):
        return float(points.std(axis=1).mean())


PREDICTIONS = Reader(_recognises_predictions, _read_predictions)
