from paddle_lite.arrays import Array, Indices

def split(
    text: bytes, separator: bytes, quoting: bool, last: bool
) -> tuple[bytes, Array, Indices, Indices, Indices, int, int]: ...
