"""The files that a page shows. The first line of such a block is a comment with the file's path."""

import re
import sys
from types import ModuleType

from tests.support import code_blocks


def files_on(page, language="python"):
    named = (re.fullmatch(r"# (\S+\.py)\n(.*)", block, re.DOTALL) for block in code_blocks(page, language))
    return {found[1]: found[2] for found in named if found}


def save_files(page, folder):
    """Write the page's files, and apply its diffs. Each part of a diff is a line to find and the lines to add to it."""
    for path, code in files_on(page).items():
        (folder / path).write_text(code, encoding="utf-8")
    for path, diff in files_on(page, "diff").items():
        code = (folder / path).read_text(encoding="utf-8")
        for part in diff.split("...\n"):
            found, *added = (line[1:] for line in part.splitlines(keepends=True))
            assert code.count(found) == 1, f"{path} does not have {found!r} exactly once"
            code = code.replace(found, found + "".join(added))
        (folder / path).write_text(code, encoding="utf-8")


def module_on(page, path):
    """Import one of the page's files under the name that it would have."""
    name = path.removesuffix(".py").replace("/", ".")
    module = sys.modules[name] = ModuleType(name)
    exec(files_on(page)[path], vars(module))
    return module
