"""Classification, points, semantic, panoptic, depth and restoration: save a run, and score what was saved."""

import json
import shutil
from collections.abc import Mapping
from dataclasses import replace
from itertools import compress
from pathlib import Path, PurePosixPath
from typing import Any

import msgspec

from cocobridge._core.advice import flag
from cocobridge._core.errors import InputError, InputNotFoundError, OptionError
from cocobridge._core.options import is_path
from cocobridge._core.result import Result
from cocobridge._inference.adapters.base import Adapter
from cocobridge._inference.job import Journal, Validation, Work
from cocobridge._inference.layouts import LAYOUTS
from cocobridge._inference.parts import Part
from cocobridge._inference.pictures import Picture
from cocobridge._inference.readings import Reading, readings_for
from cocobridge._io.annotations.pictures import usual_folders
from cocobridge._io.files.folders import is_folder
from cocobridge._io.files.image_files import SUFFIXES, ImageFolder
from cocobridge._io.files.inputs import check_not_input, note_inputs, protecting_inputs
from cocobridge._io.files.lists import read_names
from cocobridge._io.files.other_tasks import suggesting_task
from cocobridge._io.files.output import SIDECAR_SUFFIX, check_target, staged, write_text
from cocobridge._io.samples.data_yaml import DataYaml
from cocobridge._io.samples.pairing import Dataset
from cocobridge._runs import references, saving, sidecar
from cocobridge._runs.budgets.find import read_budget
from cocobridge._runs.settings import check_settings
from cocobridge._tasks.common.base import SampleTask
from cocobridge._tasks.common.scoring import PairedSamples, SampleRun, named_units, with_attribute_table


class OtherTaskWork(Work):
    def __init__(self, adapter: Adapter, name: str, data: Any, task: SampleTask[Any]) -> None:
        self.adapter, self.name, self.data, self.given = adapter, name, data, task.given
        with suggesting_task(adapter.task, data, None):
            truth = task.read_truth(data)
        if not (names := truth.names):
            raise InputError(f"{truth.source} does not name its images, so the model cannot be run on them.")
        self.readings = readings_for(adapter, task, truth)
        if options := self.readings[0].options:
            truth = (task := task.changed(options)).read_truth(data)
        self.layout = LAYOUTS[adapter.task](task, truth, adapter)
        self.suffix, classes = self.layout.suffix, self.layout.classes
        self.findings = classes.check() if classes else ()
        numbering = (classes.names, task.classes) if classes and self.layout.applies else None
        self.identity = (
            numbering,
            self.layout.file_suffix,
            [task.given.get(option) for option in (*self.layout.applies, "data_range")],
        )

        def without_predictions() -> SampleRun:
            units, table = named_units(names), task.options.attributes
            units = units if table is None else with_attribute_table(units, table, truth.source)[0]
            return SampleRun(task, [], units, truth.source)

        self.part = Part.of(len(names), task.options.where, adapter.options.limit, without_predictions)
        self.images = list(compress(names, self.part.chosen))
        self.pictures = [Picture(path) for path in _photos(truth._replace(names=self.images), data, self.given)]

    def prepare(self, output: Path, inputs: list[Any], about: dict[str, Any]) -> None:
        if self.suffix and (output.suffix != self.suffix or output.name.endswith(SIDECAR_SUFFIX)):
            raise OptionError(f"The output is {str(output)!r}; for {self.adapter.task}, give a {self.suffix} file.")
        stem = output.with_suffix("") if self.suffix else output
        self.output, self.folder, self.sidecar = output, stem, Path(f"{stem}{SIDECAR_SUFFIX}")
        trained, files = ({}, []) if about["training"] is None else read_budget(about["training"], None)
        if (train := about["train_annotations"]) is not None:
            self.layout.task.training_set(train)  # Refuse now what `runs` could not read.
            train = references.point_to(train, {"split": saving.train_split(train)}, output.parent)
        self.destination = saving.Destination(
            path=output,
            ground_truth=references.point_to(self.data, {"image_dir": self.given.get("image_dir")}, output.parent),
            image_count=len(self.part.chosen),
            train_annotations=train,
            trained=trained,
            stated=self.adapter.settings() | check_settings(about["meta"]),
        )
        note_inputs([*inputs, *files, *{picture.path.parent for picture in self.pictures}])
        earlier = saving.read_earlier(self.sidecar)[1]
        for target in (output, self.sidecar, *([stem] if self.layout.file_suffix else [])):
            check_not_input(target, within=True)
            if target.is_file():
                check_target(target, "a sidecar" if target == self.sidecar else "results")
            if earlier.get("task") != self.adapter.task and check_target(target).is_file():
                raise OptionError(
                    f"{target} exists and is not a saved {self.adapter.task} run, so it was not replaced. Choose "
                    "another name."
                )

    def record(self, image: int, output: Any, partial: Path | None) -> Any:
        record, content = self.layout.record(output, self.pictures[image].likely_size())
        if content is not None and partial is not None:
            partial.mkdir(parents=True, exist_ok=True)
            (partial / str(image)).write_bytes(content)
        return record

    def finish(self, journal: Journal) -> Validation:
        """Save and score the run. The journal is kept until then, in case an option turns out to be wrong."""
        partial, with_files = journal.path.with_suffix(""), bool(self.layout.file_suffix)
        earlier = [self._file_of(name) for name in self.layout.truth.names or () if with_files]
        for path in [self.output, *earlier] if self.suffix else earlier:  # Old outputs must not get the new sidecar.
            path.unlink(missing_ok=True)
        self._write_sidecar(self._task(self.readings[0]))
        for image, name in enumerate(self.images if with_files else ()):
            self._file_of(name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(partial / str(image), self._file_of(name))
        if self.suffix:
            records = {name: msgspec.json.decode(journal.finished[image]) for image, name in enumerate(self.images)}
            with staged(self.output) as draft:
                self.layout.write(records, draft)
        try:
            result = self._score(*self.readings)
        except InputError as error:
            kept = f"The predictions are kept in {self.output}, with their sidecar {self.sidecar.name}."
            if not error.fix.keys() & {*self.layout.applies, "data_range"}:
                kept += " Pass that path as the output, and val will not have to predict again."
            raise type(error)(f"{error._text} {kept}", code=error.code, fix=error.fix, stops=error._stops) from error
        shutil.rmtree(partial, ignore_errors=True)
        return Validation(**vars(result), output=self.output, sidecar=self.sidecar)

    def _file_of(self, image: str) -> Path:
        parts = [part for part in PurePosixPath(image).parts if part not in ("/", "..")]
        return Path(f"{self.folder.joinpath(*parts)}{self.layout.file_suffix}")

    def _task(self, reading: Reading) -> SampleTask[Any]:
        """Return the task that scores what was saved."""
        applied, own = dict.fromkeys(self.layout.applies), self.layout.scoring_options()
        task: SampleTask[Any] = type(self.layout.task)({**self.given, **reading.options, **applied, **own})
        return task.changed(self.part.options)

    def _score(self, reading: Reading, other: Reading | None = None) -> Result:
        """Score the run, and use the `other` interpretation if the files contradict the first."""
        task = self._task(reading)
        settings = self._write_sidecar(task)
        try:
            with protecting_inputs(apart=True):
                samples = PairedSamples.of(task, self.data, self.output)
                in_doubt = reading.options.keys() if len(self.readings) > 1 else set()
                samples.task.stated = (samples.task.stated - in_doubt) | self.given.keys()
                # A spawned process may run the user's script again.
                result = self.part.narrow(replace(samples, may_spawn=False).score()).result
        except InputError as error:
            if other is None or error.code != reading.refuted_by:
                raise
            return self._score(other)
        if other is not None and reading.refuted_by in {each.code for each in result._findings}:
            return self._score(other)
        result = result._with({"settings": settings | result._values["settings"]})
        return replace(result, _findings=(*reading.findings, *result._findings))

    def _write_sidecar(self, task: SampleTask[Any]) -> dict[str, Any]:
        recorded = {name for name, each in task.Options.declared().items() if each.recorded != "no"} - {"image_dir"}
        options = {name: value for name, value in task.given.items() if name in recorded}
        if "names" in options:
            options["names"] = read_names(options["names"])
        if is_path(options.get("colors")):
            options["colors"] = str(Path(options["colors"]).absolute())
        likely = {"framework": self.adapter.name, "architecture": self.name}
        origin = sidecar.Origin(None, self.name, self.adapter.name)
        record = saving.describe(self.destination, origin, self.images, likely, self.adapter.packages)
        more = {"task": self.adapter.task, "task_options": json.loads(json.dumps(options, default=list))}
        write_text(self.sidecar, sidecar.sidecar_text(record, more))
        return record.settings


def _photos(truth: Dataset, data: Any, options: Mapping[str, Any]) -> list[Path]:
    """Find the images. If the ground truth does not say where they are, look where detection would look."""
    assert truth.names
    found: Mapping[str, Path | None] = truth.photos or {}
    given = options.get("image_dir")
    if given is None and not found and (described := DataYaml.of(data, options)):
        given = described.path(described.split or "val")
    if given is not None:
        folder = ImageFolder(given)
        found = {name: folder.find(name) for name in truth.names}
    elif not found and is_path(data) and not is_folder(data):
        places = (each for each in usual_folders(Path(data)) if each.resolve() != Path(data).with_suffix("").resolve())
        home = next((each for each in places if _beside(each, truth.names[0])), None)
        found = {name: _beside(home, name) for name in truth.names} if home else {}
    if missing := [name for name in truth.names if not found.get(name)]:
        raise InputNotFoundError(
            f"{len(missing):,} of the {len(truth.names):,} images of {truth.source} are not found, such as "
            f"{missing[0]!r}. Pass {flag('image_dir')} with their folder.",
            fix={"image_dir": ...},
        )
    return [photo for name in truth.names if (photo := found[name])]


def _beside(folder: Path, name: str) -> Path | None:
    endings = (spelling for suffix in sorted(SUFFIXES) for spelling in (suffix, suffix.upper()))
    return next((path for ending in endings if (path := folder / f"{name}{ending}").is_file()), None)
