from paddle_lite.arrays import Floats, Indices

def gather_rows(
    offsets: Indices, ids: Indices, values: Floats | None, rows: Indices
) -> tuple[Indices, Indices, Floats | None]: ...
