"""Where the samples come from. A source with no files only says how to read --train_data or --test_data."""

from typing import Any

from paddle_lite.config import checks
from paddle_lite.config.draft import LayerOutput, current
from paddle_lite.config.user_code import current_place
from paddle_lite.errors import ConfigError
from paddle_lite.job import DataSource

__all__ = ["GeneratedClicks", "LibsvmData", "PyData", "SimpleData", "TestData", "TrainData"]


def TrainData(data_config: DataSource, async_load_data: bool | None = None) -> None:
    _set_source("train", data_config, async_load_data)


def TestData(data_config: DataSource, async_load_data: bool | None = None) -> None:
    _set_source("test", data_config, async_load_data)


def _set_source(role: str, source: DataSource, async_load_data: bool | None) -> None:
    draft = current()
    if role in draft.sources and has_samples(draft.sources[role]):
        raise ConfigError(f"the {role} data is already set, at {draft.places[role]}")
    draft.sources[role] = checks.instance(f"the {role} data", source, DataSource, "LibsvmData(...)")
    draft.places[role] = current_place()
    draft.ignored += checks.given(async_load_data=async_load_data)


def has_samples(source: DataSource) -> bool:
    return bool(source.files or source.list_file or source.format == "generated_clicks")


def listed_source(format: str, files: Any, options: dict[str, Any], provider_args: Any = None) -> DataSource:
    """`files` names a list file, or is a Python list of the entries themselves."""
    if files is None or isinstance(files, list | tuple):
        return DataSource(format, _entries(files), None, options, provider_args)
    return DataSource(format, (), checks.text("the list file", files), options, provider_args)


def _entries(files: Any) -> tuple[str, ...]:
    return () if files is None else tuple(checks.text("a data file", each) for each in checks.as_list(files))


def provider_options(module: Any, function: Any) -> dict[str, Any]:
    return {
        "module": checks.text("the provider's module", module),
        "object": checks.text("the name of the provider's function", function),
    }


def PyData(
    files: Any = None,
    load_data_module: str | None = None,
    load_data_object: str | None = None,
    load_data_args: str = "",
    async_load_data: bool | None = None,
) -> DataSource:
    """A provider of the older kind, written with `paddle.trainer.PyDataProviderWrapper`."""
    current().ignored += checks.given(async_load_data=async_load_data)
    options = provider_options(load_data_module, load_data_object)
    options["args"] = checks.text("load_data_args", load_data_args) if load_data_args else ""
    return listed_source("legacy_provider", files, options)


def SimpleData(
    files: Any = None,
    feat_dim: int | None = None,
    context_len: int = 0,
    buffer_capacity: int | None = None,
    async_load_data: bool | None = None,
) -> DataSource:
    """Text lines of an integer label and `feat_dim` numbers."""
    if context_len:
        raise ConfigError("SimpleData reads one sample a line, so context_len must be 0")
    current().ignored += checks.given(buffer_capacity=buffer_capacity, async_load_data=async_load_data)
    return listed_source("simple", files, {"feat_dim": checks.whole("feat_dim", feat_dim)})


def LibsvmData(
    paths: Any = None, features: str | LayerOutput = "features", label: str | LayerOutput = "label"
) -> DataSource:
    """libsvm files, as paths or globs. The label layer's size is the class count, or 1 for a real value."""
    return DataSource("libsvm", _entries(paths), options=_layer_options(features, label))


def GeneratedClicks(
    samples: int,
    ids_per_sample: int = 39,
    stream: int = 0,
    features: str | LayerOutput = "features",
    label: str | LayerOutput = "label",
) -> DataSource:
    """Made-up clicks. Each stream holds different samples of the same hidden model."""
    options = {
        "samples": checks.whole("samples", samples),
        "ids_per_sample": checks.whole("ids_per_sample", ids_per_sample),
        "stream": checks.whole("stream", stream, least=0),
    }
    return DataSource("generated_clicks", options=_layer_options(features, label) | options)


def _layer_options(features: str | LayerOutput, label: str | LayerOutput) -> dict[str, Any]:
    return {
        key: layer.name if isinstance(layer, LayerOutput) else checks.text(key, layer)
        for key, layer in {"features": features, "label": label}.items()
    }
