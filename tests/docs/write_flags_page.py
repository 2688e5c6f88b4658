"""Write docs/flags.md from what `--help-json` says of each command under each task. `make docs` runs this."""

import io
import json
import re
from contextlib import redirect_stdout
from pathlib import Path

from cocobridge._cli.main import COMMANDS, build_parser
from cocobridge._cli.schema import print_schema
from cocobridge._tasks import DEFAULT, FOR_EVERY_TASK, TASKS, task_class, tasks_of

PAGE = Path(__file__).resolve().parents[2] / "docs/flags.md"
HEAD = """# Flags

This page lists each command's own flags, then the flags that the commands share, and then those of each task.
`cocobridge COMMAND --task NAME --help` prints the same in a terminal. In Python, a flag is a keyword argument, so
`--box-format xyxy` is `box_format="xyxy"`. `make docs` writes this page from `cocobridge --help-json`.
"""
OF_THE_PROGRAM = ("task", "workers", "scheduler", "json", "quiet", "strict", "help_json")


def arguments_under(task):
    """Return the arguments of each command that has this task."""
    with redirect_stdout(io.StringIO()) as printed:
        print_schema(build_parser(tasks=[task]))
    commands = json.loads(printed.getvalue())["commands"]
    return {name: each["arguments"] for name, each in commands.items() if task in tasks_of(name)}


def code(text):
    """A bar would end the table's cell, and GitHub and MkDocs escape it differently in backticks."""
    return f"<code>{text.replace('|', '&#124;')}</code>" if "|" in text else f"`{text}`"


def sentence(text):
    """Make a sentence of a line of help, with its flags and quoted examples as code."""
    parts = re.split(r"((?<!\w)'[^']+'(?!\w)|(?<![\w-])--[a-z][\w-]*)", text[0].upper() + text[1:])
    parts[::2] = [part.replace("<", "&lt;").replace("*", r"\*").replace("|", r"\|") for part in parts[::2]]
    parts[1::2] = map(code, parts[1::2])
    return "".join(parts) + "."


def row(argument, more=""):
    value = argument["metavar"] or ""
    usage = f"{', '.join(argument['flags'])} {value if isinstance(value, str) else ' '.join(value)}".strip()
    choices = ", ".join(map(code, argument["choices"] or ()))
    return f"| {code(usage)} | {sentence(argument['help'])}{choices and f' One of {choices}.'}{more} |\n"


def only_in(commands, possible):
    """Say which commands have a flag, in the shorter of two ways."""
    lacking = [name for name in possible if name not in commands]
    words, names = ("Not", lacking) if len(lacking) < len(commands) else ("Only", commands)
    return f" {words} in {', '.join(f'`{name}`' for name in names)}." if lacking else ""


def section(title, introduction, rows):
    return f"\n{title}\n\n{introduction}\n\n| Argument | Meaning |\n|---|---|\n{''.join(rows)}"


def page():
    arguments = {task: arguments_under(task) for task in TASKS}
    own = {command: {} for command in COMMANDS}
    options = {task: {} for task in TASKS}
    for task, commands in arguments.items():
        for command, listed in commands.items():
            shared = (*OF_THE_PROGRAM, *task_class(task).options_for(command))
            for argument in listed:
                name = argument["name"]
                if name in shared and (command, name) not in (("val", "task"), ("val", "workers")):
                    options[task].setdefault(name, (argument, []))[1].append(command)
                else:
                    own[command].setdefault(name, (argument, []))[1].append(task)
    return HEAD + commands_part(own) + options_part(options, arguments)


def commands_part(own):
    text = "\n## Commands\n"
    for command, summary in COMMANDS.items():
        introduction, narrower = sentence(summary), " Only for detection."
        if tasks_of(command) == [DEFAULT]:
            introduction, narrower = introduction + narrower, ""
        elif command not in FOR_EVERY_TASK:
            introduction += f" Only for the tasks {', '.join(map(code, tasks_of(command)))}."
        rows = [row(each, narrower if tasks == [DEFAULT] else "") for each, tasks in own[command].values()]
        text += section(f"### `{command}`", introduction, rows)
    return text


def options_part(options, arguments):
    """List a flag once if every task has it with the same meaning, and otherwise under each task that has it."""
    shared = {
        name: row(argument, "" if name in OF_THE_PROGRAM else only_in(commands, COMMANDS))
        for name, (argument, commands) in options[DEFAULT].items()
        if all(name in each and each[name][0]["help"] == argument["help"] for each in options.values())
    }
    text = section("## Shared flags", "Every task has these flags.", shared.values()) + "\n## Tasks\n"
    for task, declared in options.items():
        own = [each for name, each in declared.items() if name not in shared]
        rows = [row(argument, only_in(commands, arguments[task])) for argument, commands in own]
        text += section(f"### `--task {task}`", f"These are the flags for {task_class(task).title}.", rows)
    return text


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
