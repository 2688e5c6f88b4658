"""Lay the site out as the repository is, so that one link works in both. mkdocs.yml names this file."""

from pathlib import Path

from mkdocs.structure.files import File

ROOT = Path(__file__).resolve().parents[2]
OUTSIDE_DOCS = ("README.md", "CHANGELOG.md", "CONTRIBUTING.md", "fixtures/README.md", "fixtures/cases/README.md")


def on_files(files, config):
    inside = [file for file in files if file.src_dir == config.docs_dir]
    for file in inside:
        files.remove(file)
    for path in (*OUTSIDE_DOCS, *(f"docs/{file.src_uri}" for file in inside)):
        files.append(File(path, str(ROOT), config.site_dir, config.use_directory_urls))
    return files
