"""What the explorer serves about a task other than detection. Pictures are drawn when they are asked for."""

import socket
from functools import lru_cache
from typing import Any

from flask import abort

from cocobridge._report.html import render
from cocobridge._report.packing import pack
from cocobridge._report.photos import missing_photos
from cocobridge._report.server import Explorer, application
from cocobridge._report.tasks import tables
from cocobridge._report.tasks.page import runs_among
from cocobridge._report.tasks.pictures import photos_of, views
from cocobridge._tasks.several import findings_of, open_runs, score_runs
from cocobridge._tasks.shown import as_plain, image_columns

_SIDES = {"small": 360, "large": 2048}


def serve_task(
    listener: socket.socket, task: str, ground_truth: Any, predictions: Any, run_options: Any = None, **options: Any
) -> Explorer:
    opened = open_runs(task, ground_truth, runs_among(predictions), run_options, options)
    results, runs = score_runs(opened), list(opened.values())
    columns = [{"name": name, **image_columns(result)} for name, result in results.items()]
    names, first = columns[0]["images"], runs[0]
    photos, outside = photos_of(first, names)
    found = [*findings_of(results), *outside]
    if folder := first.task.options.image_dir:
        found += missing_photos([name for name in names if photos[name] is None], len(names), folder)
    pairs = [run.by_name() for run in runs]
    saved = {name: as_plain(result) for name, result in results.items()}
    key = first.task.of_an_image
    packed = pack({"key": key, "less_is_better": key in first.task.errors, "runs": columns})
    page = render(
        "task_explorer.html",
        runs=[{"name": name, "result": results[name], "classes": tables.classes(saved[name])} for name in results],
        task=first.task,
        images=len(names),
        noticed=found,
    )
    app = application(page, packed)

    @app.get("/views/<int:run>/<int:image>/<any(small, large):side>")
    @lru_cache(maxsize=100)
    def send_views(run: int, image: int, side: str) -> dict[str, Any]:
        if run >= len(runs) or image >= len(names):
            abort(404)
        return views(runs[run].task, pairs[run][names[image]], photos[names[image]], _SIDES[side])._asdict()

    return Explorer(app, listener, [f"{name}: {each['input']}" for name, each in saved.items()], found)
