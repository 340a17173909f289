from paddle_lite.arrays import Array, Floats

REDUCTIONS: dict[str, int]

def convolve(images: Floats, weight: Floats, windows: dict[str, int], threads: int) -> Floats: ...
def convolve_backward(
    d: Floats,
    images: Floats,
    weight: Floats,
    windows: dict[str, int],
    to_images: bool,
    to_weight: bool,
    skips_zeros: bool,
    threads: int,
) -> tuple[Floats | None, Floats | None]: ...
def pool_forward(
    images: Floats, windows: dict[str, int], reduction: int, threads: int
) -> tuple[Floats, Array | None]: ...
def pool_backward(
    d: Floats, images: Floats, trace: Array | None, windows: dict[str, int], reduction: int, threads: int
) -> Floats: ...
