"""What either kind of `@provider` decorator makes of a generator."""

import numbers
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

from paddle_lite.errors import ConfigError

SampleGenerator = Callable[[Any, str], Iterable[Any]]


@dataclass(frozen=True)
class Provider:
    """A user's generator of samples, with the arguments of its decorator."""

    generate: SampleGenerator
    input_types: Any  # a list or dict of SlotType, or None if the hook sets them
    init_hook: Callable[..., object] | None
    shuffle: bool | None  # None: training data only
    legacy: bool = False  # whether the hook is called in the older way
    all_sequences: bool = False  # whether every slot is a sequence, whatever its type says
    pool_samples: int | None = None  # shuffled together. With neither limit, the whole pass is.
    pool_entries: int | None = None
    weigh: Callable[[Any], Any] | None = None  # a sample's share of the batch size
    overshoot: bool = True
    cache: bool = False
    skip_bad_samples: bool = False
    ignored: tuple[str, ...] = ()
    # The decorator's arguments that a hook may change, and what makes a Provider of other values for them.
    arguments: dict[str, Any] = field(default_factory=dict)
    with_arguments: Callable[..., "Provider"] | None = None


def whole_number(value: Any, name: str, lowest: int) -> int:
    """Python 2's `/` gave ints where Python 3's gives whole floats."""
    given: Any = value
    if not (isinstance(value, numbers.Real) and lowest <= given < 2**63 and given == int(given)):
        raise ConfigError(f"{name} must be a whole number of {lowest} or more, not {value!r}")
    return int(given)
