"""Turns a Job's layers into the nodes that run, once the data's types are known."""

from collections.abc import Iterator, Mapping, Sequence

from paddle_lite.data.batch import SlotType
from paddle_lite.data.negatives import drawn_types
from paddle_lite.errors import ConfigError
from paddle_lite.job import Job, Layer
from paddle_lite.nn.activations import check_finish
from paddle_lite.nn.layer import Node, type_of
from paddle_lite.nn.layers.lookup import pool_in_lookups, split_off_lookups, table_readers
from paddle_lite.records import record


@record
class NetworkPlan:
    """The nodes that run, in order, and what their types say about the parameters."""

    nodes: tuple[Node, ...]  # without the data layers
    types: Mapping[str, SlotType]  # of each layer's output
    tables: frozenset[str]
    table_readers: Mapping[str, Layer]  # the lookups that the store answers, in order
    learned: frozenset[str]


def make_plan(job: Job, slots: Mapping[str, SlotType]) -> NetworkPlan:
    """Checks each layer against its inputs' types, and turns products with sparse data into lookups."""
    parameters = {parameter.name: parameter for parameter in job.parameters}
    watched = {*job.outputs, *(name for evaluator in job.evaluators for name in evaluator.inputs)}
    slots = {**slots, **drawn_types(job, slots)}
    types = dict(slots)
    layers = []
    for declared in _fed_layers(job, slots, watched):
        for layer in split_off_lookups(declared, types, parameters):
            types[layer.name] = type_of(layer).output(layer, [types[each.layer] for each in layer.inputs])
            check_finish(layer, types[layer.name])
            layers.append(layer)
    layers = pool_in_lookups(layers, watched)
    learned = frozenset(name for name, parameter in parameters.items() if parameter.optimizer is not None)
    keyed = {name for name, parameter in parameters.items() if parameter.keyed}
    readers = table_readers(layers, slots, keyed)
    tables = frozenset(keyed).union(*(each.parameter_names - {each.bias} for each in readers.values()))
    return NetworkPlan(tuple(_nodes(layers, types, learned)), types, tables, readers, learned)


def _fed_layers(job: Job, slots: Mapping[str, SlotType], watched: set[str]) -> Iterator[Layer]:
    """The computed layers whose data is all there. Outputs and evaluators must be among them."""
    lacks: dict[str, str] = {}
    for layer in job.layers:
        if layer.is_data and layer.name in slots:
            type_of(layer).output(layer, [slots[layer.name]])
        elif layer.is_data:
            lacks[layer.name] = layer.name
        elif missing := [lacks[source.layer] for source in layer.inputs if source.layer in lacks]:
            lacks[layer.name] = missing[0]
        else:
            yield layer
        if layer.name in lacks and layer.name in watched:
            raise ConfigError(
                f"layer {layer.name!r} needs {lacks[layer.name]!r}, for which the data has no slot"
            )


def _nodes(layers: Sequence[Layer], types: Mapping[str, SlotType], learned: frozenset[str]) -> Iterator[Node]:
    takes_gradient: set[str] = set()
    bare_activations = {
        layer.name: layer.activation for layer in layers if not (layer.drop_rate or layer.error_clip)
    }
    for layer in layers:
        kind, inputs = type_of(layer), tuple(source.layer for source in layer.inputs)
        wanted = tuple(name in takes_gradient for name in inputs)
        learns = any(wanted) or not learned.isdisjoint(layer.parameter_names)
        # A cost starts the backward pass, so it takes no gradient from layers that read it.
        if learns and types[layer.name].kind == "dense" and not kind.is_cost:
            takes_gradient.add(layer.name)
        matching = kind.matching_activation
        skips_activation = matching is not None and bare_activations.get(inputs[0]) == matching
        yield Node(layer, kind, inputs, wanted, learns, skips_activation)
