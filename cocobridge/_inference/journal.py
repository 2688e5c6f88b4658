"""A record of each finished image, on disk at once, so that a run that is stopped or killed can go on."""

from collections.abc import Mapping
from pathlib import Path

import msgspec


class Journal:
    """A line of JSON per image. It is no format to keep: its name holds a hash of the release and of the run."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.finished: dict[int, bytes] = {}
        """Each record's JSON, by the image's index."""
        for line in path.read_bytes().splitlines() if path.is_file() else ():
            try:
                image, record = msgspec.json.decode(line, type=tuple[int, msgspec.Raw])
            except msgspec.DecodeError:
                continue  # Cut off when the run was killed: that image is done again.
            self.finished[image] = bytes(record)

    def add(self, records: Mapping[int, bytes]) -> None:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with self.path.open("ab") as file:
            file.writelines(b"\n[%d,%b]" % each for each in records.items())
        self.finished |= records
