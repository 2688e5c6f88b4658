"""Pick the command, run it, and turn whatever goes wrong into one line and an exit code."""

import argparse
import os
import sys
import warnings
from collections.abc import Collection, Sequence
from contextlib import ExitStack, redirect_stderr, redirect_stdout
from contextvars import copy_context
from importlib import import_module
from itertools import pairwise
from pathlib import Path

from cocobridge._cli.arguments import add_options, add_workers, workers_of
from cocobridge._cli.flag_files import expanded, words_in
from cocobridge._cli.output import Exit, discard, say
from cocobridge._cli.progress import progress_bars
from cocobridge._core import compiled
from cocobridge._core.advice import on_command_line
from cocobridge._core.collector import collector_paused
from cocobridge._core.errors import InputError, InputNotFoundError, InputWarning, OptionError
from cocobridge._core.version import __version__
from cocobridge._io.files.inputs import protecting_inputs
from cocobridge._tasks import DEFAULT, TASKS, tasks_of

COMMANDS = {
    "evaluate": "score predictions, with mAP, precision, recall and F1",
    "convert": "convert predictions to COCO results, or ground truth to COCO, YOLO, VOC or DOTA",
    "diff": "explain why a framework reports another mAP, or why mAP and F1 disagree",
    "tune": "choose a score threshold",
    "calibrate": "measure and correct the calibration of confidence scores",
    "compare": "compare runs, with confidence intervals",
    "drift": "show how predictions changed, without ground truth",
    "errors": "show the model's errors by type, by class and by image",
    "audit": "rank the labels that may be wrong",
    "runs": "list the runs in a folder, with their metrics and settings",
    "report": "write a report on one or more runs as an offline HTML page",
    "explore": "open a local web page that shows every error on its image",
    "val": "run a model on a data set and score its predictions",
}


class _PrintSchema(argparse.Action):
    """A command's `--help-json`. Like `--help`, it needs none of the command's required arguments."""

    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> None:
        import_module("cocobridge._cli.schema").print_command(parser)
        parser.exit()


def build_parser(commands: Collection[str] = COMMANDS, tasks: Sequence[str] | None = None) -> argparse.ArgumentParser:
    """Build the parser. Only `commands` are imported and get their arguments, with the flags of `tasks`, or of all."""
    parser = argparse.ArgumentParser(
        prog="cocobridge",
        description="Score the output of any detection framework with the same rules.",
        epilog="After the name of a command, @FILE is replaced by the flags in that file.",
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=f"cocobridge {__version__} ({compiled.describe()})")
    parser.add_argument("--help-json", action="store_true", help="print every command's arguments as JSON")
    subparsers = parser.add_subparsers(dest="command", metavar="COMMAND")
    for name in [name for name in commands if name in COMMANDS] or COMMANDS:
        subparser = subparsers.add_parser(name, help=COMMANDS[name], description=COMMANDS[name], allow_abbrev=False)
        if name in commands:
            module = import_module(f"cocobridge._cli.{name}")
            module.add_arguments(subparser)
            subparser.set_defaults(run=module.run)
            shown = [task for task in tasks or TASKS if task in tasks_of(name)] or [DEFAULT]
            for action in subparser._actions if DEFAULT not in shown else ():
                if action.dest in getattr(module, "OF_DETECTION", ()):
                    action.help = argparse.SUPPRESS
            add_options(subparser, name, shown)
            add_workers(subparser)
            output = subparser.add_argument_group("output")
            output.add_argument("--json", action="store_true", help="print one JSON object instead of tables")
            output.add_argument(
                "--quiet", action="store_true", help="do not print progress, notes or warnings on stderr"
            )
            output.add_argument("--strict", action="store_true", help="exit with code 5 if there is any warning")
            output.add_argument(
                "--help-json",
                action=_PrintSchema,
                nargs=0,
                default=False,
                help="print the command's flags as JSON",
            )
    return parser


def main(argv: Sequence[str] | None = None, *, may_fork: bool = False) -> int:
    with ExitStack() as stack:
        for stream, redirect in ((sys.stdout, redirect_stdout), (sys.stderr, redirect_stderr)):
            if stream is None or stream.closed:  # As after `2>&-`.
                stack.enter_context(redirect(stack.enter_context(Path(os.devnull).open("w", encoding="utf-8"))))
        return copy_context().run(_main, argv, may_fork)


def _main(argv: Sequence[str] | None, may_fork: bool) -> int:
    on_command_line.set(True)
    try:
        code = _run(list(sys.argv[1:] if argv is None else argv), may_fork)
        sys.stdout.flush()
    except BrokenPipeError:
        discard(sys.stdout)
        return Exit.CLOSED_PIPE
    except KeyboardInterrupt:
        return _fail("interrupted.", Exit.INTERRUPTED)
    except OptionError as error:
        return _fail(str(error), Exit.USAGE)
    except InputNotFoundError as error:
        return _fail(str(error), Exit.NOT_FOUND)
    except InputError as error:
        return _fail(str(error), Exit.UNUSABLE)
    except MemoryError:
        return _fail("out of memory.", Exit.FAILURE)
    except OSError as error:
        if error.filename is None and error.strerror == os.strerror(error.errno or 0):
            discard(sys.stdout)
        return _fail(
            f"{error.filename}: {error.strerror}." if error.filename else f"{error.strerror or error}.", Exit.FAILURE
        )
    except Exception as error:
        if os.environ.get("COCOBRIDGE_TRACEBACK"):
            raise
        return _fail(
            f"unexpected {type(error).__name__}: {error}. Set COCOBRIDGE_TRACEBACK=1 to see the traceback.",
            Exit.FAILURE,
        )
    return code


def _run(words: list[str], may_fork: bool) -> int:
    words = [*words[:1], *expanded(words[1:])]
    with collector_paused():
        parser = build_parser(words[:1], _task_among(words))
    args, unknown = parser.parse_known_args(words)
    for word in (word for word in unknown if word.startswith("@")):  # It followed a switch, and is no file.
        words_in(word)
    if unknown:  # For a flag of another task, the command can say which task that is.
        args = build_parser(words[:1]).parse_args(words)
    if args.help_json:
        import_module("cocobridge._cli.schema").print_schema(build_parser())
        return Exit.SUCCESS
    if args.command is None:
        parser.print_help(sys.stderr)
        return Exit.USAGE
    if args.json and (vars(args).get("markdown") or vars(args).get("latex")):
        raise OptionError(
            "--json cannot be combined with --markdown or --latex, because all of them print to stdout. Choose one."
        )
    bars = progress_bars(enabled=not args.quiet and sys.stderr.isatty())
    with warnings.catch_warnings(), protecting_inputs(), bars, workers_of(args, may_fork=may_fork):
        warnings.simplefilter("ignore", InputWarning)  # Commands print the warnings in their results.
        return int(args.run(args))


def _task_among(words: Sequence[str]) -> list[str] | None:
    """Find the task whose flags are needed. None stands for all, as when `val` leaves the task to the model."""
    pairs = [*(f"{flag}={value}" for flag, value in pairwise(words)), *words]
    named = [pair.partition("=")[2] for pair in pairs if pair.startswith(("--task=", "task="))]
    if words[:1] == ["val"] and not named:
        return None
    return [name for name in named if name in TASKS][-1:] or [DEFAULT]


def _fail(message: str, code: Exit) -> int:
    say(f"cocobridge: error: {message}")
    return code
