"""Text for people: users' own, kept from acting on a terminal, and changes in a figure."""

from cocobridge._model.errors import spelled


def printable(text: str) -> str:
    """Spell out control characters, line breaks and escape sequences among them."""
    return "".join(
        c if c.isprintable() or c in "\u00a0\u3000" else c.encode("unicode_escape").decode() for c in spelled(text)
    )


def signed(delta: float) -> str:
    return f"{delta:+.4f}" if abs(delta) >= 5e-5 else f"{delta:+.0e}"
