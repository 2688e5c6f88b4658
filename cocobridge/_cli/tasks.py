"""The commands, for a task other than detection."""

import argparse
from typing import Any

from cocobridge._cli.output import finish, note
from cocobridge._cli.tables import typeset, write_tables
from cocobridge._cli.task_arguments import FOR_EVERY_TASK
from cocobridge._formats.io.output import write_csv
from cocobridge._model.errors import OptionError
from cocobridge._report.tasks import terminal
from cocobridge._report.terminal import print_line
from cocobridge._tasks.scoring import evaluate

_OF_THE_PROGRAM = ("help", "task", "json", "quiet", "strict", "allow", "markdown", "latex", "workers", "scheduler")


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
    show = typeset(args, result) or (lambda: terminal.show_result(result))
    code = finish(args, result.to_dict(), show, passed=result.passed)
    for verdict in result.gates:
        if not verdict["passed"]:
            note(args, f"failed: {verdict['message']}")
    return code


def _compare(args: argparse.Namespace, given: dict[str, Any]) -> int:
    from cocobridge._tasks.comparison import compare

    folder = given.pop("csv_dir", None)
    result = compare(args.task, **_with_runs(args, given))
    if folder:
        write_tables(folder, {name: getattr(result, name) for name in ("runs", "differences", "per_class")})
    show = typeset(args, result) or (lambda: terminal.show_comparison(result))
    code = finish(args, result.to_dict(), show, passed=result.passed)
    for finding in result.findings:
        note(args, f"regression: {finding['message']}")
    return code


def _diff(args: argparse.Namespace, given: dict[str, Any]) -> int:
    from cocobridge._tasks.waterfall import diff

    table = given.pop("csv", None)
    result = diff(args.task, **given)
    if table:
        write_csv(table, result.waterfall)
    return finish(args, result.to_dict(), lambda: terminal.show_diff(result))


def _runs(args: argparse.Namespace, given: dict[str, Any]) -> int:
    from cocobridge._tasks.folder import runs

    table = given.pop("csv", None)
    result = runs(args.task, **given)
    if table:
        write_csv(table, result.table)
    return finish(args, result.to_dict(), typeset(args, result) or (lambda: terminal.show_runs(result)))


def _report(args: argparse.Namespace, given: dict[str, Any]) -> int:
    from cocobridge._report.tasks.page import report

    result = report(args.task, **_with_runs(args, given | {"output": args.output}))

    def show() -> None:
        terminal.show_headlines(result.results)
        print_line(f"Wrote {result.output}.")

    return finish(args, result.to_dict(), show)


def _explore(args: argparse.Namespace, given: dict[str, Any]) -> int:
    from cocobridge._api.explore import explore
    from cocobridge._cli.explore import serve

    given.pop("no_browser", None)
    return serve(args, explore(task=args.task, browser=False, **_with_runs(args, given)))


def _with_runs(args: argparse.Namespace, given: dict[str, Any]) -> dict[str, Any]:
    from cocobridge._cli.overrides import runs_and_options

    given.pop("set", None)
    predictions, run_options = runs_and_options(args)
    return given | {"predictions": predictions, "run_options": run_options}


_COMMANDS = {
    "evaluate": _evaluate,
    "compare": _compare,
    "diff": _diff,
    "runs": _runs,
    "report": _report,
    "explore": _explore,
}
