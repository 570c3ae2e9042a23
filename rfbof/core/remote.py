"""Calling a function in another process, which must run the same code and pass its warnings on."""

import warnings
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from rfbof.core.cache import CODE_DIGEST
from rfbof.core.errors import RfbofError, RfbofWarning, warn


class Reply(NamedTuple):
    result: Any
    warned: list[tuple[str, type[RfbofWarning]]]

    def unpack(self) -> Any:
        """In the caller's process."""
        for message, category in self.warned:
            warn(message, category)
        return self.result


def answer(callers_code: str, function: Callable[..., Any], arguments: Sequence[Any]) -> Reply:
    if callers_code != CODE_DIGEST:
        raise RfbofError(
            "A worker has other versions of rfbof or its libraries. Install the same ones on every machine."
        )
    with warnings.catch_warnings(record=True, action="always", category=RfbofWarning) as caught:
        result = function(*arguments)
    return Reply(result, [(str(one.message), one.category) for one in caught if issubclass(one.category, RfbofWarning)])
