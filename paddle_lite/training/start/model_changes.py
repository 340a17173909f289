"""What a job would do with a saved model's parameters that the model itself did not."""

from collections.abc import Collection, Iterator
from dataclasses import fields
from itertools import zip_longest

from paddle_lite.job import Job
from paddle_lite.job.columns import Columns, Feature, columns_of

_MOST_NAMED = 3


def changes(saved: Job, job: Job) -> Iterator[str]:
    """Describes each way in which the job would use the saved parameters as they were not trained for."""
    for kind in (unread_parameters, changed_inputs, changed_activations):
        yield from kind(saved, job)
    sources = [each.train_data or each.test_data for each in (saved, job)]
    sharing = [
        each.options.get("shared_indices", False) for each in sources if each and each.format == "libffm"
    ]
    is_keyed = any(parameter.keyed for parameter in job.parameters)
    if is_keyed and job.key_rules > 1 and len(set(sharing)) > 1:
        yield f"its keys were made with shared_indices={sharing[0]}"


def unread_parameters(saved: Job, job: Job) -> Iterator[str]:
    """Describes the parameters that the saved model's layers used and none of the job's does."""
    read = {name for layer in job.layers for name in layer.parameter_names}
    used = {name for layer in saved.layers for name in layer.parameter_names}
    if unread := [each.name for each in saved.parameters if each.name in used - read]:
        yield f"the saved {_some([repr(name) for name in unread])} would be left unread"


def changed_inputs(saved: Job, job: Job) -> Iterator[str]:
    """Describes each saved weight that the job would feed from other columns.

    A key holds its column's name and nothing else of the declaration, so a changed one reuses rows.
    """
    shared = set(saved.inputs) & set(job.inputs)
    before, now = _sources_by_parameter(saved, shared), _sources_by_parameter(job, shared)
    for name in (name for name in before if name in now and not now[name] <= before[name]):
        # A parameter may be shared by several inputs, and a job that predicts may leave some out.
        old, new = min(before[name] - now[name] or before[name]), min(now[name] - before[name])
        lost, added = [each for each in old if each not in new], [each for each in new if each not in old]
        if lost or added:
            yield f"{name!r} was trained on {_change(lost, added)}"
        else:
            was, reads = next(pair for pair in zip_longest(old, new) if pair[0] != pair[1])
            yield f"{name!r} would read its columns in another order, with {reads} in place of {was}"


def changed_activations(saved: Job, job: Job) -> Iterator[str]:
    """Describes each layer that keeps its saved weights but has another activation."""
    before = {(layer.name, layer.type): layer for layer in saved.layers}
    for layer in job.layers:
        old = before.get((layer.name, layer.type), layer)
        if old.activation != layer.activation and old.parameter_names & layer.parameter_names:
            yield f"layer {layer.name!r} had the activation {old.activation}, and now has {layer.activation}"


def output_parameters(job: Job) -> set[str]:
    """The parameters nearest to the outputs, in whose columns the classes lie."""
    wanted, found = set(job.outputs), set()
    for layer in reversed(job.layers):
        if layer.name in wanted:
            found |= layer.parameter_names
            wanted |= {each.layer for each in layer.inputs if not (each.parameter or layer.parameters)}
    return found


def _sources_by_parameter(job: Job, shared: Collection[str]) -> dict[str, set[tuple[str, ...]]]:
    """For each use of a weight, the columns that its input is computed from, in an order that matters."""
    declared = columns_of(job)
    behind: dict[str, tuple[str, ...]] = {}  # by layer
    found: dict[str, set[tuple[str, ...]]] = {}
    for layer in job.layers:
        if layer.name in declared:
            behind[layer.name] = _described(declared[layer.name], ordered=bool(layer.options.get("fields")))
        elif layer.is_data and (original := layer.options.get("like") or layer.options.get("drawn_for")):
            behind[layer.name] = behind[original]
        elif layer.is_data:  # a name that only one job has may be a new name for the same data
            behind[layer.name] = (f"data layer {layer.name!r}" if layer.name in shared else "a data layer",)
        else:
            behind[layer.name] = tuple(dict.fromkeys(x for each in layer.inputs for x in behind[each.layer]))
        for name in layer.parameters.values():
            found.setdefault(name, set()).add(behind[layer.name])
        for each in layer.inputs:
            if each.parameter:
                # A table finds a key's row wherever the key stands.
                source = each.layer.partition("@")[0]  # Negatives are read as the items are.
                reads_keys = source in declared and declared[source].role == "keys"
                parts = tuple(sorted(behind[each.layer])) if reads_keys else behind[each.layer]
                found.setdefault(each.parameter, set()).add(parts)
    return found


def _described(columns: Columns, ordered: bool) -> tuple[str, ...]:
    if columns.role == "keys":
        parts = list(map(_declaration, columns.features))
        combine = [] if columns.combine == "sum" else [f"combine={columns.combine!r}"]
        return *(parts if ordered else sorted(parts)), *combine
    settings = (", log=True" if columns.log else "") + (f", fill={columns.fill:g}" if columns.fill else "")
    return tuple(f"{columns.role}({name!r}{settings})" for name in columns.names)


def _declaration(feature: Feature) -> str:
    if feature.parts:
        return f"crossed({', '.join(map(_declaration, feature.parts))})"
    settings = {field.name: getattr(feature, field.name) for field in fields(feature)}
    kind, column = settings.pop("kind"), settings.pop("column")
    keywords = "".join(f", {name}={value!r}" for name, value in settings.items() if value)
    return f"{kind}({column!r}{keywords})"


def _change(lost: list[str], added: list[str]) -> str:
    if lost and added:
        return f"{_some(lost)}, and would now read {_some(added)}"
    return f"{_some(lost)} too" if lost else f"columns that did not include {_some(added)}"


def _some(names: list[str]) -> str:
    more = f" and {len(names) - _MOST_NAMED} more" if len(names) > _MOST_NAMED else ""
    return ", ".join(names[:_MOST_NAMED]) + more
