"""Targets: libsvm, libffm, SimpleData and Bösen's files."""

import math
from dataclasses import replace
from functools import partial
from itertools import pairwise

import numpy as np
from support.data_jobs import data_job

from fuzz import references
from fuzz.inputs import saved
from paddle_lite._kernels.libsvm import parse
from paddle_lite.data.sources import open_for_checking, open_for_scoring, open_source
from paddle_lite.job import DataSource


def _compare(text, read_fields, **syntax):
    labels, lines, offsets, ids, values, *_, faults = parse(text, **syntax)
    samples, bad = references.labelled_lines(text, read_fields)
    items = [1.0] * len(ids) if values is None else values.tolist()
    items = items if ids is None else list(zip(ids.view(np.uint64).tolist(), items, strict=True))
    assert [line for _, line, _ in faults] == bad
    assert lines.tolist() == [line for line, _, _ in samples]
    assert [items[begin:end] for begin, end in pairwise(offsets)] == [rest for _, _, rest in samples]
    for label, (_, expected, _) in zip(labels, samples, strict=True):
        assert abs(label - expected) <= 2 * math.ulp(expected)


def check_batch(batch, slots):
    """What readers promise the kernels."""
    for name, slot in batch.slots.items():
        dim = slots[name].dim
        assert slot.values is None or np.isfinite(slot.values).all()
        assert slot.ids is None or not dim or ((slot.ids >= 0) & (slot.ids < dim)).all()
        if slot.offsets is not None:
            assert (len(slot.offsets), slot.offsets[0], slot.offsets[-1]) == (
                batch.size + 1,
                0,
                len(slot.ids),
            )
            assert (np.diff(slot.offsets) >= 0).all()
        else:
            assert (
                (slot.values.shape == (batch.size, dim)) if slot.ids is None else len(slot.ids) == batch.size
            )


def read_rows(source, job, scoring):
    """Past every bad line as `check` reads, or up to the first as `predict` does."""
    if scoring:
        reader = open_for_scoring(replace(job, train_data=source), source.files)
    else:
        reader = open_for_checking(source, job, str, training=True)
    for rows in reader.rows():
        check_batch(rows.batch, reader.slots)
        rows.ids()


def read_file(data, form, sizes, **options):
    source = DataSource(form, (str(saved(data)),), options=options)
    read_rows(source, data_job(sizes, 4), scoring=len(data) % 2)


def _sparse(data, form):
    with_field, last_index = form == "libffm", 2**64 - 1 if len(data) % 3 else 99
    read_fields = partial(references.pairs, last_index=last_index, with_field=with_field)
    _compare(data, read_fields, last_index=last_index, fields=with_field)
    read_file(data, form, {"x": 100, "y": 3}, features="x", label="y", classes=3)


def libsvm(data):
    _sparse(data, "libsvm")


def libffm(data):
    _sparse(data, "libffm")


def dense_text(data):
    def two_values(fields):
        first, second = map(references.float32, fields)
        return [first, second]

    _compare(data, two_values, width=2)
    if len(data) % 4 < 2:
        read_file(data, "simple", {"x": 2, "y": 3}, feat_dim=2)
    else:
        read_file(data, "bosen_dense", {"features": 2, "label": 3}, count=2)


def bosen_binary(data):
    rows, _, labels = data.partition(b"|")
    read_file(rows, "bosen_binary", {"features": 2}, labels=labels and str(saved(labels, "labels")))


def bosen_pairs(data):
    points, _, pairs = data.partition(b"|")
    if not pairs:
        read_file(points, "bosen_pairs", {"features": 5}, count=3)
        return
    path = str(saved(pairs, "pairs"))
    options = {"order": "draw", "count": 3, "pairs": [[path, 1], [path, 2]]}
    source = DataSource("bosen_pairs", (str(saved(points)),), options=options)
    reader = open_source(source, data_job({"features": 5, "similar": 2}, 4), training=True, seed=1)
    for batch in reader.batches(0):
        check_batch(batch, reader.slots)


_POINTS = b"1\t2\t0:0.5 4:1\n0\t0\n2 1 3:-2e1\n"
SEEDS = {
    libsvm: [
        b"1 qid:7 3:0.5 17:2 # note\r\n0\n2 0:1 99:-1e-1\r",
        b"-1 00000000000000000099:3.4028235e38 00000078:1.00000005960464477539062500001\n+1 1:1e-46\n",
    ],
    libffm: [b"1 0:3:0.5 12:9:1\n0 1:12345678:1 # note\r\n", b"0 0:0:1\n1 0:2:1 1:3:.5e1\n"],
    dense_text: [b"0 1.5 -2\n2\t1e-3\t7\r\n", b"1 16777217.000000001 0.1\n0 0 0\n1 2 3\n"],
    bosen_binary: [b"0 1\n1 0.5\n|3\n4\n", b"0 1 1\n1\n"],
    bosen_pairs: [_POINTS, _POINTS + b"|0\t1\n2\t1\n"],
}
