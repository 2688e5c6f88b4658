"""What the explorer serves about a task other than detection. Pictures are drawn when they are asked for."""

import socket
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

from flask import abort

from cocobridge._commands.several import gather_findings
from cocobridge._commands.slices import score_slices
from cocobridge._core.errors import OptionError
from cocobridge._report.html import render
from cocobridge._report.packing import pack
from cocobridge._report.photos import missing_photos
from cocobridge._report.server import Explorer, application
from cocobridge._report.tasks import tables
from cocobridge._report.tasks.pictures import photos_of, views
from cocobridge._tasks.common.base import KEEPS_NO_PREDICTIONS
from cocobridge._tasks.common.scoring import SampleRun

_SIDES = {"small": 360, "large": 2048}


def serve_task(listener: socket.socket, by_name: Mapping[str, SampleRun], by: Sequence[str]) -> Explorer:
    runs = list(by_name.values())
    pairs = [run.paired.by_name() for run in runs if run.paired]
    if len(pairs) < len(runs):
        raise OptionError(KEEPS_NO_PREDICTIONS)
    task, names = runs[0].task, list(map(str, runs[0].units.ids))
    photos, outside = photos_of(runs[0], names)
    found = [*gather_findings({name: run.result for name, run in by_name.items()}), *outside]
    if folder := task.options.image_dir:
        found += missing_photos([name for name in names if photos[name] is None], len(names), folder)
    key, columns = task.per_unit_metric, [{"name": name, **_columns(run)} for name, run in by_name.items()]
    packed = pack({"key": key, "less_is_better": task.metric_set().lower_is_better(key), "runs": columns})
    shown = [
        {"name": name, "result": run.result, "classes": tables.classes(run.result)}
        | {"slices": tables.slices(run.result, score_slices(run, by, 0, 0))}
        for name, run in by_name.items()
    ]
    page = render("task_explorer.html", runs=shown, task=task, images=len(names), noticed=found)
    app = application(page, packed)

    @app.get("/views/<int:run>/<int:image>/<any(small, large):side>")
    @lru_cache(maxsize=100)
    def send_views(run: int, image: int, side: str) -> dict[str, Any]:
        if run >= len(runs) or image >= len(names):
            abort(404)
        return views(runs[run].task, pairs[run][names[image]], photos[names[image]], _SIDES[side])._asdict()

    return Explorer(app, listener, [f"{name}: {run.description}" for name, run in by_name.items()], found)


def _columns(run: SampleRun) -> dict[str, Any]:
    """Return each image's metrics, and its own share of the confusion matrix, for the page to filter and sort by."""
    tally = run.tally
    return {
        "images": tally.per_image["image"].tolist(),
        "figures": {
            key: column.tolist() if column.dtype == object else column.astype(float)
            for key, column in tally.per_image.items()
            if key != "image"
        },
        "ids": list(tally.classes),
        "classes": list(tally.classes.values()),
        "cells": {key: getattr(tally, key) for key in ("image", "truth", "predicted", "count")},
    }
