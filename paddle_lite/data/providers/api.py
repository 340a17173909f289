"""What providers import from `paddle.trainer.PyDataProvider2`.

There is no `__all__`: v1's module leaked its own imports through `import *`, and providers rely on them.
"""

import collections  # noqa: F401
import functools
import itertools  # noqa: F401
import logging  # noqa: F401
import pickle as cPickle  # noqa: F401
import reprlib as _reprlib
import sys as _sys
from collections.abc import Callable, Iterable
from typing import Any, Literal

from paddle_lite.data.batch import SlotType
from paddle_lite.data.providers.definition import Provider, SampleGenerator, whole_number
from paddle_lite.errors import ConfigError

_SMALLEST_OPEN_POOL = 4096  # samples, when only min_pool_size is given
_SWITCH_WORDS = dict.fromkeys(["1", "t", "true", "on"], True) | dict.fromkeys(
    ["0", "f", "false", "off"], False
)


class SequenceType:
    """Whether a sample holds one value, a sequence of them, or a sequence of sequences."""

    NO_SEQUENCE = 0
    SEQUENCE = 1
    SUB_SEQUENCE = 2


class CacheType:
    """Whether a provider runs in every pass, or its first pass is kept in memory."""

    NO_CACHE = 0
    CACHE_PASS_IN_MEM = 1


def _input_type(
    kind: Literal["dense", "index", "sparse_binary", "sparse_float"], dim: int, seq_type: int
) -> SlotType:
    if seq_type not in (0, 1, 2):
        raise ConfigError(f"seq_type must be a member of SequenceType, not {seq_type!r}")
    return SlotType(kind, whole_number(dim, "an input type's dimension", 1), int(seq_type))


def dense_vector(dim: int, seq_type: int = SequenceType.NO_SEQUENCE) -> SlotType:
    """The input type whose value is `dim` numbers, as a list or a NumPy array."""
    return _input_type("dense", dim, seq_type)


def sparse_binary_vector(dim: int, seq_type: int = SequenceType.NO_SEQUENCE) -> SlotType:
    """The input type whose value is a list of ids from 0 to `dim` - 1. A repeated id counts again."""
    return _input_type("sparse_binary", dim, seq_type)


def sparse_vector(dim: int, seq_type: int = SequenceType.NO_SEQUENCE) -> SlotType:
    """The input type whose value is a list of (id, value) pairs, with ids from 0 to `dim` - 1."""
    return _input_type("sparse_float", dim, seq_type)


def integer_value(value_range: int, seq_type: int = SequenceType.NO_SEQUENCE) -> SlotType:
    """The input type whose value is an id below `value_range`, or -1, which an embedding reads as zeros."""
    return _input_type("index", value_range, seq_type)


def _sequence_forms(plain: Callable[..., SlotType]) -> list[Callable[..., SlotType]]:
    return [functools.partial(plain, seq_type=depth) for depth in (1, 2)]


dense_vector_sequence, dense_vector_sub_sequence = _sequence_forms(dense_vector)
sparse_binary_vector_sequence, sparse_binary_vector_sub_sequence = _sequence_forms(sparse_binary_vector)
sparse_vector_sequence, sparse_vector_sub_sequence = _sequence_forms(sparse_vector)
integer_value_sequence, integer_value_sub_sequence = _sequence_forms(integer_value)

sparse_float_vector = sparse_value_slot = sparse_vector
sparse_float_vector_sequence, sparse_float_vector_sub_sequence = _sequence_forms(sparse_vector)
dense_slot = dense_vector
sparse_non_value_slot = sparse_binary_vector
index_slot = integer_value
integer_sequence = integer_value_sequence


def provider(
    input_types: Any = None,
    should_shuffle: object = None,
    pool_size: int = -1,
    min_pool_size: int = -1,
    can_over_batch_size: bool = True,
    calc_batch_size: Callable[[Any], int] | None = None,
    cache: int = CacheType.NO_CACHE,
    check: bool = False,
    check_fail_continue: bool = False,
    init_hook: Callable[..., object] | None = None,
    *,
    slots: Any = None,
    **unused: object,
) -> Callable[[SampleGenerator], Provider]:
    """Decorates a generator `f(settings, entry)` of samples. docs/providers.md explains the arguments."""
    if callable(input_types):
        raise ConfigError("@provider needs brackets, as in @provider(input_types=[...])")

    def configured(generate: SampleGenerator, **arguments: Any) -> Provider:
        return Provider(
            generate,
            slots if input_types is None else input_types,
            init_hook,
            arguments=arguments,
            with_arguments=functools.partial(configured, generate),
            **_reading(check_fail_continue=check_fail_continue, unused=unused, **arguments),
        )

    return functools.partial(
        configured,
        should_shuffle=should_shuffle,
        pool_size=pool_size,
        min_pool_size=min_pool_size,
        can_over_batch_size=can_over_batch_size,
        calc_batch_size=calc_batch_size,
        cache=cache,
        check=check,
    )


def _reading(
    should_shuffle: object,
    pool_size: int,
    min_pool_size: int,
    can_over_batch_size: bool,
    calc_batch_size: Callable[[Any], int] | None,
    cache: int,
    check: bool,
    check_fail_continue: bool,
    unused: Iterable[str],
) -> dict[str, Any]:
    """The fields of a Provider that say how its samples are read."""
    if should_shuffle is not None and str(should_shuffle).lower() not in _SWITCH_WORDS:
        raise ConfigError(f"should_shuffle must be True, False or None, not {should_shuffle!r}")
    if cache not in (CacheType.NO_CACHE, CacheType.CACHE_PASS_IN_MEM):
        raise ConfigError(f"cache must be a member of CacheType, not {_reprlib.repr(cache)}")
    most, least = whole_number(pool_size, "pool_size", -1), whole_number(min_pool_size, "min_pool_size", -1)
    most = -1 if most == _sys.maxsize else most  # v1's demos write that for the whole pass.
    without_effect = {
        "check_fail_continue": check_fail_continue and not check,
        "pool_size": cache and most > 0,
        "min_pool_size": least >= 0 and (cache or most > 0),
    }
    return {
        "shuffle": _SWITCH_WORDS.get(str(should_shuffle).lower()),
        "pool_samples": most if most > 0 else max(least, _SMALLEST_OPEN_POOL) if least >= 0 else None,
        "weigh": calc_batch_size,
        "overshoot": bool(can_over_batch_size),
        "cache": bool(cache),
        "skip_bad_samples": bool(check and check_fail_continue),
        "ignored": (*unused, *(name for name, idle in without_effect.items() if idle)),
    }
