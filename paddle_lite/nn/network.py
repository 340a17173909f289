"""A Job's layers, run forwards and backwards on one batch at a time."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from paddle_lite.arrays import Array, Floats, Indices
from paddle_lite.data.batch import Batch, Slot, SlotType
from paddle_lite.errors import ConfigError, did_you_mean
from paddle_lite.job import Job, Layer
from paddle_lite.nn.activations import FinishBackward, finish, is_plain
from paddle_lite.nn.cpu import Cpu
from paddle_lite.nn.device import Device
from paddle_lite.nn.evaluators import metric_of
from paddle_lite.nn.layer import (
    Backward,
    Context,
    Node,
    accumulate,
    is_built_in,
    parameters_in_roles,
    type_of,
)
from paddle_lite.nn.layers.lookup import table_read
from paddle_lite.nn.plan import make_plan
from paddle_lite.nn.slots import check_aligned, dense
from paddle_lite.tables.bags import Lookup, gains_from_distinct_ids
from paddle_lite.tables.devices import open_device
from paddle_lite.tape import NotRecordable


def _open(device: str, job: Job, threads: int) -> Device:
    if device == "cpu":
        return Cpu(threads, {each.name for each in job.parameters if gains_from_distinct_ids(each)})
    from paddle_lite.nn.gpu.operations import Gpu

    return Gpu(open_device(device), {parameter.name for parameter in job.parameters if parameter.keyed})


def _moved(slot: Slot, move: Callable[[Array], Array]) -> Slot:
    if slot.ids is not None or (values := move(dense(slot))) is slot.values:
        return slot
    return replace(slot, values=values)


class _TapeEntry(NamedTuple):
    node: Node
    backward: Backward
    finish_backward: FinishBackward | None


@dataclass(eq=False, repr=False)
class Run:
    """One batch's forward pass, and the backward pass through it."""

    slots: Mapping[str, Slot]  # each layer's output, on the device
    samples: int
    cost: float  # summed over the batch
    training: bool
    _context: Context
    _tape: Sequence[_TapeEntry]
    _gradients_to_host: bool
    _downloaded: dict[str, Slot] = field(default_factory=dict)

    def on_host(self, layer: str) -> Slot:
        if layer not in self._downloaded:
            self._downloaded[layer] = _moved(self.slots[layer], self._context.device.download)
        return self._downloaded[layer]

    def values(self, layer: str) -> Array:
        """A layer's [rows, size] output, or its ids, on the host."""
        if layer not in self.slots:
            raise ConfigError(f"no layer {layer!r} is among the outputs{did_you_mean(layer, self.slots)}")
        slot = self.on_host(layer)
        return dense(slot) if slot.ids is None else slot.ids

    def backward(self, given: Mapping[str, Floats] = {}) -> tuple[list[Floats | None], dict[str, Floats]]:
        """The gradients of each lookup's rows and of the dense parameters, summed over the batch.

        They start from the costs, and from any `given` gradients of layers' outputs, which are overwritten.
        """
        context = self._context
        context.d_weights, context.d_pooled = dict(context.d_statistics), {}
        d_outputs = dict(given)
        d_activation_inputs: dict[str, Floats] = {}
        with context.device.computing():
            for node, backward, finish_backward in reversed(self._tape):
                name = node.layer.name
                d, d_inner = d_outputs.pop(name, None), d_activation_inputs.pop(name, None)
                if node.type.is_cost:
                    d = context.device.xp.empty_like(self.slots[name].values)
                    d.fill(node.layer.options.get("coeff", 1))
                if finish_backward and (d is not None or d_inner is not None):
                    d = finish_backward(d, d_inner)
                if d is None:
                    continue
                gradients = d_activation_inputs if node.skips_activation else d_outputs
                for source, wanted, gradient in zip(node.inputs, node.wanted, backward(d), strict=False):
                    if wanted and gradient is not None:
                        accumulate(gradients, source, gradient)
        if self._gradients_to_host:
            for gradients in (context.d_pooled, context.d_weights):
                gradients.update({name: context.device.download(each) for name, each in gradients.items()})
        return [context.d_pooled.get(name) for name in context.pooled], context.d_weights


class Network:
    """Holds no parameter: each batch comes with the dense weights and the table rows that it asked for."""

    def __init__(
        self,
        job: Job,
        slots: Mapping[str, SlotType],
        *,
        threads: int,
        seed: int,
        carry_state: bool = False,
        trainers: int = 1,
        device: str = "cpu",
    ) -> None:
        """`trainers` counts those whose gradients one step sums, for batch norm's moving statistics."""
        reverse = [layer.name for layer in job.layers if type_of(layer).runs_in_reverse(layer)]
        if carry_state and reverse:
            raise ConfigError(
                f"--prev_batch_state cannot carry the state of {reverse[0]!r} forward, as it runs in reverse"
            )
        plan = make_plan(job, slots)
        for evaluator in job.evaluators:
            metric_of(evaluator).check(plan.types)
        self.tables = plan.tables
        self.statistics = parameters_in_roles(job.layers, lambda kind: kind.statistics)
        # With `carry_state`, each recurrent layer's last states. The caller clears them for a new pass.
        self.carried: dict[str, Floats] = {}
        self.carried_in_test: dict[str, Floats] = {}
        self.before_error_clip: Callable[[Layer, Floats], None] | None = None
        self._plan, self._carry_state, self._trainers = plan, carry_state, trainers
        self.device_name, self._device = device, _open(device, job, threads)
        self.stage = self._device.stage
        self._seed, self._threads = seed, threads
        self.outputs = [name for name in job.outputs if plan.types[name].kind == "dense"]
        self.has_row_per_step = any(plan.types[node.layer.name].depth for node in plan.nodes)
        self._has_sequences = any(slot.depth for slot in slots.values())

    def lookups(self, batch: Batch) -> list[Lookup]:
        """Every table read of this batch. One that is only being checked has no negatives to read."""
        readers, slots = self._plan.table_readers.values(), batch.slots
        return [table_read(layer, slots) for layer in readers if layer.inputs[0].layer in slots]

    def rows_by_id(self, batch: Batch) -> dict[int, Indices]:
        """By their places among the `lookups`, the samples' offsets in those that have a bag for each id."""
        sources = (layer.inputs[0] for layer in self._plan.table_readers.values())
        slots = {place: batch.slots[x.layer] for place, x in enumerate(sources) if x.projection == "each"}
        return {place: slot.offsets for place, slot in slots.items() if slot.offsets is not None}

    def staged(self, batches: Iterable[Batch]) -> Iterator[Batch]:
        """For a thread that reads ahead."""
        return (self.stage(batch, ())[0] for batch in batches)

    def forward(
        self,
        batch: Batch,
        weights: Mapping[str, Floats],
        pooled: Sequence[Floats],
        *,
        training: bool,
        step: int,
        first_sample: int = 0,
    ) -> Run:
        """`pooled` answers `lookups(batch)`, and is overwritten.

        `first_sample` is the batch's position in a cluster's joint batch. Parameters that are on the host,
        as a server's are, get their gradients there.
        """
        slots, to_host = batch.slots, False
        if self.device_name != "cpu":
            upload = self._device.upload
            to_host = all(isinstance(each, np.ndarray) for each in (*weights.values(), *pooled))
            slots = {name: _moved(slot, upload) for name, slot in slots.items()}
            weights, pooled = {name: upload(each) for name, each in weights.items()}, [*map(upload, pooled)]
        run = self._run(self._device, Batch(slots, batch.size), weights, pooled, training, step, first_sample)
        with self._device.computing():
            run.cost = float(sum(dense(run.slots[name]).sum(dtype=np.float64) for name in self.outputs))
        run._gradients_to_host = to_host
        return run

    def record(
        self,
        recorder: Device,
        batch: Batch,
        weights: Mapping[str, Floats],
        pooled: Sequence[Floats],
        *,
        training: bool,
    ) -> Run:
        """A forward pass on a device that only records it, and so gives no cost.

        The lookups of `rows_by_id` must have as many rows for each sample.
        """
        for layer in (node.layer for node in self._plan.nodes):
            # A user's layer may depend on more than its inputs, which a replay would never notice.
            if not is_built_in(layer.type):
                raise NotRecordable(f"layer {layer.name!r}")
            if self._plan.types[layer.name].depth:
                raise NotRecordable(f"layer {layer.name!r}, whose number of rows varies")
        return self._run(recorder, batch, weights, pooled, training, 0, 0)

    def _run(
        self,
        device: Device,
        batch: Batch,
        weights: Mapping[str, Floats],
        pooled: Sequence[Floats],
        training: bool,
        step: int,
        first_sample: int,
    ) -> Run:
        slots, tape = dict(batch.slots), []
        by_layer = dict(zip(self._plan.table_readers, pooled, strict=True))
        carried = self.carried if training else self.carried_in_test
        context = Context(
            device,
            weights,
            by_layer,
            self._plan.learned,
            training,
            self._seed,
            step,
            first_sample,
            self._trainers,
            carried if self._carry_state else None,
            self.before_error_clip,
            self._threads,
        )
        with device.computing():
            for node in self._plan.nodes:
                inputs = [slots[name] for name in node.inputs]
                if self._has_sequences:
                    aligned = node.type.aligned_inputs
                    check_aligned(node.place, node.inputs[:aligned], inputs[:aligned])
                output, backward = node.type.forward(context, node, inputs)
                finish_backward = None
                if not is_plain(node.layer):
                    output, finish_backward = finish(context, node.layer, output)
                slots[node.layer.name] = output
                if node.learns:
                    tape.append(_TapeEntry(node, backward, finish_backward))
        return Run(slots, batch.weight, 0.0, training, context, tape, False)
