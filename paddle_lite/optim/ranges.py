"""Range checks for numeric settings."""

from numbers import Real

from paddle_lite.errors import ConfigError

# Settings reach the kernels as float32, with denormals flushed to zero.
_TINY, _HUGE = 1e-37, 1e38


def _check(name: str, value: object, low: float, high: float, wanted: str) -> None:
    if not isinstance(value, Real) or not low <= float(value) < high:
        raise ConfigError(f"{name} must be {wanted}, not {value!r}")


def check_non_negative(name: str, value: object) -> None:
    _check(name, value, 0, _HUGE, "a finite number, 0 or more")


def check_positive(name: str, value: object) -> None:
    _check(name, value, _TINY, _HUGE, "a finite number above 0")


def check_fraction(name: str, value: object) -> None:
    _check(name, value, 0, 1, "at least 0 and below 1")


def check_count(name: str, value: object, highest: int) -> None:
    if not isinstance(value, Real) or not 1 <= float(value) <= highest or float(value) % 1:
        raise ConfigError(f"{name} must be a whole number from 1 to {highest:,}, not {value!r}")
