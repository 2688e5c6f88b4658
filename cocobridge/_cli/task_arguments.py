"""`--task`, and the flags that only the other tasks have."""

import argparse
from importlib import import_module
from typing import get_args

from cocobridge._model.advice import flag_of
from cocobridge._model.errors import OptionError
from cocobridge._model.task_options import FLAGS, TaskName

FOR_EVERY_TASK = ("evaluate", "compare", "diff", "runs", "report", "explore")


def add_task(parser: argparse.ArgumentParser, command: str) -> None:
    """Call this last. Under another task, `_cli/tasks.py` runs in place of the command."""
    if any(action.dest == "task" for action in parser._actions):
        return
    group = parser.add_argument_group("other tasks")
    summary = "what the model does (default: detect)" if command in FOR_EVERY_TASK else "this command is for detect"
    group.add_argument("--task", choices=get_args(TaskName), default="detect", help=summary)
    if command in FOR_EVERY_TASK:
        add_task_options(group)
    detect = parser.get_default("run")

    def run(args: argparse.Namespace) -> int:
        if args.task != "detect":
            return int(import_module("cocobridge._cli.tasks").run(args, parser))
        if given := [name for name in FLAGS if getattr(args, name, None) is not None]:
            task = FLAGS[given[0]]["help"].partition(":")[0]
            raise OptionError(f"{flag_of(given[0])} is not for detection. Pass --task {task}.", fix={"task": task})
        return int(detect(args))

    parser.set_defaults(run=run)


def add_task_options(parser: argparse._ActionsContainer) -> None:
    for name, takes in FLAGS.items():
        parser.add_argument(flag_of(name), default=None, **takes)
