"""`cocobridge.val`."""

from collections.abc import Mapping, Sequence
from dataclasses import fields, replace
from functools import partial
from importlib.util import find_spec
from typing import Any

from cocobridge._core.advice import flag
from cocobridge._core.declaration import check_keywords
from cocobridge._core.errors import OptionError
from cocobridge._core.findings import Finding, warn_and_return
from cocobridge._core.keywords import Unpack, ValKeywords
from cocobridge._core.options import PathLike
from cocobridge._inference.job import Validation
from cocobridge._inference.options import OUTPUTS, InferenceOptions, ModelTask, Precision
from cocobridge._inference.places import Place
from cocobridge._inference.validation import Request, validate
from cocobridge._io.files.inputs import protecting_inputs
from cocobridge._runs.settings import known
from cocobridge._tasks import DEFAULT, TASKS, make_task, task_class, tasks_of


def val(
    model: Any,
    data: Any = None,
    *,
    output: PathLike | None = None,
    limit: int | None = None,
    model_type: str | None = None,
    config: PathLike | None = None,
    task: ModelTask | None = None,
    conf: float | None = None,
    iou: float | None = None,
    max_det: int | None = None,
    imgsz: int | str | Sequence[int] | None = None,
    device: str | int | None = None,
    batch: int = 16,
    half: bool = False,
    amp_dtype: Precision = "float16",
    workers: int | None = None,
    slice: int | None = None,
    overlap: float | None = None,
    agnostic: bool = False,
    eval_max_det: int | None = None,
    faster_coco_eval: bool = False,
    data_dir: PathLike | None = None,
    allow_download_scripts: bool = False,
    project: PathLike | None = None,
    name: str | None = None,
    exist_ok: bool = False,
    save_json: bool = True,
    save_plots: bool | PathLike = False,
    verbose: bool = True,
    meta: Mapping[str, Any] | None = None,
    training: PathLike | None = None,
    train_annotations: Any = None,
    **options: Unpack[ValKeywords],
) -> Validation:
    """Run a model on a data set, save its predictions with their sidecar, and score them.

    If the call is interrupted, the finished images are kept, and repeating the call continues from there.

    Args:
        model: A weights file, a Hugging Face id or folder, a loaded model of a framework or of SAHI, or a function that
            takes one image.
        data: Any ground truth whose images can be found, or the name of a data set that the framework knows.
        output: Where to save the predictions. The default is `runs/val/<model>.json`, with a number added if it exists.
        limit: Run the model only on this many images. They are the first ones, or the first that meet `where`.
        model_type: The framework, or one of SAHI's model types. By default it is detected from `model` and `config`.
        config: The model's configuration, for Detectron2, MMDetection and torchvision.
        task: A task such as "detect", "segment", "pose", "obb" or "classify". The default is the model's own task.
        conf: The lowest score to keep. The default is 0.001, or the model's own value under its framework's `rules`.
        iou: The IoU threshold of NMS. None keeps the model's own, and adds no NMS to a model that has none.
        max_det: The most detections to keep per image. The default is 300, or the model's own value under its
            framework's `rules`.
        imgsz: The size of the network's input, or its height and width. None keeps the model's own.
        device: A device such as "cpu", 0 or "cuda:0". None uses a GPU if there is one, but does not move a loaded
            model.
        batch: The batch size.
        half: On a CUDA GPU, run the network in mixed precision, with `amp_dtype`.
        workers: The number of threads that load images (default: 4), and of workers that score.
        slice: Also predict on square slices of this many pixels, and merge the detections. This needs the extra `sahi`.
        overlap: The fraction by which slices overlap (default: 0.2).
        agnostic: Merge the detections of the slices regardless of their class.
        eval_max_det: LibreYOLO's name for `max_dets`.
        faster_coco_eval: Use faster-coco-eval to compute AP and AR, if it is installed and the rules are COCO's.
        data_dir: The folder of the data set, as an alternative to `data`.
        allow_download_scripts: If the data set is missing, allow the framework to run its `download` script.
        project: Together with `name`, saves the run in `<project>/<name>/`. If that folder exists, a number is added to
            the name, unless `exist_ok` is set.
        save_json: Has no effect, because the predictions are always saved.
        save_plots: Save the detection plots as PNG files. True puts them beside the predictions, or you can give a
            folder.
        verbose: False hides what the framework prints.
        meta: Settings to record in the sidecar. This, `training` and `train_annotations` work as in `convert`.
        **options: The task's options, as in `evaluate`, such as `split="test"`, `rules` or `class_map`. `iou_type`
            says which of the model's outputs is in `metrics`. The model is run only on the images that meet `where`.

    Returns:
        The result that `evaluate` would return for the saved predictions, with the saved paths in `output` and
        `sidecar`. For detection, `results` has one `Result` for each kind of output of the model.

    Raises:
        InputError: The data cannot be read, or the model cannot be loaded or run.

    Examples:
        >>> def model(image):
        ...     return {"boxes": [[0, 0, image.width / 2, image.height / 2]], "scores": [0.9], "labels": ["circle"]}
        >>> result = cb.val(model, "fixtures/shapes/ultralytics/dataset/data.yaml")
        >>> result.output.name, result.fixed.micro.fp
        ('model.json', 12)
    """
    given = {**locals(), "rules": options.get("rules")}
    check_keywords(val, options, [name for each in TASKS for name in task_class(each).options_for("val")])
    if data is None and data_dir is None:
        raise OptionError(f"val needs a data set. Pass {flag('data')}.")
    if eval_max_det is not None and options.get("max_dets") not in (None, eval_max_det):
        raise OptionError(f"{flag('eval_max_det')} is another name for {flag('max_dets')}. Give one of them.")
    task_named = partial(make_task, val, options={**options, **known({"max_dets": eval_max_det})})
    inference = InferenceOptions(**{option.name: given[option.name] for option in fields(InferenceOptions)})
    if task is not None:  # Check the options now, so that a mistake is found before the model is loaded.
        task_named(DEFAULT if task in OUTPUTS else task)
        if task not in (*OUTPUTS, *tasks_of("val")):
            raise OptionError(
                f"val cannot run a model for {flag(task=task)}. Save the model's output, and score it with evaluate."
            )
    request = Request(
        model=model,
        model_type=model_type,
        config=config,
        inference=inference,
        data=data_dir if data is None else data,
        split=options.get("split"),
        allow_download_scripts=allow_download_scripts,
        task_named=task_named,
        place=Place(output, project, name, exist_ok),
        about={"meta": meta or {}, "training": training, "train_annotations": train_annotations},
        verbose=verbose,
    )
    with protecting_inputs():
        result = validate(request)
        if data is not None and data_dir is not None:
            result = _warned(
                result, f"{flag('data_dir')} is only an alternative to {flag('data')}, so it had no effect.", "data_dir"
            )
        if faster_coco_eval:
            result = _by_faster_coco_eval(result)
        if save_plots:
            result = _with_plots(result, f"{result.output.with_suffix('')}_plots" if save_plots is True else save_plots)
    return warn_and_return(result)


def _warned(result: Validation, message: str, option: str) -> Validation:
    return result._with({}, Finding("option-unused", message, {option: None}))


def _by_faster_coco_eval(result: Validation) -> Validation:
    """Use faster-coco-eval if possible. The metrics are the same either way, and `eval_backend` says what was used."""
    from cocobridge._tasks.detection.compat.backends import score_with

    if result._evaluation is None or not find_spec("faster_coco_eval"):
        return result
    try:
        scored = score_with("faster-coco-eval", result._evaluation)
    except OptionError:
        return result
    result = result._with({"eval_backend": scored.eval_backend._asdict()})
    return replace(result, metrics=scored.metrics, _tables=scored._tables)


def _with_plots(result: Validation, folder: PathLike) -> Validation:
    if result._evaluation is None:
        return _warned(
            result, f"No plots were saved. To get the plots for {result.task}, use `cocobridge report`.", "save_plots"
        )
    from cocobridge._report.figures import save_figures  # Slow to import.

    found = save_figures(folder, replace(result._evaluation, name=result.output.stem))
    return result._with({"plots": str(folder)}, *found)
