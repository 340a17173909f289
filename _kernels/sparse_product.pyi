from paddle_lite.arrays import Floats

def multiply(a: Floats, b: Floats, out: Floats, threads: int) -> None: ...
def density(matrix: Floats) -> float: ...

OPERATIONS: dict[str, int]
SCRATCH_BYTES: int
