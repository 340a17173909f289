"""A device that records the layers' operations instead of running them."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import field, fields
from functools import partial
from itertools import accumulate
from typing import Any

import numpy as np

from paddle_lite._kernels import layers as kernels
from paddle_lite._kernels import ranking, sparse_product
from paddle_lite.arrays import Array, Floats, Indices
from paddle_lite.data.batch import Batch, Slot
from paddle_lite.nn.device import SampleProduct, sample_product_shape
from paddle_lite.nn.layer import RandomKey
from paddle_lite.nn.slots import FedSlot, dense
from paddle_lite.nn.tracing import Traced, Tracer
from paddle_lite.records import mutable_record
from paddle_lite.tape import NotRecordable, Recording, Sharing

_MULTIPLICATIONS_PER_ELEMENT = 16  # of a product, in the time of one element-wise operation


@mutable_record
class Feeds:
    """How to compute the network's feeds for many batches at once, by their places among all the feeds."""

    from_data: dict[int, Callable[[Batch], Array]] = field(default_factory=dict)
    from_step: dict[int, Callable[[int], int]] = field(default_factory=dict)


class Recorder:
    """Implements the part of `Device` that has recorded forms. Any other operation raises NotRecordable."""

    xp: Any = np

    def __init__(self, recording: Recording) -> None:
        self._recording, self.tracer, self.feeds = recording, Tracer(recording), Feeds()

    def __getattr__(self, operation: str) -> Any:
        raise NotRecordable(f"the operation {operation}")

    def fed_batch(self, batch: Batch) -> Batch:
        """Stands for any batch of that size and those types."""
        return Batch({name: self._fed_slot(name, slot) for name, slot in batch.slots.items()}, batch.size)

    def _fed_slot(self, name: str, slot: Slot) -> Slot:
        def feed(compute: Callable[[Slot], Array]) -> Traced:
            example = compute(slot)
            fed = self.tracer.fed(example.shape, example.dtype)
            self.feeds.from_data[self.tracer.operand(fed).feed] = partial(_from_slot, compute, name)
            return fed

        if slot.ids is None:
            if slot.starts is not None:
                raise NotRecordable("sequences of vectors")
            return Slot(feed(dense))
        return FedSlot(**{each.name: getattr(slot, each.name) for each in fields(Slot)}, feed=feed)

    def computing(self) -> AbstractContextManager[None]:
        return nullcontext()

    def product(self, a: Traced, b: Traced) -> Floats:
        if a.shape[1] == 1:
            return self.tracer.apply(np.multiply, [a, b])
        out = self.tracer.empty((len(a), b.shape[1]), like=[a])
        operands = list(map(self.tracer.operand, (a, b, out)))
        by_samples = operands[0].rows_per_sample and not b.buffer.by_sample
        sharing = Sharing.BY_SAMPLES if by_samples else Sharing.BY_PARTS
        self._recording.add(sparse_product.OPERATIONS["multiply"], sharing, operands, [out.buffer])
        self._recording.scratch_bytes = max(self._recording.scratch_bytes, sparse_product.SCRATCH_BYTES)
        self._recording.work += a.size * b.shape[1] // _MULTIPLICATIONS_PER_ELEMENT
        return out

    def _kernel(self, name: str, arrays: Sequence[Any], written: Sequence[Traced], **constants: Any) -> None:
        self.tracer.by_rows(kernels.OPERATIONS[name], arrays, written=written, **constants)

    def activate(self, values: Traced, bias: Traced | None, activation: str) -> None:
        arrays = [values] if bias is None else [values, bias]
        self._kernel("activate", arrays, [values], number=kernels.ACTIVATIONS[activation])

    def activate_backward(self, d: Traced, outputs: Traced, activation: str, summed: bool) -> Floats | None:
        if activation != "linear":
            self._kernel("slope", [d, outputs], [d], number=kernels.ACTIVATIONS[activation])
        if not summed:
            return None
        rows, width = d.shape
        sums = self.tracer.empty((kernels.groups_for(rows, width), width + 16), like=[])
        self._kernel("column_sums", [d, sums], [sums])
        return sums[:1, :width]

    def join_columns(self, parts: Sequence[Floats]) -> Floats:
        widths = [part.shape[1] for part in parts]
        whole = self.tracer.empty((len(parts[0]), sum(widths)), like=parts)
        for part, columns in zip(parts, _side_by_side(widths), strict=True):
            whole[:, columns] = part
        return whole

    def split_columns(self, whole: Traced, widths: Sequence[int]) -> list[Floats]:
        return [whole[:, columns].copy() for columns in _side_by_side(widths)]

    def dropout(
        self, values: Traced, starts: Indices, rate: float, key: RandomKey, first_sample: int
    ) -> Floats:
        keys, out = self._recording.new_feed(8), self.tracer.empty(values.shape, like=[values])
        self.feeds.from_step[keys.feed] = key.at_step
        self._kernel("dropout", [values, keys, out], [out], value=rate)
        return out

    def pair_products(self, vectors: Traced, starts: Indices) -> tuple[Floats, Floats]:
        """Each sample has the same number of vectors, since a traced array's shape is that of every batch."""
        count, width = len(starts) - 1, vectors.shape[1]
        products, sums = self.tracer.empty((count, 1)), self.tracer.empty((count, width))
        self._kernel("pair_products", [vectors, products, sums], [products, sums])
        return products, sums

    def pair_products_backward(self, d: Traced, vectors: Traced, sums: Traced, starts: Indices) -> Floats:
        out = self.tracer.empty(vectors.shape)
        self._kernel("pair_products_backward", [d, vectors, sums, out], [out])
        return out

    def sample_product(self, form: SampleProduct, a: Traced, b: Traced) -> Floats:
        out = self.tracer.empty(sample_product_shape(form, a, b))
        self._kernel("sample_product", [a, b, out], [out], number=kernels.SAMPLE_PRODUCTS[form])
        return out

    def contrast(
        self,
        scores: Traced,
        offsets: Traced,
        ids: Traced,
        negative_ids: Traced,
        own: Traced,
        is_softmax: bool,
    ) -> tuple[Floats, Floats]:
        record, operations = self.tracer.by_rows, ranking.OPERATIONS
        costs, slopes = (self.tracer.empty(own.shape) for _ in range(2))
        record(operations["offset"], [scores, offsets, ids, negative_ids], written=[scores])
        written = [scores, costs, slopes]
        record(operations["contrast"], [scores, own, costs, slopes], written=written, number=is_softmax)
        return costs, slopes


def _from_slot(compute: Callable[[Slot], Array], name: str, samples: Batch) -> Array:
    return np.ascontiguousarray(compute(samples.slots[name]))


def _side_by_side(widths: Sequence[int]) -> Iterator[slice]:
    return (slice(end - width, end) for width, end in zip(widths, accumulate(widths), strict=True))
