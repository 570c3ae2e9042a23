"""The error and the warning that are addressed to the user."""

import warnings
from collections.abc import Iterable
from difflib import SequenceMatcher


class RfbofError(ValueError):
    """A problem with the input. The message names the cause and the remedy."""


class RfbofWarning(UserWarning):
    """Something about the input that the user should know, though the work goes on."""


def warn(message: str) -> None:
    warnings.warn(message, RfbofWarning, stacklevel=2)


def suggest(typed: str, valid: Iterable[str]) -> str:
    """A sentence that offers the nearest valid name, or lists some where none is near."""
    names = list(valid)

    def likeness(name: str) -> float:
        # quick_ratio ignores order, which favours the name that has two letters swapped.
        matcher = SequenceMatcher(None, typed.lower()[:100], name.lower())
        return (matcher.ratio() + matcher.quick_ratio()) / 2

    if names and likeness(nearest := max(names, key=likeness)) >= 0.62:
        return f"Did you mean '{nearest}'?"
    return f"Choose from: {', '.join(names[:20])}{', …' if len(names) > 20 else ''}."


def bullets(lines: Iterable[object]) -> str:
    return "".join(f"\n  - {line}" for line in lines)
