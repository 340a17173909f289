from paddle_lite.arrays import Array, Floats, Indices

class BadLine(Exception): ...

def parse(
    text: bytes, rows: int = 0, width: int = 0
) -> tuple[Array, Indices, Indices, Indices | None, Floats | None, int]: ...
