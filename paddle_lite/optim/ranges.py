"""Range checks for numeric settings."""

from numbers import Real

from paddle_lite.errors import ConfigError

# Settings reach the kernels as float32, with denormals flushed to zero.
_TINY, _HUGE = 1e-37, 1e38


def _check(name: str, value: object, low: float, high: float, wanted: str) -> None:
    if not isinstance(value, Real) or not low <= float(value) < high:
        raise ConfigError(f"{name} must be {wanted}, not {value!r}")


def check_non_negative(name: str, value: object) -> None:
    """Refuses all but 0 and the positive numbers that float32 holds."""
    _check(name, value, 0, _HUGE, "a finite number, 0 or more")


def check_positive(name: str, value: object) -> None:
    """Refuses 0 too, and numbers so small that the kernels would see 0."""
    _check(name, value, _TINY, _HUGE, "a finite number above 0")


def check_fraction(name: str, value: object) -> None:
    """Refuses a number outside [0, 1), such as a decay that would never forget."""
    _check(name, value, 0, 1, "at least 0 and below 1")


def check_count(name: str, value: object, highest: int) -> None:
    """Refuses all but whole numbers from 1 to `highest`. They may be floats."""
    if not isinstance(value, Real) or not 1 <= float(value) <= highest or float(value) % 1:
        raise ConfigError(f"{name} must be a whole number from 1 to {highest:,}, not {value!r}")
