"""The arguments that commands share, and how they become the keyword arguments of a public function."""

import argparse
from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple

from cocobridge._core.advice import as_arguments, flag_of
from cocobridge._core.declaration import Option
from cocobridge._core.errors import OptionError
from cocobridge._core.options import CommonOptions
from cocobridge._core.parallel.workers import cores, working
from cocobridge._io.files.lists import parse_pairs
from cocobridge._io.files.source import Source
from cocobridge._tasks import DEFAULT, TASKS, task_class, tasks_of

_OF_THE_PROGRAM = ("command", "run", "help_json", "json", "quiet", "strict", "workers", "scheduler")
_OF_THE_OUTPUT = ("markdown", "latex", "csv", "csv_dir", "top")


class Default(NamedTuple):
    """The default of a flag that was not given. `--help-json` shows it, but it is not passed to the public function."""

    value: Any


class TaskChoices(list[str]):
    """The tasks that `--task` offers. The others are parsed too, so that the command can say what to do instead."""

    def __contains__(self, name: object) -> bool:
        return super().__contains__(name) or name in TASKS


def value_of(flag: Any) -> Any:
    return flag.value if isinstance(flag, Default) else flag


def keywords(args: argparse.Namespace, *, without: Collection[str] = ()) -> dict[str, Any]:
    """Return the given arguments as keywords for the command's public function, which refuses those of other tasks."""
    given = {
        name: value
        for name, value in vars(args).items()
        if name not in (*_OF_THE_PROGRAM, *_OF_THE_OUTPUT, *without) and not isinstance(value, Default | None)
    }
    if not args.allow:
        del given["allow"]
    if "score_threshold" in given:
        given |= read_score_threshold(args.score_threshold, args)
    return given


def add_options(parser: argparse.ArgumentParser, command: str, tasks: Sequence[str]) -> None:
    """Add `--task` and the flags of these tasks' options, first those that every task has."""
    kinds = [task_class(name) for name in tasks]
    groups = {"": parser.add_argument_group("options of every task")}
    if command != "val":  # Its tasks are those of models.
        summary = "the kind of prediction to score (default: detect); add --help to see the options of that task"
        offered = TaskChoices(tasks_of(command))
        summary = summary if len(offered) > 1 else "this command supports only detect"
        groups[""].add_argument("--task", choices=offered, default=Default(DEFAULT), help=summary)
    added, common = set(), CommonOptions.declared()
    for kind in kinds:
        options = kind.options_for(command)
        for name in sorted(options, key=lambda name: (name not in common, options[name].side != "scoring")):
            option = options[name]
            if name in added or option.flag is None:
                continue
            added.add(name)
            title = f"{'scoring' if option.side == 'scoring' else 'input'} for {kind.title}"
            if (title := "" if name in common else title) not in groups:
                groups[title] = parser.add_argument_group(title)
            if name == "rules":
                names = "; ".join(f"for {each.name}, {', '.join(each.rule_names())}" for each in kinds)
                option = option._replace(
                    help=f"{option.help}: {names} (default: the first, unless the files belong to a known benchmark)"
                )
            # These two commands have no defaults, because the sidecar supplies the values that are not given.
            add_flag(groups[title], name, option, has_default=command not in ("convert", "runs"))


def add_flag(parser: argparse._ActionsContainer, name: str, option: Option, *, has_default: bool = False) -> None:
    takes: Any = {"action": argparse.BooleanOptionalAction} if option.is_switch else {"choices": option.choices or None}
    default: Any = None
    summary = option.help
    if isinstance(option.default, tuple):
        default = list(option.default)
    elif option.default is not None and has_default:
        shown = option.default if "type" in (option.flag or ()) else str(option.default)
        default, summary = Default(shown), f"{summary} (default: {shown})"
    parser.add_argument(flag_of(name), default=default, help=summary, **{**takes, **(option.flag or {})})


def add_files(parser: argparse.ArgumentParser, nargs: str | None = None, summary: str = "") -> None:
    """`nargs` and `summary` are those of the predictions."""
    parser.add_argument(
        "ground_truth", metavar="GT", help="the ground truth, as a file or a folder in any supported format"
    )
    summary = summary or "the predictions, as a file or a folder in any supported format"
    parser.add_argument("predictions", metavar="PRED", nargs=nargs, help=summary)


def add_max_drop(parser: argparse.ArgumentParser, failure: str) -> None:
    parser.add_argument(
        "--max-drop",
        type=float,
        metavar="X",
        help=f"exit with code 5 if {failure}; X is in the unit of the metric, such as 0.01",
    )
    summary = "the metrics that --max-drop checks (default: the task's main metric, or mAP and f1 for detection)"
    parser.add_argument("--gate", metavar="METRIC,...", help=summary)


def check_top(top: int) -> None:
    if top < 1:
        raise OptionError(f"--top is {top}; give 1 or more.")


def add_slices(parser: argparse.ArgumentParser) -> None:
    summary = (
        "also score each value of this field separately, such as size, weather or 'file_name:^cam[0-9]+'; may be "
        "repeated"
    )
    parser.add_argument("--by", action="append", metavar="NAME", help=summary)


def add_resampling(parser: argparse.ArgumentParser, default: int = 1000) -> None:
    summary = f"the number of bootstrap resamples for the confidence intervals (default: {default}; 0 for no intervals)"
    parser.add_argument("--resamples", type=int, default=Default(default), metavar="N", help=summary)
    parser.add_argument(
        "--seed", type=int, default=Default(0), metavar="N", help="the random seed of the resamples (default: 0)"
    )


def read_score_threshold(text: str, args: argparse.Namespace) -> dict[str, Any]:
    """Parse `--score-threshold` into keywords. If no IoU threshold is set, tune's file supplies that too."""
    more = {}
    if text == "recorded":
        return {"score_threshold": text}
    if text.lower().endswith(".json"):
        given = Source(text).json
        if isinstance(given, dict) and "score_threshold" in given:
            if (tuned := given.get("iou_threshold")) is not None and args.iou_threshold is None:
                more["iou_threshold"] = tuned
            elif tuned is not None and tuned != (used := value_of(args.iou_threshold)):
                advice = f"Pass {as_arguments({'iou_threshold': tuned})}, or give the score threshold as a number."
                raise OptionError(f"{text} was tuned at an IoU of {tuned}, not {used}. {advice}")
            given = given["score_threshold"]
    else:
        given = parse_pairs(text, "score_threshold") if "=" in text else text
    try:
        threshold = {name: float(value) for name, value in given.items()} if isinstance(given, dict) else float(given)
    except (TypeError, ValueError):
        raise OptionError(
            f"--score-threshold is {text!r}; give a number, name=number pairs, or tune's JSON file."
        ) from None
    return {"score_threshold": threshold, **more}


def add_workers(parser: argparse.ArgumentParser) -> None:
    """Add the flags for workers. Call this after the command has added its arguments, since `val` has its own."""
    group = parser.add_argument_group("workers")
    if not any(action.dest == "workers" for action in parser._actions):
        summary = "the most processes to use for reading and scoring large input (default: one for each available core)"
        group.add_argument("--workers", type=int, metavar="N", help=summary)
    group.add_argument(
        "--scheduler",
        metavar="ADDRESS",
        help="read and score on the Dask cluster at this address, such as tcp://HOST:8786",
    )


@contextmanager
def workers_of(args: argparse.Namespace, *, may_fork: bool) -> Iterator[None]:
    with ExitStack() as stack:
        client = None
        if args.scheduler is not None:
            from cocobridge._core.parallel.cluster import connected

            client = stack.enter_context(connected(args.scheduler))
        with working(cores() if args.workers is None else args.workers, client, may_fork=may_fork and client is None):
            yield
