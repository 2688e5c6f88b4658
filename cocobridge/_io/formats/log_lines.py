"""Detections among other lines in a log: `detect out: class : score : x1 y1 x2 y2 : image`, Darknet's, or --pattern."""

import re
from collections import Counter
from dataclasses import replace

from cocobridge._core.advice import flag
from cocobridge._core.errors import InputError, OptionError, counted, excerpt
from cocobridge._core.findings import Finding
from cocobridge._core.options import InputOptions
from cocobridge._io.files.source import Source
from cocobridge._io.files.words import numbered, split
from cocobridge._io.formats.csv import read_table
from cocobridge._io.raw import Keys, Predictions
from cocobridge._io.tables.boxes import Roles
from cocobridge._io.tables.delimited import plain
from cocobridge._io.tables.table import Table

_MARKER = re.compile(r"detect\s+out\b\s*(?::|$|(?=[^:]{1,80}:\s*[\d.]+\s*:))", re.IGNORECASE)
_COLUMNS = ("class", "score", "x1", "y1", "x2", "y2", "image")
_DARKNET = re.compile(
    r"^(?:Enter Image Path: *)*(?P<image>.+): Predicted in|^(?P<class>.+): (?P<score>\d+)%\s+"
    r"\(left_x: *(?P<x>\S+) +top_y: *(?P<y>\S+) +width: *(?P<w>\S+) +height: *(?P<h>[^\s)]+)"
)
"""What `darknet detector test -ext_output` prints."""
_TERMINAL_CODES = re.compile(r"\x1b\[[0-9;]*[A-Za-z]|\x00")

Numbered = list[tuple[int, str]]


def read(source: Source, options: InputOptions) -> Predictions:
    if not source.is_file:
        raise InputError(f"{source.name} is not a file. Give the log itself.")
    # Other lines may hold any bytes. A detection with an invalid byte fails later, so replacing them is safe.
    lines = numbered(_TERMINAL_CODES.sub("", source.data.decode(errors="replace")))
    if options.pattern is not None:
        return _read_pattern(source, lines, _compile(options.pattern), options)
    if any("(left_x:" in line for _, line in lines):
        in_percent = _read_pattern(source, lines, _DARKNET, options)
        return in_percent if options.percent_scores else replace(in_percent, scores=in_percent.scores / 100)
    rows = [
        (number, _cells(part, f"{source.name} line {number}"))
        for number, line in lines
        if not line.startswith("#")
        for part in _MARKER.split(line)[1:]
    ]
    return _predictions(source, _COLUMNS, rows, "has 'detect out:'", options)


def _cells(text: str, where: str) -> list[str]:
    parts = text.split(":", 3)  # The path comes last, and on Windows has a colon of its own.
    if len(parts) < 4 or len(corners := split(parts[2])) != 4:
        raise InputError(
            f"{where}: {excerpt(text.strip())} is not `class : score : x1 y1 x2 y2 : image`. Correct or remove the "
            f"line, or describe another layout with {flag('pattern')}.",
            fix={"pattern": ...},
        )
    return [parts[0], parts[1], *corners, parts[3]]


def _predictions(
    source: Source, header: tuple[str, ...], rows: list[tuple[int, list[str]]], sought: str, options: InputOptions
) -> Predictions:
    if not rows:
        raise InputError(
            f"No line of {source.name} {sought}. Pass {flag('pattern')} with a regular expression that matches its "
            "detections.",
            fix={"pattern": ...},
        )
    return read_table(Table.of_lines(source.name, header, rows), options)


def _compile(pattern: str) -> re.Pattern[str]:
    try:
        compiled = re.compile(pattern)
    except (re.error, OverflowError, RecursionError) as error:
        raise OptionError(f"{flag('pattern')} is not a regular expression: {error}.", fix={"pattern": ...}) from error
    if lacking := Roles.among(compiled.groupindex).lacking():
        raise OptionError(
            f"{flag('pattern')} has no group for the {lacking}. Name each group, as in (?P<score>\\S+).",
            fix={"pattern": ...},
        )
    return compiled


def _read_pattern(source: Source, lines: Numbered, pattern: re.Pattern[str], options: InputOptions) -> Predictions:
    """A match of the image's group alone, in an alternative of the pattern, names the image of the lines after it."""
    header = tuple(pattern.groupindex)
    position = [plain(name) for name in header].index(Roles.among(header).image[0])
    rows, matches, unmatched, announced = [], [], [], [""]
    for number, line in lines:
        found = [match for match in pattern.finditer(line) if match.lastindex]
        if not found:
            unmatched.append((number, line))
        for match in found:
            cells = [match[name] or "" for name in header]
            if any(cells[:position] + cells[position + 1 :]):
                cells[position] = cells[position] or announced[-1]
                rows.append((number, cells))
                matches.append(match)
            elif cells[position].strip():
                announced.append(cells[position].strip())
    predictions = _predictions(source, header, rows, f"matches {flag('pattern')}", options)
    images = predictions.images
    known = set(map(str, images.values))
    idle = [name for name in dict.fromkeys(announced[1:]) if name not in known]
    return replace(
        predictions,
        images=Keys([*images.values, *idle], images.index),
        findings=(*predictions.findings, *_near_misses(source, matches, unmatched)),
    )


def _near_misses(source: Source, matches: list[re.Match[str]], unmatched: Numbered) -> list[Finding]:
    """Find lines that begin as detections do: with the same fixed words or, lacking those, a value seen there."""
    firsts = [min(span for name in match.re.groupindex if (span := match.span(name))[0] >= 0) for match in matches]
    leads = Counter(_without_numbers(match.string[:start]) for match, (start, _) in zip(matches, firsts, strict=True))
    lead = leads.most_common(1)[0][0]
    if re.search(r"[^\W\d]", lead):
        missed = [(number, line) for number, line in unmatched if _without_numbers(line).startswith(lead)]
    else:
        starts = tuple({_without_numbers(match.string[:end]) for match, (_, end) in zip(matches, firsts, strict=True)})
        missed = [(number, line) for number, line in unmatched if _without_numbers(line).startswith(starts)]
    if not missed:
        return []
    message = (
        f"{source.name} line {missed[0][0]} starts like a detection but does not match {flag('pattern')}: "
        f"{excerpt(missed[0][1])}. In all, {counted(len(missed), 'such line')} would be left out. Correct the log, or "
        "make the pattern more general."
    )
    return [Finding("unmatched-lines", message)]


def _without_numbers(text: str) -> str:
    """Make time stamps and counters alike."""
    return re.sub(r"\s*\d+", "0", text)
