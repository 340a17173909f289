"""A fingerprint of a batch, to notice that data has changed."""

import zlib

from paddle_lite.data.batch import Batch


def digest(batch: Batch) -> int:
    """CRC-32 of the slots' names, shapes and contents."""
    checksum = 0
    for name, slot in sorted(batch.slots.items()):
        arrays = (slot.values, slot.ids, slot.offsets, slot.starts, slot.sub_starts, slot.sub_offsets)
        layout = (name, batch.size, [None if array is None else array.shape for array in arrays])
        checksum = zlib.crc32(repr(layout).encode(), checksum)
        for array in arrays:
            if array is not None:
                checksum = zlib.crc32(array.ravel().data, checksum)
    return checksum
