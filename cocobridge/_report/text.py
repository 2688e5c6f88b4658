"""Keep users' text from acting on a terminal."""

from cocobridge._model.errors import spelled


def printable(text: str) -> str:
    """Spell out control characters, line breaks and escape sequences among them."""
    return "".join(
        c if c.isprintable() or c in "\u00a0\u3000" else c.encode("unicode_escape").decode() for c in spelled(text)
    )
