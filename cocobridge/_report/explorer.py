"""What the explorer serves about detections. Everything is asked for by its number, and nothing by a path."""

import socket
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from threading import Lock
from typing import Any

import numpy as np
from flask import Flask, Response, abort, request

from cocobridge._commands.several import gather_findings
from cocobridge._io.annotations.pictures import find_photos
from cocobridge._report.html import render
from cocobridge._report.packing import pack, svg_paths
from cocobridge._report.photos import as_jpeg, missing_photos, size_of
from cocobridge._report.server import Explorer, application
from cocobridge._tasks.detection.evaluation import Evaluation
from cocobridge._tasks.detection.plotted import score_range
from cocobridge._tasks.detection.scenes import Part, scene_tables, shapes_of, suspects_of

_SIDES = {"small": 800, "large": 4096}


def serve_detections(
    listener: socket.socket, ground_truth: Any, runs: Sequence[Evaluation], by: Sequence[str]
) -> Explorer:
    first = runs[0]
    paths, outside = find_photos(ground_truth, first.gt, first.options)
    missing = [str(first.gt.images.called(image)) for image, path in enumerate(paths) if path is None]
    found = [
        *gather_findings({run.name: run.result for run in runs}),
        *outside,
        *missing_photos(missing, len(paths), first.options.image_dir),
    ]
    tables = scene_tables(runs, by, Part.whole(runs))
    packed = pack(tables | {"photographed": np.array([path is not None for path in paths], dtype=bool)})
    app = application(render("explorer.html", runs=runs, noticed=found, scores=score_range(runs)), packed)
    shapes, computing = shapes_of(runs), Lock()
    suspects = cache(suspects_of)

    @app.get("/outlines/<int:table>")
    def send_outlines(table: int) -> list[tuple[str, str]]:
        rows = request.args.getlist("row", int)
        if table >= len(shapes) or not all(0 <= row < len(shapes[table]) for row in rows):
            abort(404)
        with computing:
            return [svg_paths(first.geometry.outline(shapes[table], row)) for row in rows]

    @app.get("/suspects/<int:run>")
    def send_suspects(run: int) -> list[dict[str, Any]]:
        with computing:
            return suspects(runs[run]) if run < len(runs) else abort(404)

    _add_photos(app, paths)
    return Explorer(app, listener, [f"{run.name}: {run.description}" for run in runs], found)


def _add_photos(app: Flask, paths: Sequence[Path | None]) -> None:
    def path_of(image: int) -> Path:
        return (paths[image] if image < len(paths) else None) or abort(404)

    @app.get("/photos/<int:image>/size")
    def send_size(image: int) -> dict[str, Any]:
        return {"size": size_of(path_of(image))}

    @app.get("/photos/<int:image>/<any(small, large):side>")
    def send_photo(image: int, side: str) -> Response:
        """The browser may keep it, since the page's addresses differ from one start to the next."""
        data = as_jpeg(path_of(image), _SIDES[side]) or abort(404)
        return Response(data, mimetype="image/jpeg", headers={"Cache-Control": "private, max-age=600"})
