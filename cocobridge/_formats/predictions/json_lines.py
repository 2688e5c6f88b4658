"""JSON Lines: any format that is a JSON list, with a record on each line."""

from dataclasses import replace

from cocobridge._formats.io.json_files import JsonLines, is_json_lines
from cocobridge._formats.io.source import Source
from cocobridge._formats.raw import Predictions
from cocobridge._formats.registry import read_predictions_in
from cocobridge._model.options import InputOptions
from cocobridge._model.places import LineNamer, RecordNamer

recognises = is_json_lines


def read(source: Source, options: InputOptions) -> Predictions:
    listed = JsonLines(source)
    found = read_predictions_in(listed, replace(options, format=None) if options.format == "jsonl" else options)
    if isinstance(found.where, RecordNamer) and len(found.scores) == len(listed.lines):
        return replace(found, where=LineNamer([source.name], None, listed.lines))
    return found
