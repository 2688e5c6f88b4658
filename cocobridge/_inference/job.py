"""One pass of a model over the images, which can be interrupted and resumed."""

import time
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Generator, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path
from typing import Any

import msgspec

from cocobridge._core.errors import InputError
from cocobridge._core.findings import Finding
from cocobridge._core.progress import track
from cocobridge._core.result import Result
from cocobridge._inference.adapters.base import Adapter, Batch
from cocobridge._inference.models import MODEL_FAILURES, reason
from cocobridge._inference.parts import Part
from cocobridge._inference.pictures import Picture
from cocobridge._tasks.detection.evaluation import Evaluation

_WORKERS, _IMAGES_AHEAD = 4, 16


class Journal:
    """A temporary file with a line of JSON per finished image. Its name hashes the release and the run."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.finished: dict[int, bytes] = {}
        """Each record's JSON, by the image's index."""
        for line in path.read_bytes().splitlines() if path.is_file() else ():
            try:
                image, record = msgspec.json.decode(line, type=tuple[int, msgspec.Raw])
            except msgspec.DecodeError:
                continue  # The line was cut off when the run was killed, so that image is predicted again.
            self.finished[image] = bytes(record)

    def add(self, records: Mapping[int, bytes]) -> None:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with self.path.open("ab") as file:
            file.writelines(b"\n[%d,%b]" % each for each in records.items())
        self.finished |= records


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Validation(Result):
    """The `Result` of `val`, which also says where the predictions were saved."""

    output: Path
    """The saved predictions: a file or a folder."""
    sidecar: Path
    """The path of the sidecar, a JSON file that records the model and settings behind the predictions."""
    results: dict[str, Result] = field(default_factory=dict)
    """In detection, a `Result` for each of the model's outputs, by IoU type."""
    _evaluation: Evaluation | None = None


class Work(ABC):
    """The steps of a run that differ between tasks."""

    part: Part
    pictures: Sequence[Picture]
    """The images in `part`. In this class, an image is always given as its index into these."""
    findings: Sequence[Finding] = ()
    """The notes and warnings that were found before the model ran."""
    suffix: str
    """The output's suffix, which is empty for a folder."""
    identity: object = None
    """Anything besides the model and the images that affects the records."""

    @abstractmethod
    def prepare(self, output: Path, inputs: list[Any], about: dict[str, Any]) -> None:
        """Refuse an output that cannot be used, and gather what the sidecar will say."""

    @abstractmethod
    def record(self, image: int, output: Any, partial: Path | None) -> Any:
        """Convert a model's output to values for the journal. Larger data is written into the folder `partial`."""

    def check(self, image: int, record: Any) -> None:  # noqa: B027
        """Raise now any error that scoring would otherwise raise only after the whole run."""

    def keep(self, journal: Journal) -> str:
        """Save the usable part of an interrupted run, and return a sentence that says where it is."""
        return ""

    @abstractmethod
    def finish(self, journal: Journal) -> Validation:
        """Save the run, and score it."""


class Job:
    def __init__(self, adapter: Adapter, work: Work) -> None:
        self.adapter, self.work = adapter, work
        self.batches = adapter.batches(work.pictures)
        self.resumed = 0
        """How many images an earlier attempt had finished."""
        self.loading: list[float] = []
        self.inference = 0.0

    def run(self, stem: Path, *, recognised: bool) -> Journal:
        """Predict the remaining images.

        `stem` names the run. If it does not include a hash of the weights (`recognised`), an earlier journal is resumed
        only if the model reproduces one of its records.
        """
        journals = (Journal(Path(f"{stem}{number or ''}.jsonl")) for number in count())
        journal = next(each for each in journals if recognised or not each.finished or self._repeats(each))
        self.resumed = len(journal.finished)
        left = [b._replace(images=[n for n in b.images if n not in journal.finished]) for b in self.batches]
        left = [batch for batch in left if batch.images]
        try:
            with closing(self._ahead(left)) as loaded:
                for _ in track(left, "Predicting"):
                    self._finish(next(loaded), journal)
        except KeyboardInterrupt as stop:
            said = f"{self._progress(journal)} {self.work.keep(journal)}".strip() if journal.finished else ""
            raise KeyboardInterrupt(said) from stop
        except InputError as error:
            if not journal.finished:
                raise
            raise type(error)(f"{error._text} {self._progress(journal)}", code=error.code, fix=error.fix) from error
        return journal

    def speed(self, scoring: float) -> dict[str, float | None]:
        """Return milliseconds per image. Loading overlaps with inference, unless there are no workers."""
        done = len(self.work.pictures) - self.resumed
        return {
            "loading_ms": 1000 * sum(self.loading) / len(self.loading) if done else None,
            "inference_ms": 1000 * self.inference / done if done else None,
            "scoring_ms": 1000 * scoring / max(len(self.work.pictures), 1),
        }

    def _repeats(self, journal: Journal) -> bool:
        """Say whether the model reproduces the journal's longest record exactly."""
        longest = max(journal.finished, key=lambda image: len(journal.finished[image]))
        batch = next(batch for batch in self.batches if longest in batch.images)
        loaded = {image: self._load(image, batch) for image in batch.images if image in journal.finished}
        if errors := [each for each in loaded.values() if isinstance(each, InputError)]:
            raise errors[0]
        return msgspec.json.encode(self._records(loaded, None)[longest]) == journal.finished[longest]

    def _load(self, image: int, batch: Batch) -> Any:
        """Return an error rather than raise it, so that the other images of the batch are not lost."""
        start, picture = time.perf_counter(), self.work.pictures[image]
        try:
            return self.adapter.prepare(picture.read(), picture.path, batch.frame_hw)
        except InputError as error:
            return error
        except MODEL_FAILURES as error:
            return InputError(f"The model failed on {picture.path}: {reason(error)}.")
        finally:
            self.loading.append(time.perf_counter() - start)

    def _ahead(self, batches: list[Batch]) -> Generator[dict[int, Any], None, None]:
        """Yield each batch's images by their index, while the workers load the next."""
        if (workers := self.adapter.options.workers) == 0:
            yield from ({image: self._load(image, batch) for image in batch.images} for batch in batches)
            return
        pool, waiting = ThreadPoolExecutor(workers or _WORKERS), deque[dict[int, Any]]()
        try:
            for number, batch in enumerate(batches, 1):
                waiting.append({image: pool.submit(self._load, image, batch) for image in batch.images})
                while waiting and (number == len(batches) or sum(map(len, waiting)) - len(waiting[0]) >= _IMAGES_AHEAD):
                    yield {image: future.result() for image, future in waiting.popleft().items()}
        finally:
            pool.shutdown(cancel_futures=True)

    def _finish(self, loaded: dict[int, Any], journal: Journal) -> None:
        errors = [each for each in loaded.values() if isinstance(each, InputError)]
        ready = {image: each for image, each in loaded.items() if not isinstance(each, InputError)}
        for records in self._together_or_alone(ready, journal.path.with_suffix("")):
            journal.add({image: msgspec.json.encode(record) for image, record in records.items()})
            for image, record in records.items():
                self.work.check(image, record)
        if errors:
            raise errors[0]

    def _together_or_alone(self, ready: dict[int, Any], partial: Path) -> Iterator[dict[int, Any]]:
        """Predict the batch. If that fails, predict each image alone, to find the faulty one and save memory."""
        try:
            together = self._records(ready, partial) if len(ready) > 1 else None
        except InputError:
            together = None
        if together is not None:
            yield together
        else:
            yield from (self._records({image: each}, partial) for image, each in ready.items())

    def _records(self, ready: dict[int, Any], partial: Path | None) -> dict[int, Any]:
        start = time.perf_counter()
        try:
            outputs = zip(ready, self.adapter.predict(list(ready.values())), strict=True)
            return {image: self.work.record(image, output, partial) for image, output in outputs}
        except MODEL_FAILURES as error:
            context = f"The model failed on {self.work.pictures[next(iter(ready))].path}"
            if isinstance(error, InputError):
                raise InputError(f"{context}: {error._text}", code=error.code, fix=error.fix) from error
            raise InputError(f"{context}: {reason(error)}.") from error
        finally:
            self.inference += time.perf_counter() - start

    def _progress(self, journal: Journal) -> str:
        return (
            f"{len(journal.finished):,} of {len(self.work.pictures):,} images are finished and saved. Run the same "
            "command again to continue from there."
        )
