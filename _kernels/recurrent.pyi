from paddle_lite.arrays import Floats, Indices
from paddle_lite.nn.cell import Cell

def recur(
    cell: Cell, x: Floats, starts: Indices, weight: Floats, bias: Floats, states: Floats, threads: int
) -> tuple[Floats, Floats]: ...
def recur_backward(
    cell: Cell, d: Floats, starts: Indices, weight: Floats, bias: Floats, trace: Floats, threads: int
) -> tuple[Floats, Floats]: ...
