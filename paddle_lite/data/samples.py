"""Selects and joins the samples of batches, whatever their slot types."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.lib.stride_tricks import as_strided

from paddle_lite._kernels.basic_operations import address_of
from paddle_lite._kernels.gather import gather_rows, join_bounds, join_bytes, rebased
from paddle_lite.arrays import Array, Indices
from paddle_lite.data.batch import Batch, SharedSlot, Slot
from paddle_lite.data.shuffling.pool_memory import pool_memory

OWN_PAGES_BYTES = 4 << 20
_Rebased = dict[tuple[int, int, int], tuple[Indices, int, int]]  # by the array's id, start and stop


def take(batch: Batch, order: Indices) -> Batch:
    """A copy of the samples at these positions."""
    return Batch({name: _take_samples(slot, order) for name, slot in batch.slots.items()}, len(order))


def between(batch: Batch, start: int, stop: int) -> Batch:
    """Samples `start` to `stop`, sharing the batch's ids and values."""
    if stop - start == batch.size:
        return batch
    known: _Rebased = {}
    slots = {name: _slice_samples(slot, start, stop, known) for name, slot in batch.slots.items()}
    return Batch(slots, stop - start)


def concatenate(batches: Sequence[Batch]) -> Batch:
    """One batch with the samples of them all, in order."""
    if len(batches) == 1:
        return batches[0]
    slots = {name: _join([batch.slots[name] for batch in batches]) for name in batches[0].slots}
    return Batch(slots, sum(batch.size for batch in batches))


def numbers_before(batch: Batch, sample: int) -> int:
    """The ids and dense values of the samples before this one, counting a sparse row's offset as one."""
    total = 0
    for slot in batch.own_slots().values():
        rows = sample if slot.starts is None else slot.starts.item(sample)
        if slot.offsets is not None:
            total += slot.offsets.item(rows) + rows
        else:
            total += rows * (1 if slot.values is None else slot.values.shape[1])
    return total


def running_total(lengths: Indices) -> Indices:
    """0, then the cumulative sums."""
    bounds = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=bounds[1:])
    return bounds


def _spans(begins: Indices, ends: Indices) -> tuple[Indices, Indices]:
    """Every position from each begin to its end, and where each span starts among them."""
    lengths = ends - begins
    bounds = running_total(lengths)
    return np.arange(bounds[-1]) + np.repeat(begins - bounds[:-1], lengths), bounds


def _take_samples(slot: Slot, order: Indices) -> Slot:
    if slot.starts is None:
        return _take_rows(slot, order)
    rows, starts = _spans(slot.starts[order], slot.starts[order + 1])
    sub_starts, sub_offsets = slot.sub_starts, slot.sub_offsets
    if sub_starts is not None and sub_offsets is not None:
        inner, sub_offsets = _spans(sub_offsets[order], sub_offsets[order + 1])
        sub_starts = running_total(sub_starts[inner + 1] - sub_starts[inner])
    return replace(_take_rows(slot, rows), starts=starts, sub_starts=sub_starts, sub_offsets=sub_offsets)


def _take_rows(slot: Slot, rows: Indices) -> Slot:
    if slot.ids is None:
        assert slot.values is not None
        return Slot(values=slot.values.take(rows, axis=0))
    if slot.offsets is None:
        return Slot(ids=slot.ids.take(rows))
    offsets, ids, values = gather_rows(slot.offsets, slot.ids, slot.values, rows)
    return Slot(values, ids, offsets)


def _slice_samples(slot: Slot, start: int, stop: int, known: _Rebased) -> Slot:
    if not isinstance(slot, SharedSlot):
        return _slice_entries(slot, start, stop, known)
    first, end = start // slot.batch_size, -(-stop // slot.batch_size)  # A part of a batch keeps all of its.
    entries = _slice_entries(slot, first * slot.size, end * slot.size, known)
    return SharedSlot.of(entries, slot.size, slot.batch_size)


def _slice_entries(slot: Slot, start: int, stop: int, known: _Rebased) -> Slot:
    """Slots that share their offsets, as hundreds may, go on sharing them."""
    starts, sub_starts, sub_offsets, offsets = slot.starts, slot.sub_starts, slot.sub_offsets, slot.offsets
    if sub_starts is not None and sub_offsets is not None:
        sub_offsets, first, last = rebased(sub_offsets, start, stop)
        sub_starts, _, _ = rebased(sub_starts, first, last)
    if starts is not None:
        starts, start, stop = rebased(starts, start, stop)
    if offsets is not None:
        if (key := (id(offsets), start, stop)) not in known:
            known[key] = rebased(offsets, start, stop)
        offsets, start, stop = known[key]
    values = None if slot.values is None else slot.values[start:stop]
    ids = None if slot.ids is None else slot.ids[start:stop]
    return Slot(values, ids, offsets, starts, sub_starts, sub_offsets)


def _join(slots: Sequence[Slot]) -> Slot:
    ids = [slot.ids for slot in slots if slot.ids is not None]
    values = [slot.values for slot in slots if slot.values is not None]
    if 0 < len(values) < len(slots):
        values = [
            np.ones(len(slot_ids), np.float32) if slot.values is None else slot.values
            for slot, slot_ids in zip(slots, ids, strict=True)
        ]
    return Slot(
        _join_arrays(values) if values else None,
        _join_arrays(ids) if ids else None,
        _join_bounds([slot.offsets for slot in slots if slot.offsets is not None]),
        _join_bounds([slot.starts for slot in slots if slot.starts is not None]),
        _join_bounds([slot.sub_starts for slot in slots if slot.sub_starts is not None]),
        _join_bounds([slot.sub_offsets for slot in slots if slot.sub_offsets is not None]),
    )


def _join_arrays(parts: Sequence[Array]) -> Array:
    size = sum(part.nbytes for part in parts)
    if size < OWN_PAGES_BYTES:
        return np.concatenate(parts)
    if all(map(_follows, parts[1:], parts)):  # A Pile has put them there.
        return as_strided(parts[0], (sum(map(len, parts)), *parts[0].shape[1:]))
    memory = pool_memory(size)
    join_bytes([np.ravel(part).view(np.uint8) for part in parts], memory)
    return memory.view(parts[0].dtype).reshape(-1, *parts[0].shape[1:])


def _follows(array: Array, before: Array) -> bool:
    is_part = array.base is not None and array.base is before.base and array.strides == before.strides
    return is_part and before.flags.c_contiguous and address_of(array) == address_of(before) + before.nbytes


def _join_bounds(parts: list[Indices]) -> Indices | None:
    return join_bounds(parts) if parts else None
