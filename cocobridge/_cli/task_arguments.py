"""`--task`, and the flags that only the other tasks have."""

import argparse
from typing import get_args

from cocobridge._model.advice import flag_of
from cocobridge._model.task_options import FLAGS, FOR_EVERY_TASK, TaskName


def add_task(parser: argparse.ArgumentParser, command: str) -> None:
    """Call this after the command has added its own arguments, among which `val` has `--task`."""
    if any(action.dest == "task" for action in parser._actions):
        return
    group = parser.add_argument_group("other tasks")
    summary = "what the model does (default: detect)" if command in FOR_EVERY_TASK else "this command is for detect"
    group.add_argument("--task", choices=get_args(TaskName), default="detect", help=summary)
    if command in FOR_EVERY_TASK:
        add_task_options(group)


def add_task_options(parser: argparse._ActionsContainer) -> None:
    for name, flag in FLAGS.items():
        parser.add_argument(flag_of(name), default=None, help=f"{flag.task}: {flag.summary}", **flag.takes)
