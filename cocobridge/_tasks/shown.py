"""A task's tables as plain values, for the terminal and the pages."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from cocobridge._model.tables import Tabular, records
from cocobridge._tasks.result import TaskOutput, TaskResult


def as_plain(output: TaskOutput) -> Mapping[str, Any]:
    """Return the values and tables of `to_dict()` with the infinite figures kept, as the DataFrames have them."""
    return Tabular._body(output)


def image_columns(result: TaskResult) -> dict[str, Any]:
    """Return each image's figures, and its own share of the confusion matrix, for a page to filter and sort by."""
    tally = result._tally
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


def worst_images(result: TaskResult, most: int) -> list[dict[str, Any]]:
    """Rank by the task's figure of an image, which may be infinite."""
    table, key = result._tables["per_image"], result._task.of_an_image
    order = np.argsort(-table[key] if key in result._task.errors else table[key], kind="stable")
    order = order[~np.isnan(table[key][order])][:most]
    rows = records({name: column[order] for name, column in table.items() if name != "top5"})
    if key == "rank":
        return [row | {key: int(row[key]) if math.isfinite(row[key]) else "not listed"} for row in rows]
    return rows
