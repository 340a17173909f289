"""Python data providers as sources."""

from typing import Any

from paddle_lite.config.draft import current
from paddle_lite.config.low_level.data_sources import TestData, TrainData, listed_source, provider_options
from paddle_lite.errors import ConfigError
from paddle_lite.job import checks

__all__ = ["define_py_data_sources2"]


def define_py_data_sources2(train_list: Any, test_list: Any, module: Any, obj: Any, args: Any = None) -> None:
    """Reads the training and test data with a Python function that is decorated with `@provider`.

    - `train_list` and `test_list` each name a file with one entry a line, or are a Python list of entries, or
      None. The provider is called with each entry. `--train_data` and `--test_data` replace the entries, with
      globs expanded.
    - `module` and `obj` name the provider's module and its function. The module is imported from the working
      directory, or else from the config's folder.
    - `args` is a dict of keywords for the provider's `init_hook`.

    Each of the last three may be a (train, test) pair.
    """
    roles = {"train": (TrainData, train_list), "test": (TestData, test_list)}
    for index, (role, (declare, files)) in enumerate(roles.items()):
        own_module, function, own_args = (_pair(value)[index] for value in (module, obj, args))
        # Without files, the source only stands by for --train_data or --test_data.
        if files is None and (role in current().sources or None in (own_module, function)):
            continue
        hook_arguments = dict(checks.instance("args", own_args, dict, "a dict")) if own_args else None
        declare(listed_source("provider", files, provider_options(own_module, function), hook_arguments))


def _pair(value: Any) -> list[Any]:
    if not isinstance(value, list | tuple):
        return [value, value]
    if len(value) != 2:
        raise ConfigError(f"expected one value or a (train, test) pair, not {len(value)} values")
    return list(value)
