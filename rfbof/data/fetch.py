"""Downloading, checking and unpacking a public dataset. It appears in one step, whole, or not at all."""

import shutil
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import IO

import pooch
import requests
from filelock import FileLock
from urllib3.exceptions import ProtocolError, ReadTimeoutError

from rfbof.core.cache import digest
from rfbof.core.errors import RfbofError, bullets
from rfbof.core.progress import bar
from rfbof.data.catalogue import Download
from rfbof.data.folders import find_images, is_image_name
from rfbof.data.screening import file_digest

MAX_UNPACKED_BYTES = 2 * 10**9
RETRIES, STALL_SECONDS = 3, 30


class _Permanent(Exception):
    """A failure that pooch should not try again."""


def _reason(error: requests.RequestException, has_started: bool) -> tuple[str, bool]:
    """In words, and whether another try may help."""
    if error.response is not None and (status := error.response.status_code) >= 400:
        return f"the server answered {status}", status >= 500 or status in (408, 429)
    if isinstance(error, requests.exceptions.SSLError) and not has_started:
        return "the secure connection (TLS) failed. Check the clock, any proxy, and the system's certificates", False
    # A stall after the headers comes as a plain ConnectionError around urllib3's timeout.
    if isinstance(error, requests.ReadTimeout) or any(isinstance(cause, ReadTimeoutError) for cause in error.args):
        return f"the download stalled for {STALL_SECONDS:g} seconds", True
    was_cut = has_started or any(isinstance(cause, ProtocolError) for cause in error.args)
    return ("the download was cut short", True) if was_cut else ("no connection", False)


def _download(url: str, name: str, folder: Path) -> Path:
    def attempt(url: str, target: str, _: object) -> None:
        # pooch sets the total and closes the bar. It tests the bar's truth, which needs some total from the start.
        with bar(f"downloading {name}", 1, "B", overall=True, unit_scale=True, delay=0.5) as progress:
            try:
                pooch.HTTPDownloader(progressbar=progress, chunk_size=2**16, timeout=STALL_SECONDS)(url, target, None)
            except requests.RequestException as error:
                reason, may_pass = _reason(error, has_started=Path(target).stat().st_size > 0)
                raise (RfbofError if may_pass else _Permanent)(reason) from error  # pooch retries any ValueError.

    store = pooch.Pooch(folder, "", {"archive": None}, {"archive": url}, retry_if_failed=RETRIES)
    logger = pooch.get_logger()
    level = logger.level
    logger.setLevel("WARNING")
    try:
        return Path(store.fetch("archive", downloader=attempt))
    except _Permanent as error:
        raise RfbofError(str(error)) from error
    finally:
        logger.setLevel(level)


def _members(archive: Path | IO[bytes], inner: str | None) -> Iterator[tuple[str, int, IO[bytes]]]:
    """The name, size and content of each regular file. Links and devices are never unpacked."""
    if isinstance(archive, Path) and zipfile.is_zipfile(archive):
        with zipfile.ZipFile(archive) as zipped:
            for info in zipped.infolist():
                with zipped.open(info) as content:
                    if info.filename == inner:
                        yield from _members(content, None)
                    elif not info.is_dir():
                        yield info.filename, info.file_size, content
        return
    with tarfile.open(archive) if isinstance(archive, Path) else tarfile.open(fileobj=archive, mode="r|*") as tar:
        for member in tar:
            if member.isfile() and (stream := tar.extractfile(member)):
                yield member.name, member.size, stream


def _unpack(archive: Path, download: Download, target: Path) -> None:
    with archive.open("rb") as file:
        if file.read(512).lstrip().startswith(b"<"):
            raise RfbofError("it is a web page, not an archive")
    if download.checksums and pooch.file_hash(str(archive)) not in download.checksums:
        raise RfbofError("its SHA-256 checksum is not the published one, so it is cut short or another file")
    total = 0
    try:
        for name, size, content in _members(archive, download.inner_archive):
            path = PurePosixPath(name)
            total += size
            if path.is_absolute() or ".." in path.parts or "\\" in name or ":" in name:
                raise RfbofError(f"it holds a path that leaves the folder ({name})")
            if total > MAX_UNPACKED_BYTES:
                raise RfbofError(f"it unpacks to more than the limit of {MAX_UNPACKED_BYTES // 10**9} GB")
            if path.parts[:1] == (download.folder,) and is_image_name(name):
                (target / path).parent.mkdir(parents=True, exist_ok=True)
                with (target / path).open("wb") as file:
                    shutil.copyfileobj(content, file)
    except (tarfile.TarError, zipfile.BadZipFile, EOFError, zlib.error) as error:
        raise RfbofError("it is cut short, or is not a zip or tar archive") from error


def _copy(source: Path, download: Download, target: Path) -> None:
    """`source` is the pictures' folder under any name, or is up to two folders above one with the usual name."""
    usual = (path for depth in ("", "*/") for path in source.glob(depth + download.folder) if path.is_dir())
    folder = next(usual, source)
    names = find_images(folder)
    _check_names(names, download)
    for name in names:
        (target / download.folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(folder / name, target / download.folder / name)


def pictures_digest(folder: Path) -> str:
    """Of every picture's name and bytes, however they were packed."""
    return digest([(name, file_digest(folder / name)) for name in find_images(folder)])


def _check_names(names: list[str], download: Download) -> None:
    if len(names) != download.n_images or (download.image_names and set(names) != download.image_names):
        raise RfbofError(f"it does not hold the expected {download.n_images:,} images in {download.folder}/")


def _check_contents(folder: Path, download: Download) -> None:
    _check_names(find_images(folder) if folder.is_dir() else [], download)
    if download.pictures_digest not in (None, pictures_digest(folder)):
        raise RfbofError(
            "its images are not byte for byte those that rfbof's results were measured on. "
            f"To use them all the same, put them in {download.root} yourself"
        )


def _obtain(place: str, download: Download, work: Path) -> None:
    if place.startswith(("http://", "https://")):
        _unpack(_download(place, download.name, work), download, work)
    elif Path(place).is_dir():
        _copy(Path(place), download, work)
    elif Path(place).is_file():
        _unpack(Path(place), download, work)
    else:
        raise RfbofError("there is no such file or folder")


def fetch(download: Download, source: str | None = None) -> Path:
    """Make sure that the dataset is in the data folder, from its own URLs or from an archive, folder or URL."""
    if download.is_present:
        return download.root
    home = download.root.parent
    try:
        home.mkdir(parents=True, exist_ok=True)
        lock = FileLock(home / ".lock").acquire()
    except OSError as error:
        raise RfbofError(
            f"Cannot store {download.name} in {home} ({error.strerror}). Set RFBOF_DATA to another folder."
        ) from error
    with lock:
        if download.is_present:
            return download.root
        failures = []
        work = home / ".partial"
        for place in [source] if source else download.urls:
            shutil.rmtree(work, ignore_errors=True)
            work.mkdir()
            try:
                _obtain(place, download, work)
                _check_contents(work / download.folder, download)
                (work / download.folder).replace(download.root)
                return download.root
            except RfbofError as error:
                failures.append(f"{place}: {error}")
            finally:
                shutil.rmtree(work, ignore_errors=True)
    raise RfbofError(
        f"Could not get {download.name}:{bullets(failures)}\nSupply a copy with `rfbof fetch {download.name} --from "
        f"ARCHIVE_FOLDER_OR_URL`, or set RFBOF_DATA to a folder that holds {download.name}/{download.folder}."
    )
