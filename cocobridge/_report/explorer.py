"""The routes that the explorer serves, for any task. Everything is requested by number, and nothing by path."""

import math
import socket
from collections.abc import Sequence
from threading import Lock
from typing import Any, TypeVar

from flask import Flask, Response, abort, request

from cocobridge._commands.several import gather_findings
from cocobridge._report.html import render
from cocobridge._report.packing import pack
from cocobridge._report.photos import PhotoSet
from cocobridge._report.presentations.base import Presentation
from cocobridge._report.server import Explorer, application

T = TypeVar("T")

_SIDES = {"small": 800, "large": 4096}
_SIDES_OF_MAPS = {"small": 480, "large": 2048}


def serve(listener: socket.socket, shown: Presentation[Any]) -> Explorer:
    shown.check_explorable()
    photos, runs, computing = shown.photos(for_a_file=False), list(shown), Lock()
    found = [*gather_findings(shown.results), *(photos.findings() if photos else ())]
    tables = shown.tables(None) | {"has_photos": bool(photos and photos.are_expected and not shown.draws_photos)}
    app = application(render("explorer.html", shown=shown, noticed=found), pack(tables))

    @app.get("/slices/<int:run>")
    def send_slices(run: int) -> Response:
        threshold = request.args.get("threshold", math.nan, float)
        with computing:
            return _packed(shown.slice_counts(_numbered(runs, run), threshold))

    @app.get("/drawings/<int:image>/<any(small, large):side>")
    def send_drawings(image: int, side: str) -> Response:
        sides = [_numbered(range(len(runs)), run) for run in request.args.getlist("run", int)]
        _numbered(range(len(shown.examples)), image)
        return _packed({"runs": shown.drawings(sides, image, _SIDES_OF_MAPS[side], photos)})

    @app.get("/details/<name>/<int:number>")
    def send_details(name: str, number: int) -> Response:
        rows = request.args.getlist("row", int)
        with computing:
            answer = shown.details(name, number, rows) if min(rows, default=0) >= 0 else None
        return abort(404) if answer is None else _packed({name: answer})

    if photos:
        _add_photos(app, photos)
    read = [f"{name}: {result._values['input']}" for name, result in shown.results.items()]
    return Explorer(app, listener, read, found)


def _add_photos(app: Flask, photos: PhotoSet) -> None:
    images = range(len(photos.paths))

    @app.get("/photos/<int:image>/size")
    def send_size(image: int) -> dict[str, Any]:
        return photos.about(_numbered(images, image))

    @app.get("/photos/<int:image>/<any(small, large):side>")
    def send_photo(image: int, side: str) -> Response:
        """The browser may cache a photo, since the page's addresses differ from one start to the next."""
        data = photos.jpeg(_numbered(images, image), _SIDES[side]) or abort(404)
        return Response(data, mimetype="image/jpeg", headers={"Cache-Control": "private, max-age=600"})


def _numbered(values: Sequence[T], number: int) -> T:
    return values[number] if 0 <= number < len(values) else abort(404)


def _packed(tables: dict[str, Any]) -> Response:
    return Response(pack(tables), mimetype="application/octet-stream")
