from paddle_lite.arrays import Indices

def draw_clicks(
    stream: int, first: int, count: int, ids_per_sample: int, rows: int
) -> tuple[Indices, Indices]: ...
