"""Checks of the values that a config passes. Each returns the value in the form that a Job stores."""

import math
import os
from collections.abc import Collection
from numbers import Real
from typing import Any, TypeVar

from paddle_lite.errors import ConfigError, suggest_or_list

T = TypeVar("T")

# A checkpoint names each parameter's file after it, and has these entries of its own.
RESERVED_NAMES = ("done", "path.txt", "state", "keys", "manifest.json")
# File systems allow 255; the files of a parameter's state add a suffix.
_LONGEST_PARAMETER_NAME = 200


def number(what: str, value: Any) -> float:
    """Takes any real number that float32 can hold."""
    if not isinstance(value, Real) or not -1e38 < float(value) < 1e38:
        raise ConfigError(f"{what} must be a finite number, not {value!r}")
    return float(value)


def non_negative(what: str, value: Any) -> float:
    """Takes a finite number that is 0 or more."""
    if number(what, value) < 0:
        raise ConfigError(f"{what} must be 0 or more, not {value!r}")
    return float(value)


def whole(what: str, value: Any, least: int = 1) -> int:
    """Takes 64.0 too, because configs written for Python 2 halve a size with `/`."""
    if isinstance(value, bool) or not isinstance(value, Real) or not least <= float(value):
        raise ConfigError(f"{what} must be a whole number, {least} or more, not {value!r}")
    if float(value) >= 2**63:
        raise ConfigError(f"{what} must be a whole number below 2^63, not {value!r}")
    result: int = math.floor(value)  # type: ignore[assignment]
    if result != value:
        raise ConfigError(f"{what} must be a whole number, not {value!r}; divide with // to round down")
    return result


def boolean(what: str, value: Any) -> bool:
    """Takes 0 and 1 too, as v1's configs write them."""
    if value not in (0, 1):
        raise ConfigError(f"{what} must be True or False, not {value!r}")
    return bool(value)


def text(what: str, value: Any) -> str:
    """Takes a path object too."""
    result = os.fspath(value) if isinstance(value, os.PathLike) else value
    if not isinstance(result, str) or not result:
        raise ConfigError(f"{what} must be a string that is not empty, not {value!r}")
    return result


def one_of(what: str, value: Any, known: Collection[str]) -> str:
    """Takes one of the known names, and suggests the nearest for any other."""
    if not isinstance(value, str) or value not in known:
        advice = suggest_or_list(str(value), known, "the choices are")
        raise ConfigError(f"unknown {what} {value!r}{advice}")
    return value


def instance(what: str, value: object, kind: type[T], example: str) -> T:
    """Takes an object of that class, and points out a class that was passed in its place."""
    if not isinstance(value, kind):
        shown = f"{value.__name__} without parentheses" if hasattr(value, "__name__") else repr(value)
        raise ConfigError(f"{what} must be an object such as {example}, not {shown}")
    return value


def input_count(count: int, fewest: int, most: int | None) -> None:
    """Refuses a layer or an evaluator with too few or too many inputs. A `most` of None is no limit."""
    if count < fewest or (most is not None and count > most):
        wanted = f"{fewest} or more" if most is None else " or ".join(map(str, range(fewest, most + 1)))
        raise ConfigError(f"the number of its inputs must be {wanted}, not {count}")


def as_list(value: Any) -> list[Any]:
    """For arguments that take one item or several."""
    return list(value) if isinstance(value, list | tuple) else [value]


def given(**keywords: Any) -> dict[str, Any]:
    """In both dialects, None leaves a keyword at its default."""
    return {key: value for key, value in keywords.items() if value is not None}


def parameter_name(name: Any) -> str:
    """Takes a name that can safely be a file in a checkpoint."""
    checked = text("a parameter's name", name)
    if "/" in checked or "\\" in checked or not checked.isprintable():
        fault = "it holds a path separator or a control character"
    elif checked in (".", ".."):
        fault = "it names a folder"
    elif checked.lower() in RESERVED_NAMES:
        fault = "checkpoints use that name themselves"
    elif len(checked.encode()) > _LONGEST_PARAMETER_NAME:
        fault = f"it is longer than {_LONGEST_PARAMETER_NAME} bytes"
    else:
        return checked
    raise ConfigError(
        f"parameter {checked!r} cannot be a file in a checkpoint: {fault}; rename it or its layer"
    )
