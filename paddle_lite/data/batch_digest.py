"""A fingerprint of a batch, to notice that data has changed."""

import zlib

from paddle_lite.data.batch import Batch


def digest(batch: Batch) -> int:
    """CRC-32 of the slots' names, shapes and contents."""
    pieces: list[bytes | memoryview] = []
    for name, slot in sorted(batch.slots.items()):
        arrays = (slot.values, slot.ids, slot.offsets, slot.starts, slot.sub_starts, slot.sub_offsets)
        layout = (name, batch.size, [None if array is None else array.shape for array in arrays])
        pieces += [repr(layout).encode(), *(array.ravel().data for array in arrays if array is not None)]
    return zlib.crc32(b"".join(pieces))  # After a call for each, it would wait to get the GIL back.
