"""Turns a Job's layers into the nodes that run, once the data's types are known."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from paddle_lite.data.batch import SlotType
from paddle_lite.errors import ConfigError, did_you_mean
from paddle_lite.job import Job, Layer, LayerInput, Parameter
from paddle_lite.nn.activations import check_finish, is_plain
from paddle_lite.nn.layer import LAYER_TYPES, Node
from paddle_lite.nn.layers.costs import MATCHING_ACTIVATIONS
from paddle_lite.nn.layers.lookup import LOOKUP_PROJECTIONS, check_lookup, is_pooled
from paddle_lite.nn.layers.projections import DEFAULT_PROJECTIONS


@dataclass(frozen=True)
class Plan:
    nodes: tuple[Node, ...]  # without the data layers
    types: Mapping[str, SlotType]  # of each layer's output
    tables: frozenset[str]
    learned: frozenset[str]


def make_plan(job: Job, slots: Mapping[str, SlotType]) -> Plan:
    parameters = {parameter.name: parameter for parameter in job.parameters}
    watched = {*job.outputs, *(name for evaluator in job.evaluators for name in evaluator.inputs)}
    types = dict(slots)
    layers = []
    for declared in _fed_layers(job, slots, watched):
        for layer in _split_off_lookups(_with_projections(declared), types, parameters):
            types[layer.name] = _output_type(layer, types)
            layers.append(layer)
    layers = _pool_in_lookups(layers, watched)
    learned = frozenset(name for name, parameter in parameters.items() if parameter.optimizer is not None)
    tables = _tables(layers, slots) | {name for name, parameter in parameters.items() if parameter.keyed}
    return Plan(tuple(_nodes(layers, types, learned)), types, tables, learned)


def _fed_layers(job: Job, slots: Mapping[str, SlotType], watched: set[str]) -> Iterator[Layer]:
    """The computed layers whose data is all there. Outputs and evaluators must be among them."""
    lacks: dict[str, str] = {}
    for layer in job.layers:
        if layer.type == "data" and layer.name in slots:
            _check_data_layer(layer, slots[layer.name])
        elif layer.type == "data":
            lacks[layer.name] = layer.name
        elif missing := [lacks[source.layer] for source in layer.inputs if source.layer in lacks]:
            lacks[layer.name] = missing[0]
        else:
            yield layer
        if layer.name in lacks and layer.name in watched:
            raise ConfigError(
                f"layer {layer.name!r} needs {lacks[layer.name]!r}, for which the data has no slot"
            )


def _check_data_layer(layer: Layer, given: SlotType) -> None:
    if given.kind == "dense" and layer.options.get("keyed"):
        raise ConfigError(f"data layer {layer.name!r} takes keys, but its data has dense values")
    if given.kind == "dense" and given.dim != layer.size:
        raise ConfigError(
            f"data layer {layer.name!r} has size {layer.size}, but its data has {given.dim} values"
        )
    if not is_plain(layer):
        raise ConfigError(
            f"data layer {layer.name!r} takes no activation, dropout or clipping; put an addto layer after it"
        )


def _with_projections(layer: Layer) -> Layer:
    if not (default := DEFAULT_PROJECTIONS.get(layer.type)):
        return layer
    sources = (replace(source, projection=source.projection or default) for source in layer.inputs)
    return replace(layer, inputs=tuple(sources))


def _split_off_lookups(
    layer: Layer, types: Mapping[str, SlotType], parameters: Mapping[str, Parameter]
) -> Iterator[Layer]:
    """A lookup layer for each matrix projection of ids or sparse vectors, then what is left of `layer`."""
    sources = list(layer.inputs)
    for index, source in enumerate(layer.inputs):
        given = types[source.layer]
        if source.projection not in LOOKUP_PROJECTIONS or given.kind == "dense":
            continue
        weight = parameters[str(source.parameter)]
        check_lookup(f"layer {layer.name!r}", source, given, weight)
        if len(sources) == 1 and layer.type in DEFAULT_PROJECTIONS:
            yield replace(layer, type="lookup", options={})
            return
        name = f"{source.layer}@{layer.name}.{index}"
        yield Layer(name, "lookup", weight.width * source.options.get("fields", 1), (source,))
        sources[index] = LayerInput(name, projection="looked_up")
    yield replace(layer, inputs=tuple(sources))


def _output_type(layer: Layer, types: Mapping[str, SlotType]) -> SlotType:
    if layer.type not in LAYER_TYPES:
        hint = did_you_mean(layer.type, LAYER_TYPES)
        raise ConfigError(f"layer {layer.name!r} has the unknown type {layer.type!r}{hint}")
    output = LAYER_TYPES[layer.type].output(layer, [types[source.layer] for source in layer.inputs])
    check_finish(layer, output)
    return output


def _pool_in_lookups(layers: Sequence[Layer], watched: set[str]) -> list[Layer]:
    """Makes one lookup of an embedding and the average that alone reads it, so no row per id exists."""
    readers = Counter([*watched, *(source.layer for layer in layers for source in layer.inputs)])
    kept: dict[str, Layer] = {}
    for layer in layers:
        before = kept.get(layer.inputs[0].layer) if layer.type == "average" else None
        is_embedding = before and before.type == "lookup" and is_plain(before) and not is_pooled(before)
        if before and is_embedding and readers[before.name] == 1 and before.inputs[0].projection != "fields":
            del kept[before.name]
            options = {"strategy": "average", **layer.options}
            layer = replace(layer, type="lookup", inputs=before.inputs, options=options)
        kept[layer.name] = layer
    return list(kept.values())


def _tables(layers: Sequence[Layer], slots: Mapping[str, SlotType]) -> frozenset[str]:
    looked_up, read_whole = set(), {layer.bias for layer in layers}
    for layer in layers:
        for source in layer.inputs:
            if source.parameter and layer.type == "lookup" and source.layer in slots:
                looked_up.add(source.parameter)
            else:
                read_whole.add(source.parameter)
    return frozenset(name for name in looked_up if name not in read_whole)


def _nodes(layers: Sequence[Layer], types: Mapping[str, SlotType], learned: frozenset[str]) -> Iterator[Node]:
    takes_gradient: set[str] = set()
    bare_activations = {
        layer.name: layer.activation for layer in layers if not (layer.drop_rate or layer.error_clip)
    }
    for layer in layers:
        kind, inputs = LAYER_TYPES[layer.type], tuple(source.layer for source in layer.inputs)
        wanted = tuple(name in takes_gradient for name in inputs)
        own = [layer.bias, *(source.parameter for source in layer.inputs)]
        learns = any(wanted) or not learned.isdisjoint(own)
        # A cost starts the backward pass, so it takes no gradient from layers that read it.
        if learns and types[layer.name].kind == "dense" and not kind.is_cost:
            takes_gradient.add(layer.name)
        matching = MATCHING_ACTIVATIONS.get(layer.type)
        skips_activation = matching is not None and bare_activations.get(inputs[0]) == matching
        yield Node(layer, kind, inputs, wanted, learns, skips_activation)
