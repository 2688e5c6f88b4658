"""Serve a page on localhost, and only to someone who knows its whole address."""

import errno
import logging
import secrets
import socket
import webbrowser
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Thread
from typing import TYPE_CHECKING, Any
from wsgiref.util import shift_path_info

from cocobridge._core.advice import flag
from cocobridge._core.errors import OptionError
from cocobridge._core.findings import Finding, notes_among, warnings_among
from cocobridge._core.output import payload

if TYPE_CHECKING:
    from flask import Flask

HOST = "127.0.0.1"


class Explorer:
    """A running explorer. It serves the page from a background thread until `close` is called or the program ends."""

    def __init__(self, app: "Flask", listener: socket.socket, read: Sequence[str], found: Sequence[Finding]):
        from waitress.server import create_server

        token = secrets.token_hex(24)
        self.url = f"http://{HOST}:{listener.getsockname()[1]}/{token}/"
        """The address of the page. It contains a random token, without which nothing is served."""
        self.notes = notes_among(found)
        """Notes on how the input was read. They need no action."""
        self.warnings = warnings_among(found)
        """Warnings about the input."""
        self._findings = found
        self._read = list(read)
        self._channels: dict[int, Any] = {}
        logging.getLogger("waitress.queue").setLevel(logging.ERROR)  # A page of photos always makes a queue.
        self._files = ExitStack()
        self._server: Any = create_server(
            _behind_token(app, token), map=self._channels, sockets=[listener], ident="cocobridge"
        )
        self._thread = Thread(target=self._server.run, name="cocobridge explore", daemon=True)
        self._thread.start()

    def to_dict(self) -> dict[str, Any]:
        """Return what the command prints with `--json`."""
        return payload({"input": self._read, "url": self.url}, self._findings)

    def wait(self) -> None:
        """Block until the explorer is closed, or until Ctrl-C is pressed."""
        while self._thread.is_alive():
            self._thread.join(0.5)

    def close(self) -> None:
        """Stop serving, and free the port."""
        from waitress.wasyncore import close_all

        self._files.close()
        if self._thread.is_alive():
            self._server.task_dispatcher.shutdown()
            self._server.trigger.pull_trigger(lambda: close_all(self._channels))
            self._thread.join()

    def _open_in_browser(self) -> None:
        """Open a private file that redirects to the page, because every user can see a program's arguments."""
        file = Path(self._files.enter_context(TemporaryDirectory(prefix="cocobridge-")), "explore.html")
        file.touch(mode=0o600)
        redirect = f'<meta http-equiv="refresh" content="0; url={self.url}">'
        file.write_text(f'<!doctype html>{redirect}<a href="{self.url}">Open the explorer</a>', encoding="ascii")
        webbrowser.open(file.as_uri())

    def __enter__(self) -> "Explorer":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<Explorer at {self.url}>"


def _behind_token(app: "Flask", token: str) -> Callable[..., Iterable[bytes]]:
    """Put every route below /TOKEN/. The page asks by relative addresses, so it needs no cookie.

    A cookie would also be sent to every other server on this machine, whatever its port.
    """

    def answer(environ: dict[str, Any], start_response: Any) -> Iterable[bytes]:
        if secrets.compare_digest((shift_path_info(environ) or "").encode(), token.encode()):
            return app(environ, start_response)
        start_response("403 Forbidden", [("Content-Type", "text/plain")])
        return [b"Open the whole address that cocobridge printed. It contains a token that is new at each start.\n"]

    return answer


def listen(port: int) -> socket.socket:
    """Open the port, before any input is read. Port 0 means any free port."""
    if not isinstance(port, int) or not 0 <= port < 2**16:
        raise OptionError(f"The port is {port!r}. Give a number up to 65535, or 0 for any free port.")
    try:
        return socket.create_server((HOST, port))
    except OSError as error:
        why = "is in use" if error.errno == errno.EADDRINUSE else f"cannot be opened ({error.strerror})"
        raise OptionError(
            f"Port {port} {why}. Choose another with {flag('port')}, or leave that option out to get a free port."
        ) from None


def application(page: str, tables: list[bytes]) -> "Flask":
    """Make the app. It accepts only localhost's names, so that no web site can reach it by DNS rebinding."""
    from flask import Flask, Response

    app = Flask("cocobridge", static_folder=None)
    app.config["TRUSTED_HOSTS"] = [HOST, "localhost"]
    app.add_url_rule("/", "page", lambda: page)
    app.add_url_rule("/tables", "tables", lambda: Response(tables, mimetype="application/octet-stream"))

    @app.after_request
    def keep_private(response: Response) -> Response:
        response.headers.setdefault("Cache-Control", "no-store")
        response.headers["Cross-Origin-Resource-Policy"] = "same-origin"
        response.headers["Referrer-Policy"] = "no-referrer"
        response.headers["X-Content-Type-Options"] = "nosniff"
        response.headers["X-Frame-Options"] = "DENY"
        return response

    return app
