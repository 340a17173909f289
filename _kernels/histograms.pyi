from paddle_lite.arrays import Array, Indices

def merged(
    bins: Indices, weights: Array, other_bins: Indices, other_weights: Array, doublings: int, most_bins: int
) -> tuple[Indices, Array, int]: ...
