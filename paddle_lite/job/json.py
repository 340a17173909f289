"""A Job as JSON values. Reading checks every field, and imports and runs nothing that the JSON names."""

import dataclasses
import sys
from collections.abc import Collection, Iterable
from functools import cache
from types import UnionType
from typing import Any, Literal, get_args, get_origin, get_type_hints

from paddle_lite.errors import ConfigError
from paddle_lite.job import DataSource, Job, checks
from paddle_lite.job.columns import Columns
from paddle_lite.optim import OPTIMIZERS, Optimizer


class UnknownName(ConfigError):
    """The JSON has a field or a choice that this version lacks."""


def check_name(what: str, name: Any, known: Collection[str]) -> str:
    """Takes one of the known names. Any other raises UnknownName, since a newer version may have it."""
    try:
        return checks.one_of(what, name, known)
    except ConfigError as error:
        raise UnknownName(str(error)) from None


def job_to_json(job: Job) -> dict[str, Any]:
    """Every field but a provider's arguments, which may be any object."""
    encoded: dict[str, Any] = _encode(job)
    return encoded


def job_from_json(encoded: dict[str, Any]) -> Job:
    """Refuses wrong types, unknown fields, and names that are used without being declared."""
    job: Job = _decode(Job, encoded, "job")
    _check_consistency(job)
    return job


def as_stored(job: Job) -> Job:
    """Without what a checkpoint leaves out: data in memory, credentials and a provider's arguments."""

    def stored(source: DataSource | None) -> Any:
        return source and _decode(DataSource, _encode(source), "source")

    sources: dict[str, Any] = {"train_data": stored(job.train_data), "test_data": stored(job.test_data)}
    for name in ("reports", "output_files"):
        sources[name] = tuple(
            dataclasses.replace(each, data=stored(each.data)) for each in getattr(job, name)
        )
    return dataclasses.replace(job, **sources)


_type_hints = cache(get_type_hints)


@cache
def _stored_fields(kind: Any) -> dict[str, dataclasses.Field[Any]]:
    return {field.name: field for field in dataclasses.fields(kind) if field.compare}


@cache
def _parts(kind: Any) -> tuple[Any, tuple[Any, ...]]:
    return get_origin(kind), get_args(kind)


def _encode(value: Any) -> Any:
    if value is None or type(value) in (str, int, float, bool):
        return value
    if dataclasses.is_dataclass(value):
        kind: type = type(value)
        fields = {name: _encode(getattr(value, name)) for name in _stored_fields(kind)}
        return {"rule": value.rule, **fields} if isinstance(value, Optimizer) else fields
    if isinstance(value, str):
        return str(value)  # Of a URL or of data in memory, only the name is stored.
    if isinstance(value, dict):
        return {key: _encode(item) for key, item in value.items()}
    return [_encode(item) for item in value] if isinstance(value, list | tuple) else value


def _decode(kind: Any, value: Any, where: str) -> Any:
    if type(value) is kind and kind in (str, bool):
        return value
    origin, arguments = _parts(kind)
    if origin is UnionType:  # always `X | None`
        return None if value is None else _decode(arguments[0], value, where)
    if origin is Literal:
        return check_name(where, value, arguments)
    if origin is tuple and isinstance(value, list):
        kinds = [arguments[0]] * len(value) if arguments[-1] is ... else arguments
        if len(kinds) == len(value):
            return tuple(_decode(kinds[i], item, f"{where}[{i}]") for i, item in enumerate(value))
    elif origin is dict and arguments[1] is not Any and isinstance(value, dict):
        return {key: _decode(arguments[1], item, f"{where}.{key}") for key, item in value.items()}
    elif dataclasses.is_dataclass(kind) and isinstance(value, dict):
        return _decode_object(kind, dict(value), where)
    elif kind is float and type(value) in (int, float) and abs(value) <= sys.float_info.max:
        return float(value)
    elif kind is not float and type(value) is (origin or kind) and (kind is not int or abs(value) < 2**63):
        return value
    raise ConfigError(f"{where} cannot be {value!r:.80}")


def _decode_object(kind: Any, values: dict[str, Any], where: str) -> Any:
    if kind is Optimizer:
        kind = OPTIMIZERS[check_name(f"{where}.rule", values.pop("rule", None), OPTIMIZERS)]
    fields, hints = _stored_fields(kind), _type_hints(kind)
    for name in values:
        if name not in fields:
            check_name(f"field of {where}", name, fields)
    for name, field in fields.items():
        if name not in values and field.default is field.default_factory:  # both are MISSING
            raise ConfigError(f"{where} lacks {name!r}")
    return kind(**{name: _decode(hints[name], value, f"{where}.{name}") for name, value in values.items()})


def _check_consistency(job: Job) -> None:
    checks.whole("job.batch_size", job.batch_size)
    parameters: set[str] = set()
    for parameter in job.parameters:
        _add_new("parameter", checks.parameter_name(parameter.name), parameters)
        rows = 1 if parameter.keyed else parameter.rows
        checks.whole(f"each dimension of {parameter.name!r}", min(rows, parameter.width))
        if parameter.keyed and parameter.rows:
            raise ConfigError(f"the keyed table {parameter.name!r} cannot have a number of rows")
    layers: set[str] = set()
    for layer in job.layers:
        checks.whole(f"the size of {layer.name!r}", layer.size, least=0 if layer.options.get("keyed") else 1)
        _check_known("layer", [each.layer for each in layer.inputs], layers)
        _check_known("parameter", sorted(layer.parameter_names), parameters)
        _add_new("layer", layer.name, layers)
        if "columns" in layer.options:
            _decode(Columns, layer.options["columns"], f"layer {layer.name!r}.columns")
    _check_known("data layer", job.inputs, {layer.name for layer in job.layers if layer.is_data})
    _check_known("layer", [*job.outputs, *(name for each in job.evaluators for name in each.inputs)], layers)


def _add_new(what: str, name: str, names: set[str]) -> None:
    if name in names:
        raise ConfigError(f"the job declares the {what} {name!r} twice")
    names.add(name)


def _check_known(what: str, names: Iterable[str], known: set[str]) -> None:
    for name in names:
        if name not in known:
            raise ConfigError(f"the job uses the {what} {name!r} without declaring it first")
