"""Small jobs to open readers with, and batches as plain Python values."""

from itertools import pairwise

from paddle_lite.data.sources import open_source
from paddle_lite.job import DataSource, Job, Layer


def data_job(sizes, batch_size, layers=()):
    data = tuple(Layer(name, "data", size) for name, size in sizes.items())
    return Job(data + tuple(layers), (), tuple(sizes), (), batch_size)


def open_libsvm(*files, features=100, count=2, batch_size=64, training=False, seed=1, classes=None):
    options = {"features": "x", "label": "y", "classes": count}
    source = DataSource("libsvm", tuple(map(str, files)), options=options)
    job = data_job({"x": features + 1, "y": count or 1}, batch_size)
    return open_source(source, job, training=training, seed=seed, classes=classes)


def slot_samples(slot, slot_type):
    """Each sample's value, as a provider would yield it."""
    if slot_type.kind == "dense":
        rows = slot.values.tolist()
    else:
        rows = slot.ids.tolist()
        if slot_type.kind == "sparse_float":
            values = [1.0] * len(rows) if slot.values is None else slot.values.tolist()
            rows = list(zip(rows, values, strict=True))
        if slot_type.kind != "index":
            assert (slot.offsets[0], slot.offsets[-1]) == (0, len(rows))
            rows = [rows[a:b] for a, b in pairwise(slot.offsets)]
    if slot_type.depth == 0:
        return rows
    assert (slot.starts[0], slot.starts[-1]) == (0, len(rows))
    if slot_type.depth == 1:
        return [rows[a:b] for a, b in pairwise(slot.starts)]
    assert slot.sub_starts[slot.sub_offsets].tolist() == slot.starts.tolist()
    inner = [rows[a:b] for a, b in pairwise(slot.sub_starts)]
    return [inner[a:b] for a, b in pairwise(slot.sub_offsets)]


def samples_of(reader, pass_id=0):
    """A pass as one tuple of slots for each sample."""
    samples = []
    for batch in reader.batches(pass_id):
        assert batch.slots.keys() == reader.slots.keys()
        columns = [slot_samples(batch.slots[name], kind) for name, kind in reader.slots.items()]
        assert all(len(column) == batch.size for column in columns)
        samples += zip(*columns, strict=True)
    return samples
