"""`--set WHICH:OPTION=VALUE`: an option for one of a command's several inputs."""

import argparse
from collections.abc import Mapping, Sequence
from typing import Any, NoReturn

from cocobridge._cli import arguments
from cocobridge._core.declaration import Option
from cocobridge._core.errors import OptionError
from cocobridge._core.options import InputOptions
from cocobridge._io.files.output import SIDECAR_SUFFIX
from cocobridge._runs.names import names_by_path, run_names
from cocobridge._tasks import task_class


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise OptionError(f"--set: {message}.")


def add_run_overrides(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--set",
        action="append",
        metavar="RUN:OPTION=VALUE",
        help=(
            "give an input option, a score-threshold or a name to one run only, as in '3:image-list=files.json'; RUN "
            "is the run's name or its position from 1; may be repeated"
        ),
    )


def keywords_with_runs(args: argparse.Namespace, *, without: Sequence[str] = ()) -> dict[str, Any]:
    """Return `arguments.keywords`, with the predictions by name and each run's own options."""
    # A pattern such as runs/*.json takes in the sidecars.
    paths = [path for path in args.predictions if not path.endswith(SIDECAR_SUFFIX)] or args.predictions
    names = run_names(paths)
    own: list[dict[str, Any]] = [{} for _ in names]
    positions = [str(number) for number in range(1, len(names) + 1)]
    index = {name: row for each in (names_by_path(paths), positions, names) for row, name in enumerate(each)}
    options = task_class(arguments.value_of(args.task)).options_for(args.command)
    options["name"] = Option("the name of the run", "both", flag={"metavar": "NAME"})
    read_overrides(args, {name: own[row] for name, row in index.items()}, options)
    for each in own:
        if "score_threshold" in each:
            each |= arguments.read_score_threshold(each["score_threshold"], args)
    names = [each.pop("name", name) for name, each in zip(names, own, strict=True)]
    if len(set(names)) < len(names):
        raise OptionError(f"The runs are called {', '.join(map(repr, names))}. Give each run a different name.")
    runs = {"predictions": dict(zip(names, paths, strict=True)), "run_options": own}
    return arguments.keywords(args, without=("set", *without)) | runs


def read_overrides(args: argparse.Namespace, own: Mapping[str, dict[str, Any]], options: Mapping[str, Option]) -> None:
    """Add each `--set` to the keyword arguments in `own` of the input that it names.

    The option is read as its flag would be. So one that may be repeated, such as `where`, keeps all its values.
    """
    parser = _Parser(add_help=False, allow_abbrev=False)
    for name, each in options.items():
        if each.flag is not None:
            arguments.add_flag(parser, name, each)
    for text in args.set or ():
        which, _, option = text.partition(":")
        if which not in own or not option:
            raise OptionError(f"--set is {text!r}; give one of {', '.join(own)}, a colon, and then OPTION=VALUE.")
        flag, equals, value = option.removeprefix("--").partition("=")
        parsed = parser.parse_args([f"--{flag.replace('_', '-')}{equals}{value}"], argparse.Namespace(**own[which]))
        name = flag.replace("-", "_").removeprefix("no_")
        own[which][name] = getattr(parsed, name)


def add_test_set(parser: argparse.ArgumentParser, purpose: str) -> None:
    parser.add_argument("--apply", nargs=2, metavar=("TEST_GT", "TEST_PRED"), help=purpose)
    parser.add_argument(
        "--set",
        action="append",
        metavar="test:OPTION=VALUE",
        help="give the test set its own input option, as in 'test:split=test'; may be repeated",
    )


def keywords_with_test_set(args: argparse.Namespace, *, without: Sequence[str] = ()) -> dict[str, Any]:
    """Return `arguments.keywords`, with the options that differ for the test set."""
    changes: dict[str, Any] = {}
    read_overrides(args, {"test": changes}, InputOptions.declared())
    return arguments.keywords(args, without=("set", *without)) | {"apply_options": changes}
