"""Imports a provider, calls its hook and learns its slot types."""

import importlib
import logging
import os
import sys
from dataclasses import replace
from types import SimpleNamespace
from typing import Any

from paddle_lite.compat import v1_compat
from paddle_lite.compat.python2 import project
from paddle_lite.data.batch import SlotType
from paddle_lite.data.providers.definition import Provider
from paddle_lite.data.reader import layer_size
from paddle_lite.data.text.simple import class_count
from paddle_lite.errors import ConfigError, did_you_mean
from paddle_lite.job import DataSource, Job


def import_provider(module_name: str, object_name: str) -> Provider:
    """The decorated generator that a config names. A failure points into the user's code."""
    v1_compat.install()
    if os.getcwd() not in sys.path:
        sys.path.insert(0, os.getcwd())
    importlib.invalidate_caches()
    try:
        module = importlib.import_module(module_name)
    except (Exception, SystemExit) as error:
        if isinstance(error, ModuleNotFoundError) and f"{module_name}.".startswith(f"{error.name}."):
            raise ConfigError(
                f"the provider module {module_name!r} is not in the working directory, {os.getcwd()}, "
                "in the config's folder, or on PYTHONPATH"
            ) from None
        raise ConfigError(v1_compat.user_code_error(error, f"provider {module_name}")) from None
    if not hasattr(module, object_name):
        suggestion = did_you_mean(object_name, vars(module))
        raise ConfigError(f"the provider module {module_name!r} has no {object_name!r}{suggestion}")
    provider = getattr(module, object_name)
    if not isinstance(provider, Provider):
        raise ConfigError(f"{module_name}.{object_name} is not a provider; decorate it with @provider(...)")
    return provider


def run_hook(
    provider: Provider, name: str, source: DataSource, job: Job, entries: list[str], training: bool
) -> SimpleNamespace:
    """Returns the `settings` that the generator will be given."""
    settings = SimpleNamespace(logger=_provider_logger(), input_types=None)
    positional: list[str] = []
    entries = list(map(project.as_text, entries))
    if provider.legacy:
        settings.slots, settings.file_list = provider.input_types, list(entries)
        positional = entries
        keywords = {"load_data_args": source.options["args"]} if source.options.get("args") else {}
    else:
        vars(settings).update(provider.arguments, input_types=provider.input_types)
        settings.file_list, settings.input_order = list(entries), list(job.inputs)
        keywords = {"file_list": list(entries), "is_train": training, "input_order": list(job.inputs)}
        keywords.update(source.provider_args or {})
    if provider.init_hook is not None:
        try:
            provider.init_hook(settings, *positional, **keywords)
        except (Exception, SystemExit) as error:
            raise ConfigError(v1_compat.user_code_error(error, f"the init_hook of {name}")) from None
    return settings


def after_hook(provider: Provider, name: str, settings: SimpleNamespace) -> Provider:
    """As in v1, what the hook set replaces the decorator's arguments."""
    if provider.with_arguments is None:
        return provider
    try:
        return provider.with_arguments(**{key: getattr(settings, key, None) for key in provider.arguments})
    except ConfigError as error:
        raise ConfigError(f"in the settings that the init_hook of {name} left: {error}") from None


def _provider_logger() -> logging.Logger:
    """As in v1, a provider's `settings.logger.info(...)` is shown with no set-up."""
    logger = logging.getLogger("paddle_lite.provider")
    logger.setLevel(logging.INFO)
    if not logger.hasHandlers():
        logger.addHandler(logging.StreamHandler())
    return logger


def declared_types(settings: SimpleNamespace) -> Any:
    """The input types that the decorator or its hook set."""
    return getattr(settings, "slots", None) if settings.input_types is None else settings.input_types


def slot_types(provider: Provider, name: str, types: Any, job: Job) -> dict[str, SlotType]:
    """The declared types by data layer, in slot order."""
    if isinstance(types, dict):
        for layer in job.inputs:
            if layer not in types:
                suggestion = did_you_mean(layer, map(str, types))
                raise ConfigError(f"the input_types of {name} lack the data layer {layer!r}{suggestion}")
        types = [types[layer] for layer in job.inputs]
    if not isinstance(types, list | tuple):
        raise ConfigError(
            f"{name} needs a list or dict of input_types, in @provider or from its init_hook, not {types!r}"
        )
    if len(types) != len(job.inputs):
        raise ConfigError(
            f"{name} has {len(types)} input types, but the model has {len(job.inputs)} inputs: "
            f"{list(job.inputs)}"
        )
    for layer, each in zip(job.inputs, types, strict=True):
        if not isinstance(each, SlotType):
            raise ConfigError(f"{name} gives {each!r} for {layer!r}, not an input type like dense_vector(3)")
    if provider.all_sequences:
        types = [replace(each, depth=1) for each in types]
    return dict(zip(job.inputs, types, strict=True))


def with_fitting_ranges(slots: dict[str, SlotType], job: Job) -> dict[str, SlotType]:
    """v1 never checked an `integer_value`'s range, so any id is accepted that the layers can read."""
    weighted = {each.layer for layer in job.layers for each in layer.inputs if each.parameter}

    def limit(name: str) -> int:
        return layer_size(job, name) if name in weighted else class_count(job, name)

    return {
        name: replace(slot, dim=max(slot.dim, limit(name))) if slot.kind == "index" else slot
        for name, slot in slots.items()
    }
