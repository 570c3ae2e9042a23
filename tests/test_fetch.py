"""The real download code, against a server on loopback."""

import hashlib
import io
import shutil
import tarfile
import threading
import zipfile
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from rfbof.data import fetch
from rfbof.data.catalogue import DOWNLOADS
from tests.helpers import refusal, rfbof, rows, write_config


def tarball(files):
    out = io.BytesIO()
    with tarfile.open(fileobj=out, mode="w:gz") as tar:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            tar.addfile(member, io.BytesIO(content))
    return out.getvalue()


@pytest.fixture
def server(monkeypatch):
    pages = {}

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            if self.path == "/official":
                self.send_response(302)
                self.send_header("Location", "/zip")
                return self.end_headers()
            if self.path == "/hang-up":
                return None
            if (content := pages.get(self.path)) is None:
                return self.send_error(404)
            if isinstance(content, list):  # What happens at each try.
                content = content.pop(0)
            if isinstance(content, int):
                return self.send_error(content)
            if content in ("cut", "stall"):
                self.wfile.write(b"HTTP/1.0 200 OK\r\nContent-Length: 999\r\n\r\npart")
                return threading.Event().wait(0.6 * (content == "stall"))
            self.send_response(200)
            self.send_header("Content-Length", str(len(content) + 999 * (self.path == "/short")))
            self.end_headers()
            return self.wfile.write(content)

        def log_message(self, *_):
            pass

    monkeypatch.setenv("RFBOF_DATA", str(Path("data").resolve()))
    monkeypatch.setattr("pooch.core.time.sleep", lambda seconds: None)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as running:
        threading.Thread(target=running.serve_forever, args=(0.01,), daemon=True).start()
        url = f"http://127.0.0.1:{running.server_port}"
        for name, download in DOWNLOADS.items():
            monkeypatch.setitem(DOWNLOADS, name, replace(download, urls=(f"{url}/hang-up",)))
        yield url, pages
        running.shutdown()


@pytest.fixture
def small_caltech(server, photos, monkeypatch):
    url, pages = server
    files = {f"101_ObjectCategories/{path.relative_to(photos)}": path.read_bytes() for path in photos.glob("*/*")}
    pages["/tar"], out = tarball(files), io.BytesIO()
    with zipfile.ZipFile(out, "w") as archive:
        archive.writestr("__MACOSX/caltech-101/._101_ObjectCategories.tar.gz", "a decoy with the same ending")
        archive.writestr("caltech-101/101_ObjectCategories.tar.gz", pages["/tar"])
    pages["/zip"] = out.getvalue()
    checksums = tuple(hashlib.sha256(pages[name]).hexdigest() for name in ("/zip", "/tar"))
    contents = {"checksums": checksums, "n_images": 24, "pictures_digest": fetch.pictures_digest(photos)}
    small = replace(DOWNLOADS["caltech101"], urls=(f"{url}/missing", f"{url}/official"), **contents)
    monkeypatch.setitem(DOWNLOADS, "caltech101", small)
    return server


def left_behind():
    return [path.name for path in Path("data").glob("*/*") if path.name != ".lock"]


def test_run_downloads_what_is_missing(small_caltech):
    result = rfbof("run", write_config(dataset={"name": "caltech101"}))
    assert rows(Path("results/small/splits.csv"))[0]["image"].startswith("grid/")
    assert "caltech101" in result.stdout
    assert left_behind() == ["101_ObjectCategories"]


@pytest.mark.parametrize("page", ["/zip", "/tar"])
@pytest.mark.parametrize("is_local", [True, False])
def test_fetch_from_the_zip_or_the_bare_tarball(small_caltech, page, is_local):
    url, pages = small_caltech
    Path("copy").write_bytes(pages[page])
    root = Path(rfbof("fetch", "caltech101", "--from", "copy" if is_local else url + page).stdout.strip())
    assert (root / "star/03.png").read_bytes() == Path("photos/star/03.png").read_bytes()
    assert Path("copy").exists()


@pytest.mark.parametrize(
    ("page", "reason"),
    [
        ("/short", "cut short"),
        ("/html", "web page"),
        ("/other", "checksum"),
        ("/missing", "404"),
        ("/hang-up", "cut short"),
        ("/busy", "503"),
        ("/stall", "stalled"),
    ],
)
def test_a_broken_download_is_refused_and_leaves_nothing(small_caltech, page, reason, monkeypatch):
    url, pages = small_caltech
    pages.update({"/busy": 503, "/stall": "stall"})
    monkeypatch.setattr(fetch, "STALL_SECONDS", 0.2 if page == "/stall" else 30)
    pages.update({"/short": pages["/zip"], "/html": b"<!DOCTYPE html><p>Try later", "/other": pages["/zip"][:-9]})
    message = refusal("fetch", "caltech101", "--from", url + page)
    assert reason in message
    assert "--from" in message
    assert not left_behind()
    rfbof("fetch", "caltech101")


@pytest.fixture
def corel_files(sample):
    picture = (sample / "star/00.png").read_bytes()
    return {f"image.orig/{number}.jpg": picture for number in range(3)}


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({}, None),
        ({"image.orig/../../../escaped.jpg": b"x"}, "leaves the folder"),
        ({"image.orig/1.jpg": b"x"}, "not byte for byte"),
        ({"image.orig/7.jpg": b"x"}, "does not hold the expected 3 images"),
    ],
)
def test_corel_has_no_checksum_so_its_contents_are_checked(server, corel_files, monkeypatch, change, reason):
    names = frozenset(name.split("/")[1] for name in corel_files)
    Path("image.orig").mkdir()
    for name, content in corel_files.items():
        Path(name).write_bytes(content)
    contents = {"n_images": 3, "image_names": names, "pictures_digest": fetch.pictures_digest(Path("image.orig"))}
    monkeypatch.setitem(DOWNLOADS, "corel1k", replace(DOWNLOADS["corel1k"], **contents))
    Path("test1.tar").write_bytes(tarball(corel_files | change))
    if reason:
        assert reason in refusal("fetch", "corel1k", "--from", "test1.tar")
    else:
        rfbof("fetch", "corel1k", "--from", "test1.tar")
    assert left_behind() == ([] if reason else ["image.orig"])
    assert not list(Path().rglob("escaped.jpg"))


def test_with_no_network_run_says_how_to_supply_a_copy(server):
    assert "rfbof fetch corel1k --from" in refusal("run", "corel5")
    assert not Path("results").exists()


def test_a_download_survives_a_busy_server_and_a_cut(small_caltech):
    url, pages = small_caltech
    pages["/flaky"] = [503, "cut", pages["/zip"]]
    rfbof("fetch", "caltech101", "--from", f"{url}/flaky")
    assert left_behind() == ["101_ObjectCategories"]


def test_a_tls_failure_is_named(small_caltech):
    url, _ = small_caltech
    assert "TLS" in refusal("fetch", "caltech101", "--from", url.replace("http", "https") + "/zip")


@pytest.mark.parametrize("place", ["mine", "mine/101_ObjectCategories", "mine/caltech-101/101_ObjectCategories"])
def test_fetch_from_an_unpacked_folder(small_caltech, photos, place):
    shutil.copytree(photos, place)
    (changed := Path(place, "star/00.png")).write_bytes(b"x")
    assert "not byte for byte" in refusal("fetch", "caltech101", "--from", "mine")
    shutil.copy(photos / "star/00.png", changed)
    root = Path(rfbof("fetch", "caltech101", "--from", "mine").stdout.strip())
    assert len(list(root.glob("*/*"))) == len(list(Path(place).glob("*/*"))) == 24
