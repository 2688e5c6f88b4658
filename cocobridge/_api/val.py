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
from cocobridge._tasks import DEFAULT, TASKS, make_task, task_class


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
    """Run a model over a data set, save its predictions with their sidecar, and score them.

    If it is interrupted, the finished images are kept, and the same call goes on from there.

    Args:
        model: Weights, a Hugging Face id or folder, a framework's or SAHI's live model, or a function of one image.
        data: Any ground truth whose images can be found, or the name of a data set that the framework knows.
        output: Where the predictions go. By default `runs/val/<model>.json`, numbered if that exists.
        limit: Run the model on the first images alone, of those that meet `where` if that is given.
        model_type: The framework, or another of SAHI's types. By default it is told from `model` and `config`.
        config: The model's configuration, for Detectron2, MMDetection and torchvision.
        task: Such as "detect", "segment", "pose", "obb" or "classify". By default it is the model's.
        conf: The lowest score that is kept: 0.001, or under the framework's own `rules`, the model's.
        iou: The IoU threshold of NMS. None keeps the model's own; a model without NMS then gets none.
        max_det: The most detections kept per image: 300, or under the framework's own `rules`, the model's.
        imgsz: The size of the network's input, or its height and width. None keeps the model's own.
        device: Such as "cpu", 0 or "cuda:0". None takes a GPU if there is one, and leaves a live model where it is.
        batch: The most images that the network gets at once.
        half: On a CUDA GPU, run the network in mixed precision, with `amp_dtype`.
        workers: The threads that load images ahead (default: 4), and the workers of the scoring.
        slice: Also predict on square slices of this many pixels, and merge. Needs the extra `sahi`.
        overlap: The fraction by which slices overlap (default: 0.2).
        agnostic: Merge the slices' detections whatever their class.
        eval_max_det: LibreYOLO's name for `max_dets`.
        faster_coco_eval: Have that library compute AP and AR, if it is installed and the rules are COCO's.
        data_dir: A data set's folder, in place of `data`.
        allow_download_scripts: Let the framework run the script in the `download` of a data set that is not there.
        project: With `name`, saves the run in `<project>/<name>/`, which is numbered unless `exist_ok`.
        save_json: Changes nothing, since the predictions are always saved.
        save_plots: Save the figures of detection as PNG, beside the predictions or in this folder.
        verbose: False hides what the framework prints.
        meta: This and the next two describe the run in its sidecar, as in `convert`.
        **options: The task's options, as in `evaluate`, such as `split="test"`, `rules` or `class_map`. `iou_type`
            says which of the model's outputs is in `metrics`. The model is run only on the images that meet `where`.

    Returns:
        What `evaluate` gives for the saved predictions, with their paths in `output` and `sidecar`. For detection,
        `results` has a `Result` per output of the model.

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
    if task is not None:  # A wrong option then costs no model.
        task_named(DEFAULT if task in OUTPUTS else task)
        from cocobridge._inference.layouts import LAYOUTS

        if task not in (*OUTPUTS, *LAYOUTS):
            raise OptionError(
                f"val runs no model for {flag(task=task)}. Save its output, and score that with evaluate."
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
                result, f"{flag('data_dir')} stands in place of {flag('data')}, so it changed nothing.", "data_dir"
            )
        if faster_coco_eval:
            result = _by_faster_coco_eval(result)
        if save_plots:
            result = _with_plots(result, f"{result.output.with_suffix('')}_plots" if save_plots is True else save_plots)
    return warn_and_return(result)


def _warned(result: Validation, message: str, option: str) -> Validation:
    return result._with({}, Finding("option-unused", message, {option: None}))


def _by_faster_coco_eval(result: Validation) -> Validation:
    """The metrics are the same either way, so as in LibreYOLO it is a wish, and `eval_backend` tells."""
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
        return _warned(result, f"No plots were saved. For {result.task}, `cocobridge report` has them.", "save_plots")
    from cocobridge._report.figures import save_figures  # Slow to import.

    found = save_figures(folder, replace(result._evaluation, name=result.output.stem))
    return result._with({"plots": str(folder)}, *found)
