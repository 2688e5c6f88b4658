"""The examples that go into a report: as many images as keep the file small enough to mail."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from cocobridge._core.errors import counted
from cocobridge._core.findings import Finding
from cocobridge._core.progress import track
from cocobridge._report.html import data_url
from cocobridge._report.packing import compressed
from cocobridge._report.photos import PhotoSet
from cocobridge._report.presentations.base import Gallery

MOST_BYTES = 9_800_000
_SIDES = (960, 720, 560, 420, 320, 240, 160)


class Sample(NamedTuple):
    tables: str
    photos: Sequence[dict[str, Any] | None]
    drawings: Sequence[str]
    """There is one for each image, as for `photos`. The drawings and the tables are `compressed`."""
    findings: list[Finding]
    has_photos: bool = False


class _Pictures(NamedTuple):
    photo: dict[str, Any] | None
    drawings: str

    @property
    def size(self) -> int:
        return len(str(self))


def sample(shown: Gallery, photos: PhotoSet | None, room: int) -> Sample:
    """Choose examples that fit into `room` bytes. Photos and maps get at least two thirds, and shrink to fit."""
    images, needed = shown.example_images()
    limit = room // 3 if photos or shown.has_drawings else room
    while (size := len(tables := compressed(shown.tables(images)))) > limit and images:
        images = images[: int(len(images) * 0.9 * limit / size)]
    room, step, pictures = room - size, 0, {}
    for done, image in enumerate(track(images, "Drawing examples")):
        share = room // (len(images) - done)
        while (drawn := _pictures(shown, photos, image, _SIDES[step])).size > share and step < len(_SIDES) - 1:
            step += 1
        step = max(step - (2 * drawn.size < share), 0)  # Images are alike, so the next starts near this one's size.
        if (room := room - drawn.size) < 0:
            tables = compressed(shown.tables(images[:done]))
            break
        pictures[image] = drawn
    found = photos.findings() if photos else []
    if len(pictures) < needed:
        message = (
            f"It takes {counted(needed, 'example')} to show every class, but the report has room for only "
            f"{len(pictures):,}. Use `cocobridge explore` to see them all."
        )
        found.append(Finding("examples-cut", message))
    in_order = [pictures[image] for image in sorted(pictures)]
    return Sample(tables, [each.photo for each in in_order], [each.drawings for each in in_order], found, bool(photos))


def _pictures(shown: Gallery, photos: PhotoSet | None, image: int, side: int) -> _Pictures:
    photo = None
    if photos and not shown.draws_photos:
        data = photos.jpeg(image, side, quality=70)
        photo = photos.about(image) | ({"url": data_url("image/jpeg", data)} if data else {})
    if not shown.has_drawings:
        return _Pictures(photo, "")
    return _Pictures(photo, compressed({"runs": shown.drawings(range(len(shown.names)), image, side, photos)}))
