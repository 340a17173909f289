"""The keys that docs/formats.md defines, from the xxhash package."""

import struct

from xxhash import xxh64_intdigest


def signed(number):
    return number - (number >> 63 << 64)


def key(column, text):
    return signed(xxh64_intdigest(str(text).encode(), xxh64_intdigest(column.encode())))


def cross(*keys):
    return signed(xxh64_intdigest(struct.pack(f"<{len(keys)}q", *keys)))
