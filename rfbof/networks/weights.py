"""Finding a network's weights, on the Hugging Face hub or in the user's files, and checking which they are."""

import hashlib
import os
import re
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from rfbof.core.errors import RfbofError
from rfbof.core.progress import announce
from rfbof.networks.libraries import library

CONFIG, TENSORS = "config.json", "model.safetensors"
HUB_NAME = re.compile(r"\w[\w.-]*/[\w.-]+")
FOLDER_VARIABLE = "RFBOF_WEIGHTS"


class Pin(NamedTuple):
    revision: str
    digest: str


DEFAULT_MODEL = "facebook/dinov2-small"
PINS = {DEFAULT_MODEL: Pin("ed25f3a31f01632728cabb09d1542f84ab7b0056", "841979360ebc5a2880fca1c78ec69e7b")}


def _is_onnx(name: str) -> bool:
    return name.lower().endswith(".onnx")


def is_hub_name(model: str) -> bool:
    return bool(HUB_NAME.fullmatch(model)) and not _is_onnx(model)


def _files_of(place: Path) -> list[Path]:
    """A large ONNX graph keeps its weights in a file beside it."""
    if place.is_dir():
        return [place / CONFIG, place / TENSORS]
    return [place, *(path for end in (".data", "_data") if (path := place.with_name(place.name + end)).exists())]


@lru_cache(maxsize=16)
def _file_digest(path: Path, _stamp: tuple[int, ...]) -> bytes:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()


def digest_of(place: Path) -> str:
    """Of an .onnx file, or of a folder's config and tensors."""
    digests = []
    for path in _files_of(place):
        if not path.is_file():
            raise RfbofError(
                f"There are no weights at {path}. A network is a name on the Hugging Face hub, a folder with {CONFIG} "
                f"and {TENSORS}, or an .onnx file. If they have moved, set {FOLDER_VARIABLE} to their new place."
            )
        status = path.stat()
        digests.append(_file_digest(path, (status.st_size, status.st_mtime_ns, status.st_ctime_ns)))
    return hashlib.sha256(b"".join(digests)).hexdigest()[:32]


def _from_hub(model: str, revision: str | None) -> Path:
    hub = library("huggingface_hub")
    try:
        for name in (CONFIG, TENSORS):
            if not isinstance(path := hub.try_to_load_from_cache(model, name, revision=revision), str):
                announce(f"Downloading {model}'s {name} from the Hugging Face hub, once.")
                path = hub.hf_hub_download(model, name, revision=revision)
    except Exception as error:  # The hub's client and its HTTP library have many kinds.
        raise RfbofError(
            f"The weights of {model} cannot be downloaded ({type(error).__name__}). Check the name and the connection, "
            f"or copy {CONFIG} and {TENSORS} from https://huggingface.co/{model} to a folder, and set "
            f"{FOLDER_VARIABLE} to it."
        ) from error
    return Path(path).parent


def local_place(model: str) -> Path | None:
    """Where the user keeps the weights, or None if they come from the hub."""
    given = os.environ.get(FOLDER_VARIABLE)
    if given and _is_onnx(given) == _is_onnx(model):
        return Path(given).expanduser()
    return None if is_hub_name(model) else Path(model).expanduser()


def find_weights(model: str, revision: str | None, digest: str | None = None) -> Path:
    """An .onnx file, or a folder. With a `digest`, other weights are refused."""
    place = local_place(model) or _from_hub(model, revision)
    found = digest_of(place)
    if digest not in (None, found):
        raise RfbofError(
            f"{place} holds other weights than the {model} that is needed: their digest is {found}, not {digest}. "
            f"Restore them, or set {FOLDER_VARIABLE} to where the right ones are."
        )
    return place
