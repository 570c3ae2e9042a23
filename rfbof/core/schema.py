"""Validated, immutable objects: `Settings` come from users, and `Record`s hold what was learned."""

import hashlib
import json
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property, partial
from typing import Annotated, Any, Self, TypeVar

import numpy as np
from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator

from rfbof.core.errors import RfbofError, suggest

Base = TypeVar("Base", bound="Settings")


def _whole_number(value: Any) -> Any:
    """Let `1e3` and NumPy's integers be counts."""
    if isinstance(value, str) and "e" in value.lower():
        with suppress(ValueError):
            return float(value)
    return int(value) if isinstance(value, np.integer) else value


Whole = Annotated[int, BeforeValidator(_whole_number)]
Count = Annotated[Whole, Field(ge=1, lt=2**31)]
Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]


class UnknownKind(ValueError):
    """A `type` that nothing has registered."""


def refuse_unknown_keys(data: Mapping[str, Any], known: Collection[str]) -> None:
    for key in data:
        if key not in known:
            raise ValueError(f"unknown key '{key}'. {suggest(str(key), known)}")


class Settings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True, validate_default=True)

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, data: Any) -> Any:
        if isinstance(data, Mapping):
            refuse_unknown_keys(data, cls.model_fields)
        return data

    @classmethod
    def of(cls, **values: Any) -> Self:
        """Build from a user's values, with one readable error."""
        with explained(values):
            return cls.model_validate(values)

    def unread(self) -> dict[str, str]:
        """The keys that the other settings leave without effect, each with the condition, such as "without `pca`"."""
        return {}

    def replace(self, **changes: Any) -> Self:
        return self.model_copy(update=changes)

    def only(self, base: type[Base]) -> Base:
        """The settings that one stage reads, so that equal stages compare equal."""
        return base.model_construct(**{name: getattr(self, name) for name in base.model_fields})


def _key_path(location: Sequence[str | int], data: Any) -> list[str]:
    """The user's own keys in an error's location, without the names that pydantic gives to union members."""
    path = []
    for step in location:
        if (isinstance(data, Mapping) and step in data) or (isinstance(data, list | tuple) and isinstance(step, int)):
            data = data[step]  # type: ignore[index]
            path.append(str(step))
    return path


def _describe(error: Any) -> str:
    context = error.get("ctx", {})
    match error["type"]:
        case "value_error":
            return str(context["error"]).rstrip(".")
        case "missing":
            return f"the key '{error['loc'][-1]}' is required"
        case "model_type" | "dict_type" | "model_attributes_type":
            return "should be a mapping such as {key: value}"
        case "too_short":
            return "should not be empty"
        case "tuple_type":
            return "should be a list such as [a, b]"
    return str(error["msg"]).removeprefix("Input ").split(", unable to parse")[0]


def _explain(failure: ValidationError, data: Any, prefix: Sequence[str]) -> str:
    errors = [(_key_path(error["loc"], data), error) for error in failure.errors()]
    # A union fails once for each member. The member that got deepest is the one that the user meant.
    first = errors[0][0]
    deepest = max((path for path, _ in errors if path[: len(first)] == first), key=len)
    found = [error for path, error in errors if path == deepest]
    ours = [error for error in found if error["type"] == "value_error"]
    message = ", or ".join(dict.fromkeys(map(_describe, ours[:1] or found)))

    value = found[0]["input"]
    if not isinstance(value, Mapping | np.ndarray):
        hint = "; null turns a setting off" if value in ("off", "none", "None") else ""
        message += f" (got {repr(value)[:60]}{hint})"
    if not message.endswith("?"):
        message += "."
    key = ".".join([*prefix, *deepest])
    return f"{key}: {message}" if key else message


@contextmanager
def explained(data: Any, *prefix: str) -> Iterator[None]:
    """Turn pydantic's report on `data` into one message that names the key."""
    try:
        yield
    except ValidationError as failure:
        raise RfbofError(_explain(failure, data, prefix)) from None


class Record(BaseModel):
    """Plain arrays and JSON values. Validation makes a record from a file safe to hand to a kernel."""

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True, arbitrary_types_allowed=True)


class KeyRecord(Record):
    """A record that is equal to any with the same content, so that it can be part of a stage's key."""

    @cached_property
    def _digest(self) -> bytes:
        def summarise(array: np.ndarray) -> list[Any]:
            return [array.shape, hashlib.sha256(array.data).hexdigest()]

        return hashlib.sha256(json.dumps(self.model_dump(), default=summarise).encode()).digest()

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and self._digest == other._digest

    def __hash__(self) -> int:
        return hash(self._digest)


def require(condition: Any, what: str) -> None:
    if not condition:
        raise ValueError(f"inconsistent {what}")


def _check_array(dtype: type, ndim: int, array: np.ndarray) -> np.ndarray:
    require(array.dtype == dtype and array.ndim == ndim, "array type")
    # The extremes show any NaN or infinity, without a mask as large as the array.
    require(dtype != np.float32 or np.isfinite([array.min(initial=0), array.max(initial=0)]).all(), "numbers")
    return np.ascontiguousarray(array)


Bytes1D = Annotated[np.ndarray, AfterValidator(partial(_check_array, np.uint8, 1))]
Bytes2D = Annotated[np.ndarray, AfterValidator(partial(_check_array, np.uint8, 2))]
Ints1D = Annotated[np.ndarray, AfterValidator(partial(_check_array, np.int32, 1))]
Ints2D = Annotated[np.ndarray, AfterValidator(partial(_check_array, np.int32, 2))]
Halves3D = Annotated[np.ndarray, AfterValidator(partial(_check_array, np.float16, 3))]
Floats1D = Annotated[np.ndarray, AfterValidator(partial(_check_array, np.float32, 1))]
Floats2D = Annotated[np.ndarray, AfterValidator(partial(_check_array, np.float32, 2))]
Doubles2D = Annotated[np.ndarray, AfterValidator(partial(_check_array, np.float64, 2))]


def within(array: np.ndarray, stop: int) -> bool:
    return not array.size or bool(array.min() >= 0 and array.max() < stop)
