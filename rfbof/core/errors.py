"""The error and the warning that are addressed to the user."""

import re
import warnings
from collections.abc import Iterable
from difflib import SequenceMatcher


class RfbofError(ValueError):
    """A problem with the input. The message names the cause and the remedy.

    Examples
    --------
    >>> import rfbof
    >>> try:
    ...     rfbof.load("missing.rfbof")
    ... except rfbof.RfbofError as error:
    ...     print(error)
    There is no model file at missing.rfbof.
    """


class RfbofWarning(UserWarning):
    """Something about the input that the user should know, though the work goes on.

    Examples
    --------
    >>> import warnings
    >>> import numpy as np
    >>> import rfbof
    >>> with warnings.catch_warnings(record=True, action="always", category=rfbof.RfbofWarning) as caught:
    ...     vectors = rfbof.GlobalFeatures().transform([np.zeros((64, 64), np.uint8)])
    >>> print(caught[0].message)
    image 0 is blank, tiny or very thin, so there is nothing in it to describe.
    """


class FurtherPagesWarning(RfbofWarning):
    """A TIFF has pages after the first. A whole dataset may, so a command names only the first few."""


def warn(message: str, category: type[RfbofWarning] = RfbofWarning) -> None:
    warnings.warn(message, category, stacklevel=2)


def printable(text: str) -> str:
    """Without control characters, which could break a row or drive a terminal."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]", "\ufffd", text)


def counted(count: int, noun: str, plural: str = "") -> str:
    """Such as "1 image" or "1,200 images"."""
    if count == 1:
        return f"1 {noun}"
    return f"{count:,} {plural or noun + 's'}"


def abridged(names: Iterable[str], most: int = 20) -> str:
    """The first few names, with commas between them."""
    names = list(names)
    if len(names) > most:
        names = [*names[:most], "…"]
    return ", ".join(names)


def suggest(typed: str, valid: Iterable[str]) -> str:
    """A sentence that offers the nearest valid name, or lists some where none is near."""
    names = list(valid)

    def likeness(name: str) -> float:
        # quick_ratio ignores order, which favours the name that has two letters swapped.
        matcher = SequenceMatcher(None, typed.lower()[:100], name.lower())
        return (matcher.ratio() + matcher.quick_ratio()) / 2

    if names and likeness(nearest := max(names, key=likeness)) >= 0.62:
        return f"Did you mean '{nearest}'?"
    return f"Choose from: {abridged(names)}."


def bullets(lines: Iterable[object], most: int | None = None) -> str:
    lines = list(lines)
    if most is not None and len(lines) > most:
        lines = [*lines[:most], f"… and {len(lines) - most:,} more"]
    return "".join(f"\n  - {line}" for line in lines)
