"""JSON Lines: any format that is a JSON list, with a record on each line."""

from dataclasses import replace

from cocobridge._core.options import InputOptions
from cocobridge._core.places import LineNamer, RecordNamer
from cocobridge._io.files.json_files import JsonLines, is_json_lines
from cocobridge._io.files.source import Source
from cocobridge._io.raw import Predictions
from cocobridge._io.registry import read_predictions_in

recognises = is_json_lines


def read(source: Source, options: InputOptions) -> Predictions:
    listed = JsonLines(source)
    found = read_predictions_in(listed, replace(options, format=None) if options.format == "jsonl" else options)
    if isinstance(found.where, RecordNamer) and len(found.scores) == len(listed.lines):
        return replace(found, where=LineNamer([source.name], None, listed.lines))
    return found
