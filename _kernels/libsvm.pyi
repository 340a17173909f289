from paddle_lite.arrays import Array, Floats, Indices

def parse(
    text: bytes,
    last_index: int = 0,
    width: int = 0,
    fields: bool = False,
    needs_label: bool = True,
    keys_by_field: bool = False,
) -> tuple[
    Array,
    Indices,
    Indices,
    Indices | None,
    Floats | None,
    int,
    Indices | None,
    Array | None,
    list[tuple[str, int, int]],
]: ...
