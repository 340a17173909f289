"""Many key layers travel through a pass as one slot, and come out as they were declared."""

import pytest
from support.data_jobs import slot_samples
from support.keys import cross, key

ROWS = 1001
LAYERS = """
    key_columns("a", name="a"), key_columns(multi_valued("list"), name="list"), label_column("y"),
    key_columns(["b", "c"], name="bc"), key_columns(crossed("a", "d"), name="ad"),
    key_columns(["d", "a", "b"], fields=True, name="dab"),
"""


def expected(row):
    a, b, c, d = (key(column, f"{column}{row}") for column in "abcd")
    items = [key("list", "x")] * (row % 3)
    return {"a": [a], "list": items, "label": row % 2, "bc": [b, c], "ad": [cross(a, d)], "dab": [d, a, b]}


@pytest.mark.parametrize("shuffle", [False, True])
def test_each_layer_gets_its_own_keys_from_the_file_and_from_the_cache(write, open_table, shuffle):
    lines = (f"{i % 2},a{i},b{i},c{i},d{i},{'|'.join('x' * (i % 3))}\n" for i in range(ROWS))
    path = write("y,a,b,c,d,list\n" + "".join(lines))
    reader = open_table(f"CsvData(shuffle={shuffle})", " ".join(LAYERS.split()), path, training=True)
    wanted = list(map(expected, range(ROWS)))
    for pieces in (reader.batches(0), (samples for samples, _ in reader.runs(1, 4))):
        found = [
            dict(zip(batch.slots, sample, strict=True))
            for batch in pieces
            for sample in zip(
                *(slot_samples(batch.slots[x], t) for x, t in reader.slots.items()), strict=True
            )
        ]
        assert (found == wanted) != shuffle
        assert sorted(found, key=lambda each: each["a"]) == sorted(wanted, key=lambda each: each["a"])
