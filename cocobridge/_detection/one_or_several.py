"""Read the predictions of a command that takes one run as well as several."""

from collections.abc import Mapping
from typing import Any

from cocobridge._detection.evaluation import Evaluation, Scoring
from cocobridge._detection.given import is_evaluator
from cocobridge._detection.several import RunOptions, RunThreshold, by_name, load_runs
from cocobridge._model.errors import InputError, OptionError
from cocobridge._model.options import InputOptions, is_path


def runs_among(predictions: Any) -> dict[str, Any]:
    """Tell several runs from one that is itself a list of records, or a data set's dict."""
    if isinstance(predictions, Mapping):
        several = bool(predictions) and "annotations" not in predictions
    else:
        first = predictions[:2] if isinstance(predictions, list | tuple) else ()
        several = any(is_path(each) or is_evaluator(each) for each in first)
    return by_name(predictions if several else [predictions])


def load_among(
    ground_truth: Any,
    predictions: Any,
    options: InputOptions,
    scoring: Scoring,
    score_threshold: RunThreshold,
    run_options: RunOptions | None,
) -> list[Evaluation]:
    """If a list that was taken for one run cannot be read, say how to give several."""
    sources = runs_among(predictions)
    try:
        return load_runs(ground_truth, sources, options, scoring, score_threshold, run_options)
    except InputError as error:
        listed = isinstance(predictions, list | tuple) and len(predictions) > len(sources)
        if not listed or isinstance(error, OptionError) or isinstance(predictions[0], Mapping):
            raise
        advice = 'A list that holds no path is one run. Give several as a dict by name: {"old": old, "new": new}.'
        raise type(error)(f"{error.args[0]} {advice}", code=error.code, fix=error.fix) from error
