from paddle_lite.arrays import Array, Indices

def split(
    text: bytes, separator: bytes, quoting: bool, last: bool, blank_rows: bool = False
) -> tuple[bytes, Array, Indices, Indices, Indices, int, int]: ...
