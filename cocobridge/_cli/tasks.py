"""The commands, for a task other than detection."""

import argparse
from typing import Any

from cocobridge._cli.output import finish
from cocobridge._cli.task_arguments import FOR_EVERY_TASK
from cocobridge._formats.io.output import write_csv
from cocobridge._model.errors import OptionError
from cocobridge._report.tasks.terminal import show_result
from cocobridge._tasks.scoring import evaluate

_OF_THE_PROGRAM = ("help", "task", "json", "quiet", "strict", "allow")


def run(args: argparse.Namespace, parser: argparse.ArgumentParser) -> int:
    """Pass on every argument that is not at its default, so that one which is for detection alone is refused."""
    if args.command not in FOR_EVERY_TASK:
        raise OptionError(
            f"{args.command} is about detections and their scores, and has no meaning for --task {args.task}. The "
            f"commands for that are {', '.join(FOR_EVERY_TASK)}."
        )
    given = {
        action.dest: value
        for action in parser._actions
        if action.dest not in _OF_THE_PROGRAM
        and (value := getattr(args, action.dest, action.default)) != action.default
    }
    return _COMMANDS[args.command](args, given)


def _evaluate(args: argparse.Namespace, given: dict[str, Any]) -> int:
    table = given.pop("csv", None)
    result = evaluate(args.task, **given)
    if table:
        write_csv(table, result.per_image if result.per_class.empty else result.per_class)
    return finish(args, result.to_dict(), lambda: show_result(result))


_COMMANDS = {"evaluate": _evaluate}
