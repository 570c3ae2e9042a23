"""A bounded in-memory store of extracted descriptors, for the length of one command."""

import threading
from collections.abc import Iterable
from typing import Any

from rfbof.data.images import Mirrored, Source

MEMO_BYTES = 768 * 2**20


def _identity(image: Source) -> str | None:
    original = image.original if isinstance(image, Mirrored) else image
    return original if isinstance(original, str) else None


class Memo:
    """Keeps what arrives until it is full. Passes scan the images in order, so evicting the oldest would never hit."""

    def __init__(self, limit: int = MEMO_BYTES) -> None:
        self._free, self._lock = limit, threading.Lock()
        self._kept: dict[tuple[Any, Any], Any] = {}

    def extract(self, settings: Any, image: Source) -> Any:
        if _identity(image) is None:
            return settings.extract(image)
        if (found := self._kept.get((settings, image))) is None:
            found = settings.extract(image)
            with self._lock:
                if found.nbytes <= self._free and self._kept.setdefault((settings, image), found) is found:
                    self._free -= found.nbytes
        return found

    def keep_only(self, images: Iterable[str]) -> None:
        """Make room by forgetting the pictures that the next passes will not read."""
        wanted = set(images)
        for key in [key for key in self._kept if _identity(key[1]) not in wanted]:
            self._free += self._kept.pop(key).nbytes
