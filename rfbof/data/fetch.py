"""Downloading, checking and unpacking a public dataset. It appears in one step, whole, or not at all."""

import shutil
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import IO

import pooch
from filelock import FileLock

from rfbof.core.errors import RfbofError, bullets
from rfbof.core.progress import bar
from rfbof.data.catalogue import Download
from rfbof.data.folders import find_images, is_image_name
from rfbof.data.images import unreadable_images

MAX_UNPACKED_BYTES = 2 * 10**9


def _download(url: str, name: str, target: Path) -> Path:
    # pooch sets the total and closes the bar. It tests the bar's truth, which needs some total from the start.
    with bar(f"downloading {name}", 1, "B", overall=True, unit_scale=True, delay=0.5) as progress:
        try:
            pooch.HTTPDownloader(progressbar=progress, chunk_size=2**16, timeout=30)(url, str(target), None)
        except OSError as error:
            if not type(error).__module__.startswith("requests"):
                raise
            status = getattr(getattr(error, "response", None), "status_code", None)
            if status:
                raise RfbofError(f"the server answered {status}") from error
            has_started = target.exists() and target.stat().st_size
            raise RfbofError("the download was cut short" if has_started else "no connection") from error
    return target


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


def _check_contents(folder: Path, download: Download) -> None:
    names = find_images(folder) if folder.is_dir() else []
    if len(names) != download.n_images or (download.image_names and set(names) != download.image_names):
        raise RfbofError(f"it does not hold the expected {download.n_images:,} images in {download.folder}/")
    if not download.checksums and (broken := unreadable_images([folder / name for name in names])):
        raise RfbofError(f"{len(broken)} of its images cannot be read")


def fetch(download: Download, source: str | None = None) -> Path:
    """Make sure that the dataset is in the data folder, from its own URLs or from `source`, an archive or a URL."""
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
                is_url = place.startswith(("http://", "https://"))
                if not is_url and not Path(place).is_file():
                    raise RfbofError("there is no such file")
                _unpack(_download(place, download.name, work / "archive") if is_url else Path(place), download, work)
                _check_contents(work / download.folder, download)
                (work / download.folder).replace(download.root)
                return download.root
            except RfbofError as error:
                failures.append(f"{place}: {error}")
            finally:
                shutil.rmtree(work, ignore_errors=True)
    raise RfbofError(
        f"Could not get {download.name}:{bullets(failures)}\nSupply a copy with `rfbof fetch {download.name} --from "
        f"ARCHIVE_OR_URL`, or set RFBOF_DATA to a folder that holds {download.name}/{download.folder}."
    )
