"""One phase's net while it is being built."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import field, replace
from graphlib import CycleError, TopologicalSorter
from typing import Any

from paddle_lite.config.singa.blocks import Block
from paddle_lite.config.singa.parameters import Parameters
from paddle_lite.errors import did_you_mean
from paddle_lite.job import Evaluator, Layer, LayerInput, Net
from paddle_lite.records import mutable_record

PHASES = {"kTrain": "train", "kValidation": "validation", "kVal": "validation", "kTest": "test"}


def layers_of(phase: str, job: Block) -> list[Block]:
    """That phase's layers, each after its sources. A visible layer's hidden source does not count."""
    layers: dict[str, Block] = {}
    for layer in job["neuralnet"]["layer"]:
        if phase not in map(PHASES.get, layer["exclude"]):
            if layer["name"] in layers:
                raise layer.error(f"the {phase} net has two layers called {layer['name']!r}; exclude one")
            layers[layer["name"]] = layer
    for name, layer in layers.items():
        for source in layer["srclayers"]:
            if source not in layers:
                hint = did_you_mean(source, layers)
                raise layer.error(
                    f"layer {name!r} reads {source!r}, which the {phase} net lacks{hint}", "srclayers"
                )
    graph = {
        name: each["srclayers"][: 1 if each["type"] == "kRBMVis" else None] for name, each in layers.items()
    }
    try:
        return [layers[name] for name in TopologicalSorter(graph).static_order()]
    except CycleError as error:
        circle = error.args[1]
        raise layers[circle[0]].error(f"layers read one another in a circle: {', '.join(circle)}") from None


@mutable_record
class NetDraft:
    """The layers, costs and evaluators that one phase's blocks have given so far."""

    blocks: dict[str, Block]
    parameters: Parameters
    training: bool
    batch_size: int
    algorithm: Block  # train_one_batch
    layers: dict[str, Layer] = field(default_factory=dict)
    shapes: dict[str, tuple[int, ...]] = field(default_factory=dict)  # of the layers that hold values
    labels: list[str] = field(default_factory=list)
    costs: list[str] = field(default_factory=list)
    evaluators: list[Evaluator] = field(default_factory=list)

    def __post_init__(self) -> None:
        self._readers = Counter(name for block in self.blocks.values() for name in block["srclayers"])

    def sources(self, block: Block, count: int) -> list[str]:
        if len(names := list(block["srclayers"])) != count:
            raise block.error(
                f"layer {block['name']!r} needs {count} srclayers, not {len(names)}", "srclayers"
            )
        return names

    def values(self, block: Block, name: str | None = None) -> Layer:
        """That source of a layer, or its only one."""
        name = self.sources(block, 1)[0] if name is None else name
        if name not in self.shapes:
            kind = self.blocks[name]["type"]
            raise block.error(f"layer {block['name']!r} cannot read {name!r}, which is a {kind}", "srclayers")
        return self.layers[name]

    def parameter(self, block: Block, index: int, rows: int, width: int) -> str:
        return self.parameters.use(block, index, rows, width, training=self.training)

    def add(self, name: str, type: str, shape: Sequence[int], *inputs: LayerInput, **more: Any) -> None:
        self.shapes[name] = tuple(shape)
        self.layers[name] = Layer(name, type, math.prod(shape), inputs, **more)

    def activate(self, name: str, source: Layer, activation: str) -> None:
        """Where nothing else reads the source, the two become one layer, which saves a copy."""
        is_plain = not source.is_data and source.activation == "linear" and not source.drop_rate
        if is_plain and self._readers[source.name] <= 1:
            self.shapes[name] = self.shapes.pop(source.name)
            self.layers[name] = replace(self.layers.pop(source.name), name=name, activation=activation)
        else:
            self.add(name, "addto", self.shapes[source.name], LayerInput(source.name), activation=activation)

    def add_cost(self, cost: Layer, title: str, scale: float = 1.0) -> None:
        """SINGA's gradients are means over the batch."""
        self.layers[cost.name] = replace(cost, options=cost.options | {"coeff": scale / self.batch_size})
        self.costs.append(cost.name)
        self.evaluate(cost.name, title, "sum", cost.name, scale=scale)

    def evaluate(self, cost: str, title: str, type: str, *inputs: str, **options: Any) -> None:
        is_taken = any(each.name == title for each in self.evaluators)
        self.evaluators.append(Evaluator(f"{cost} {title}" if is_taken else title, type, inputs, options))

    def finished(self) -> Net:
        read = {source.layer for layer in self.layers.values() for source in layer.inputs}
        layers = tuple(
            each for each in self.layers.values() if each.name in read or each.name not in self.labels
        )
        inputs = tuple(layer.name for layer in layers if layer.is_data)
        return Net(layers, inputs, tuple(self.costs), tuple(self.evaluators))
