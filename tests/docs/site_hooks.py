"""Make the same pages work on the site as in the repository. mkdocs.yml names this file."""

import re
from pathlib import Path

from mkdocs.structure.files import File

ROOT = Path(__file__).resolve().parents[2]
OUTSIDE_DOCS = ("README.md", "CHANGELOG.md", "CONTRIBUTING.md", "fixtures/README.md", "fixtures/cases/README.md")


def on_files(files, config):
    """Lay the site out as the repository is, so that the same links work."""
    inside = [file for file in files if file.src_dir == config.docs_dir]
    for file in inside:
        files.remove(file)
    for path in (*OUTSIDE_DOCS, *(f"docs/{file.src_uri}" for file in inside)):
        files.append(File(path, str(ROOT), config.site_dir, config.use_directory_urls))
    return files


def on_page_content(html, **_):
    """Mark short pieces of code for site.css, and take the backslash off an escaped bar in a table, as GitHub does."""
    html = re.sub(r"<code>(?=[^<\n]{1,22}</code>(?!</pre>))", '<code class="short">', html)
    return re.sub(r"<td>.*?</td>", lambda cell: cell[0].replace(r"\|", "|"), html)
