"""Classification, points, semantic, panoptic, depth and restoration: save a run, and score what was saved."""

import json
import shutil
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import Any

import msgspec

from cocobridge._core.advice import flag
from cocobridge._core.errors import InputError, InputNotFoundError, OptionError
from cocobridge._core.findings import Finding
from cocobridge._core.options import is_path
from cocobridge._inference.adapters.base import Adapter
from cocobridge._inference.job import Journal, Validation, Work
from cocobridge._inference.layouts import LAYOUTS
from cocobridge._inference.pictures import Picture
from cocobridge._io.annotations.pictures import usual_folders
from cocobridge._io.files.folders import is_folder
from cocobridge._io.files.image_files import SUFFIXES, ImageFolder
from cocobridge._io.files.inputs import check_not_input, note_inputs, protecting_inputs
from cocobridge._io.files.lists import read_names
from cocobridge._io.files.other_tasks import suggesting_task
from cocobridge._io.files.output import check_target, staged, write_text
from cocobridge._io.samples.data_yaml import DataYaml
from cocobridge._io.samples.pairing import Dataset
from cocobridge._runs import references, saving, sidecar
from cocobridge._runs.budgets.find import read_budget
from cocobridge._runs.paths import SUFFIX
from cocobridge._runs.settings import NAMES, check_settings
from cocobridge._tasks.common.base import SampleTask
from cocobridge._tasks.common.scoring import PairedSamples

_OF_THE_MODEL = {"semantic": ("labels",), "points": ("labels",), "panoptic": ("labels", "names")}
"""The options that are applied on saving, and so not again in scoring."""


class OtherTaskWork(Work):
    def __init__(self, adapter: Adapter, name: str, data: Any, given: SampleTask[Any]) -> None:
        self.adapter, self.name, self.data, self.assumed, options = adapter, name, data, [], given.given
        if adapter.task == "depth" and adapter.inverse_depth and not options.keys() & {"inverse", "align"}:
            options = options | {"inverse": True, "align": "scale-shift"}
            message = (
                "The model predicts relative inverse depth, so each map was fitted to its truth, and the metrics are "
                f"no measure of metric depth. To score the saved maps alike, pass {flag(inverse=True)} "
                f"{flag(align='scale-shift')}."
            )
            self.assumed = [Finding("relative-depth", message, {"inverse": True, "align": "scale-shift"})]
        applied = _OF_THE_MODEL.get(adapter.task, ())
        self.applied = options.keys() & applied
        self.task = task = type(given)({key: value for key, value in options.items() if key not in applied})
        with suggesting_task(adapter.task, data, None):
            self.truth = task.read_truth(data)
        self.pictures = [Picture(path) for path in _photos(self.truth, data, options)]
        names = {} if "labels" in options or "names" in task.given else adapter.names or {}
        names = read_names(options["names"]) if "names" in applied and "names" in options else names
        self.layout = LAYOUTS[adapter.task](task, self.truth, names, options.get("labels", adapter.labels))
        self.suffix = self.layout.suffix
        if self.layout.file_suffix or adapter.task == "points":
            self.identity = self.layout.numbers, options.get("data_range")
        if things := getattr(task, "things", None):
            adapter.stuff = {own for own, true in self.layout.numbers.items() if true not in things}

    def prepare(self, output: Path, inputs: list[Any], about: dict[str, Any]) -> None:
        if self.suffix and (output.suffix != self.suffix or output.name.endswith(SUFFIX)):
            raise OptionError(f"The output is {str(output)!r}; for {self.adapter.task}, give a {self.suffix} file.")
        stem = output.with_suffix("") if self.suffix else output
        self.output, self.folder, self.sidecar = output, stem, Path(f"{stem}{SUFFIX}")
        self.trained, files = ({}, []) if about["training"] is None else read_budget(about["training"], None)
        self.stated, self.train = check_settings(about["meta"]), None
        if (train := about["train_annotations"]) is not None:
            self.task.training_set(train)  # Refuse now what `runs` could not read.
            self.train = references.point_to(train, {"split": saving.train_split(train)}, self.sidecar.parent)
        note_inputs([*inputs, *files, *{picture.path.parent for picture in self.pictures}])
        with protecting_inputs(apart=True):
            earlier = sidecar.read_sidecar(self.sidecar)[1] if self.sidecar.exists() else {}
        for target in (output, self.sidecar, *([stem] if self.layout.file_suffix else [])):
            check_not_input(target, within=True)
            if target.is_file():
                check_target(target, "a sidecar" if target == self.sidecar else "results")
            if earlier.get("task") != self.adapter.task and check_target(target).is_file():
                raise OptionError(
                    f"{target} is no run of {self.adapter.task}, and is not replaced. Choose another name."
                )

    def record(self, image: int, output: Any, partial: Path | None) -> Any:
        record, content = self.layout.record(output, self.pictures[image].likely_size())
        if content is not None and partial is not None:
            partial.mkdir(parents=True, exist_ok=True)
            (partial / str(image)).write_bytes(content)
        return record

    def finish(self, journal: Journal) -> Validation:
        """The journal's files stay until the run is scored, so that a wrong option costs no inference."""
        partial, targets = journal.path.with_suffix(""), []
        for name in self.truth.names or () if self.layout.file_suffix else ():
            parts = [part for part in PurePosixPath(name).parts if part not in ("/", "..")]
            targets.append(Path(f"{self.folder.joinpath(*parts)}{self.layout.file_suffix}"))
        for earlier in [self.output, *targets] if self.suffix else targets:  # None may lie beside the new sidecar.
            earlier.unlink(missing_ok=True)
        settings = self._write_sidecar()
        for image, target in enumerate(targets):
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(partial / str(image), target)
        if self.suffix:
            with staged(self.output) as draft:
                self.layout.write([msgspec.json.decode(journal.finished[n]) for n in range(len(self.pictures))], draft)
        try:
            with protecting_inputs(apart=True):
                samples = PairedSamples.of(self.task.changed({}), self.data, self.output)
                samples.task.stated |= self.applied
                # A spawned process may run the user's script again.
                result = replace(samples, may_spawn=False).score().result
        except InputError as error:
            kept = f"The predictions are kept in {self.output}, with their sidecar {self.sidecar.name}."
            if not error.fix.keys() & {*_OF_THE_MODEL.get(self.adapter.task, ()), "data_range"}:
                kept += " Given that as its output, val need not make them again."
            raise type(error)(f"{error._text} {kept}", code=error.code, fix=error.fix, stops=error._stops) from error
        shutil.rmtree(partial, ignore_errors=True)
        result = result._with({"settings": settings | result._values["settings"]})
        result = replace(result, _findings=(*self.assumed, *result._findings))
        return Validation(**vars(result), output=self.output, sidecar=self.sidecar)

    def _write_sidecar(self) -> dict[str, Any]:
        home, declared = self.sidecar.parent, self.task.Options.declared()
        options = {name: value for name, value in self.task.given.items() if declared[name].recorded != "no"}
        truth = references.point_to(self.data, {"image_dir": options.pop("image_dir", None)}, home)
        if "names" in options:
            options["names"] = read_names(options["names"])
        if is_path(options.get("colors")):
            options["colors"] = str(Path(options["colors"]).absolute())
        likely = {"framework": self.adapter.name, "architecture": self.name}
        record = sidecar.Sidecar(
            settings=dict.fromkeys(NAMES) | likely | self.trained | self.adapter.settings() | self.stated,
            predictions=sidecar.Origin(None, self.name, self.adapter.name),
            ground_truth=truth,
            train_annotations=self.train,
            versions=saving.versions(self.adapter.packages),
        )
        more = {"task": self.adapter.task, "task_options": json.loads(json.dumps(options, default=list))}
        write_text(self.sidecar, sidecar.sidecar_text(record, more))
        return record.settings


def _photos(truth: Dataset, data: Any, options: Mapping[str, Any]) -> list[Path]:
    """Where the truth does not say which photos it is for, they are looked for as those of detection are."""
    if not truth.names:
        raise InputError(f"{truth.source} names no images, so there is nothing to show the model.")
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
