"""Run a model over a data set, save the run, and score it."""

import io
import sys
import time
from collections.abc import Callable
from contextlib import nullcontext, redirect_stderr, redirect_stdout
from dataclasses import dataclass, replace
from typing import Any

from cocobridge._core.advice import flag
from cocobridge._core.collector import collector_paused
from cocobridge._core.findings import Finding
from cocobridge._core.options import PathLike
from cocobridge._core.parallel.workers import working
from cocobridge._inference import data_sets, places
from cocobridge._inference.adapters.base import Adapter
from cocobridge._inference.detections import DetectionWork
from cocobridge._inference.job import Job, Validation, Work
from cocobridge._inference.models import open_model
from cocobridge._inference.options import OUTPUTS, InferenceOptions
from cocobridge._tasks import DEFAULT


@dataclass(frozen=True, kw_only=True)
class Request:
    """The arguments of `val`, grouped by what they affect."""

    model: Any
    model_type: str | None
    config: PathLike | None
    inference: InferenceOptions
    data: Any
    split: str | None
    allow_download_scripts: bool
    task_named: Callable[[str], Any]
    """Sets up the model's task with the caller's options."""
    place: places.Place
    about: dict[str, Any]
    """What describes the run in its sidecar."""
    verbose: bool


def validate(request: Request) -> Validation:
    """Run the validation. What the frameworks print is sent to stderr, since stdout is for results."""
    data_sets.check_data(request.data)
    with nullcontext() if request.verbose else redirect_stderr(io.StringIO()), redirect_stdout(sys.stderr):
        return _validate(request)


def _validate(request: Request) -> Validation:
    model, name = request.model, places.model_name(request.model)
    adapter = open_model(model, request.model_type, request.config, request.inference)
    split, root = request.split, request.place.root
    data = data_sets.locate(request.data, split, adapter, root, allow_scripts=request.allow_download_scripts)
    work = _work(request, adapter, name, data)
    with request.place.reserved(name, work.suffix) as output:
        weights = places.model_files(model)
        work.prepare(output, [request.config, model, *weights], request.about)
        job = Job(adapter, work)
        key = places.run_key(model, request.config, adapter, work.pictures, work.identity)
        stem = output.with_name(f"{output.name.removesuffix(work.suffix)}.partial-{key}")
        journal = job.run(stem, recognised=bool(weights))
        start = time.perf_counter()
        with working(request.inference.workers), collector_paused():
            result = work.finish(journal)
        journal.path.unlink(missing_ok=True)

    more = {"output": str(result.output), "sidecar": str(result.sidecar), "resumed": job.resumed}
    more |= {"speed": job.speed(time.perf_counter() - start), "split": split or "val"}
    more |= {"model": name, "device": adapter.settings()["device"]}
    told = {each.code for each in result._findings}
    before = (each for each in (*work.part.findings(), *work.findings) if each.code not in told)
    found = (*adapter.findings(), *_unused(request, adapter), *before, *result._findings)
    return replace(result._with(more), _findings=found)


def _work(request: Request, adapter: Adapter, name: str, data: Any) -> Work:
    if adapter.task in OUTPUTS:
        return DetectionWork(adapter, name, data, request.task_named(DEFAULT))
    from cocobridge._inference.other_tasks import OtherTaskWork

    return OtherTaskWork(adapter, name, data, request.task_named(adapter.task))


def _unused(request: Request, adapter: Adapter) -> list[Finding]:
    given = [name for name in ("conf", "iou", "max_det") if getattr(request.inference, name) is not None]
    if adapter.task in (*OUTPUTS, "points") or not given:
        return []
    message = f"{', '.join(map(flag, given))} had no effect, because the task is {adapter.task}."
    return [Finding("option-unused", message, dict.fromkeys(given))]
