"""What the explorer's server gives, and what it keeps to itself."""

import io
import json
import signal
import socket
import subprocess
import sys
import webbrowser
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import ProxyHandler, build_opener, url2pathname

import pytest
from PIL import Image

import cocobridge as cb
from tests.report.conftest import settled
from tests.support import FIXTURES, dataset, det, needs_posix, obj

pytestmark = pytest.mark.filterwarnings("ignore::cocobridge.InputWarning")
FILES = FIXTURES / "shapes/gt.json", FIXTURES / "shapes/bbox.json"
BOX = (10, 10, 50, 50)


def get(url, path, **headers):
    connection = HTTPConnection(urlsplit(url).netloc, timeout=20)
    connection.request("GET", urlsplit(url).path.rstrip("/") + path, headers=headers)
    with connection.getresponse() as response:
        return response.status, response.read()


@pytest.fixture
def served(tmp_path):
    Image.new("RGB", (640, 480)).save(tmp_path / "img1.jpg")
    Image.new("RGB", (9, 9)).save(tmp_path / "private.jpg")
    (tmp_path / "img2.jpg").write_text("not a photo")
    with cb.explore(dataset([obj(BOX)], images=3), [det(BOX, 0.9)], image_dir=tmp_path, browser=False) as explorer:
        yield explorer


def test_only_the_data_sets_photos_are_served_and_only_by_number(served):
    assert Image.open(io.BytesIO(get(served.url, "/photos/0/large")[1])).size == (640, 480)
    elsewhere = ("/photos/1/small", "/photos/2/small", "/photos/3/small", "/photos/-1/small", "/private.jpg")
    others = ("/photos/../private.jpg", "/static/x", "/slices/1", "/drawings/3/small", "/drawings/0/small?run=1")
    details = [f"/details/{each}" for each in ("outlines/2", "outlines/0?row=1", "outlines/0?row=-1", "suspects/1")]
    assert {get(served.url, path)[0] for path in (*elsewhere, *others, *details)} == {404}
    (missing,) = (warning for warning in served.warnings if warning.code == "photos-missing")
    assert all(text in missing.message for text in ("2 of 3 images", "1, such as 'img3.jpg'", "1, such as 'img2.jpg'"))


@pytest.mark.parametrize("task", ["detect", "classify"])
def test_nothing_is_served_without_the_token(served, tmp_path, task):
    inputs = (dataset([obj(BOX)]), [det(BOX, 0.9)]) if task == "detect" else ({"img1": 0}, {"img1": [0.1, 0.9]})
    own = ["/details/outlines/0", "/details/suspects/0"] if task == "detect" else ["/drawings/0/small?run=0"]
    routes = ("/", "/tables", "/slices/0", "/photos/0/size", "/photos/0/small", *own)
    with cb.explore(*inputs, task=task, image_dir=tmp_path, browser=False) as page:
        home, token = page.url.rstrip("/").rsplit("/", 1)
        assert (len(token) >= 32, token in served.url) == (True, False)
        assert {get(page.url, route)[0] for route in routes} == {200}
        for start in ("", f"/{token[:-1]}", f"/{token}0", urlsplit(served.url).path, "/%C3%A9", "/.."):
            answers = [get(home + start, route) for route in routes]
            assert {(status, token.encode() in body) for status, body in answers} == {(403, False)}
        follows_redirect = sys.version_info >= (3, 11)  # Before that, urllib does not follow the status 308.
        for url in (page.url, page.url.rstrip("/"))[: 1 + follows_redirect]:
            with build_opener(ProxyHandler({})).open(url) as response:
                assert (response.url, b"importmap" in response.read()) == (page.url, True)


@needs_posix
def test_the_browser_gets_the_token_in_a_private_file_and_not_as_an_argument(browser, monkeypatch):
    opened = []
    monkeypatch.setattr(webbrowser, "open", opened.append)
    with cb.explore(*FILES) as page, browser.new_page() as tab:
        (argument,) = opened
        file = Path(url2pathname(urlsplit(argument).path))
        assert urlsplit(page.url).path.strip("/") not in argument
        assert [each.stat().st_mode & 0o077 for each in (file, file.parent)] == [0, 0]
        tab.goto(argument, wait_until="commit")
        tab.wait_for_url(f"{page.url}**")
        assert settled(tab).locator("#tiles > *").count() > 0
        assert tab.context.cookies() == []
    assert not file.parent.exists()


def test_it_answers_to_this_machines_names_alone(served):
    assert urlsplit(served.url).hostname == "127.0.0.1"
    hosts = ("localhost:9", "example.org", "127.0.0.1.example.org")
    assert [get(served.url, "/tables", Host=host)[0] for host in hosts] == [200, 400, 400]


def test_a_taken_port_is_told_and_a_closed_one_is_free(cli, served):
    port = urlsplit(served.url).port
    refused = cli("explore", *FILES, "--port", port, "--no-browser")
    assert (refused.code, f"Port {port} is in use" in refused.err) == (2, True)
    served.close()
    with pytest.raises(cb.InputError, match="missing"):
        cb.explore(FILES[0], "missing.json", port=port)
    socket.create_server(("127.0.0.1", port)).close()


def test_strict_does_not_go_on_to_serve(cli):
    assert cli("explore", *FILES, "--strict").code == 5


@needs_posix
def test_the_command_serves_until_it_is_interrupted():
    words = [sys.executable, "-m", "cocobridge", "explore", *FILES, "--no-browser", "--json", "--quiet"]
    heeding = {"preexec_fn": lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)}  # A background job ignores it.
    with subprocess.Popen(words, stdout=subprocess.PIPE, text=True, **heeding) as process:
        try:
            lines = []
            while lines[-1:] not in (["}\n"], [""]):
                lines.append(process.stdout.readline())
            assert get(json.loads("".join(lines))["url"], "/")[0] == 200
        finally:
            process.send_signal(signal.SIGINT)
    assert process.returncode == 0
