"""What the older providers import from `paddle.trainer.PyDataProviderWrapper`."""

from collections.abc import Callable
from typing import Any

from paddle_lite.compat.python2 import pickles
from paddle_lite.data.batch import SlotType
from paddle_lite.data.providers import api as provider_api
from paddle_lite.data.providers.definition import Provider, SampleGenerator, whole_number
from paddle_lite.errors import ConfigError

__all__ = [
    "DenseSlot",
    "IndexSlot",
    "PoolSize",
    "SparseNonValueSlot",
    "SparseValueSlot",
    "StringSlot",
    "init_hook_wrapper",
    "provider",
]

DenseSlot = provider_api.dense_vector
SparseNonValueSlot = provider_api.sparse_binary_vector
SparseValueSlot = provider_api.sparse_vector
IndexSlot = provider_api.integer_value


def StringSlot(dim: int = 1) -> SlotType:
    """Each string becomes a key, which a keyed data layer can read."""
    return SlotType("sparse_binary", 0)


class PoolSize:
    """A pool counted in samples. A plain number counts files."""

    def __init__(self, pool_size: int) -> None:
        self.size = whole_number(pool_size, "PoolSize", 1)


def init_hook_wrapper(hook: Callable[..., object]) -> Callable[..., None]:
    """Calls the hook as `hook(obj=, file_list=, **args)`, where `load_data_args` is `args` pickled."""

    def call(settings: object, *entries: str, load_data_args: str = "") -> None:
        arguments = pickles.loads(load_data_args) if load_data_args else {}
        hook(obj=settings, **arguments | {"file_list": entries})

    return call


def provider(
    slots: Any = None,
    use_seq: bool = False,
    should_shuffle: bool = True,
    pool_size: int | PoolSize = 1,
    can_over_batch_size: bool = True,
    calc_batch_size: Callable[[Any], int] | None = None,
    *,
    init_hook: Callable[..., object] | None = None,
    **unused: object,
) -> Callable[[SampleGenerator], Provider]:
    """Decorates a generator `f(settings, entry)` of samples. docs/providers.md explains the arguments."""
    if callable(slots):
        raise ConfigError("@provider needs brackets, as in @provider(slots=[...])")
    entries = None if isinstance(pool_size, PoolSize) else whole_number(pool_size, "pool_size", -1)
    return lambda generate: Provider(
        generate,
        slots,
        init_hook,
        shuffle=None if should_shuffle else False,
        legacy=True,
        all_sequences=bool(use_seq),
        pool_samples=pool_size.size if isinstance(pool_size, PoolSize) else None,
        pool_entries=entries if entries and entries > 0 else None,
        weigh=calc_batch_size,
        overshoot=bool(can_over_batch_size),
        ignored=tuple(unused),
    )
