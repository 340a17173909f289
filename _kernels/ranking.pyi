from paddle_lite.arrays import Array, Floats, Indices

ITEM_PADDING: int
OPERATIONS: dict[str, int]

def contrast(
    scores: Floats,
    offsets: Floats,
    ids: Indices,
    negative_ids: Indices,
    own: Floats,
    is_softmax: bool,
    threads: int,
) -> tuple[Floats, Floats]: ...
def item_panels(vectors: Floats) -> Floats: ...
def best_items(
    users: Floats,
    panels: Floats,
    biases: Floats,
    excluded: Array,
    begins: Indices,
    ends: Indices,
    top: int,
    threads: int,
) -> tuple[Indices, Floats]: ...
