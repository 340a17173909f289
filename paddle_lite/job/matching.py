"""The parts of a job that match users with items, and the data layers that hold sampled negatives.

A cost that samples negatives runs the item's layers a second time, on copies named `<layer>@<cost>`. The
copied data layers are no part of a sample: `data/negatives.py` fills them for each batch.
"""

from collections.abc import Iterable
from dataclasses import replace

from paddle_lite.job import Job, Layer, LayerInput
from paddle_lite.records import record

MATCH = "match"  # the type of the layer that scores a pair


@record
class Matching:
    """The names of the layers that a job's `match` layer reads, in the order of its inputs."""

    user_vectors: str
    item_vectors: str
    users: str  # the data layer of their ids, as is `items`
    items: str
    item_biases: str | None = None

    @property
    def item_outputs(self) -> list[str]:
        """The computed layers that describe an item."""
        return [self.item_vectors, *filter(None, [self.item_biases])]

    def item_layers(self, job: Job) -> list[Layer]:
        """All that is computed from an item alone, with the data layers that it starts from."""
        return layers_for(job, [self.items, *self.item_outputs])

    def item_data(self, job: Job) -> list[str]:
        """The data layers that describe an item."""
        return [layer.name for layer in self.item_layers(job) if layer.is_data]


def matching_of(job: Job) -> Matching | None:
    """A job has at most one `match` layer."""
    layer = next((layer for layer in job.layers if layer.type == MATCH), None)
    return Matching(*(each.layer for each in layer.inputs)) if layer else None


def layers_for(job: Job, outputs: Iterable[str]) -> list[Layer]:
    """Those layers and all that they are computed from, in the job's order."""
    needed = set(outputs)
    for layer in reversed(job.layers):
        if layer.name in needed:
            needed.update(source.layer for source in layer.inputs)
    return [layer for layer in job.layers if layer.name in needed]


def drawn_name(layer: str, cost: str) -> str:
    """The name of a layer's copy for that cost. With no layer, it is that of the draws' own data layer."""
    return f"{layer}@{cost}"


def copy_for(cost: str, layer: Layer) -> Layer:
    """The layer as it is computed for that cost's negatives."""
    options = {key: value for key, value in layer.options.items() if key != "columns"}
    inputs = tuple(replace(each, layer=drawn_name(each.layer, cost)) for each in layer.inputs)
    return replace(
        layer, name=drawn_name(layer.name, cost), inputs=inputs, options=options | {"like": layer.name}
    )


def with_inputs(job: Job, cost: str, added: Iterable[Layer], inputs: Iterable[LayerInput]) -> Job:
    """The job with the `added` layers before that cost, which then reads `inputs`."""
    place = [layer.name for layer in job.layers].index(cost)
    changed = replace(job.layers[place], inputs=tuple(inputs))
    return replace(job, layers=(*job.layers[:place], *added, changed, *job.layers[place + 1 :]))
