"""A table step on unusual shapes and settings, and merge_rows, beside the fastest peer."""

import math
from dataclasses import replace

import click
import numpy as np
import torch
from cells import milliseconds, print_header, print_row, times
from harness import IdStream, benchmark, median_call_seconds
from table_step import ADAGRAD, ADAGRAD_PEERS, ADAM, SPARSE_ADAM, fastest, fbgemm
from table_workload import Shape, Workload, check_agreement, step_seconds

import paddle_lite as pl
from paddle_lite.machine import default_threads

PLAIN = Shape(rows=500_000, width=32, skew=1.1, bags=2048, bag_sizes=(20,))

# The title, the shape, and settings of our optimizers that no peer has.
SHAPES = {
    "plain": ("500,000 rows of width 32; 2,048 bags of 20; Zipf 1.1", PLAIN, {}),
    "batch-1": ("1 bag", replace(PLAIN, bags=1), {}),
    "batch-65536": ("65,536 bags", replace(PLAIN, bags=65_536), {}),
    **{f"width-{width}": (f"Width {width}", replace(PLAIN, width=width), {}) for width in (1, 10, 17, 300)},
    "frequent": ("Nine ids in ten are the same", replace(PLAIN, frequent=0.9), {}),
    "empty-bags": ("Nine bags in ten are empty", replace(PLAIN, bag_sizes=(20, *[0] * 9)), {}),
    "long-bags": ("64 bags of 1,000", replace(PLAIN, bags=64, bag_sizes=(1000,)), {}),
    "many-tables": (
        "300 tables of 1,000 rows, each with 256 bags of 1",
        replace(PLAIN, rows=300_000, bags=300 * 256, bag_sizes=(1,), tables=300),
        {},
    ),
    "penalties": ("Clipping, L1 and L2", PLAIN, {"clip": 1, "l1": 1e-3, "l2": 1e-3}),
    "averaging": ("Model averaging", PLAIN, {"average": pl.ModelAverage(0.5, max_window=10_000)}),
    "float16": ("float16", replace(PLAIN, dtype="float16"), {}),
    "keyed": ("A keyed table, still growing", replace(PLAIN, keyed=True), {}),
}
# Ids and width.
MERGES = {
    "merge-small": (100, 32),
    "merge": (50_000, 32),
    "merge-wide": (50_000, 300),
    "merge-large": (10**6, 1),
}
RULES = {"Adagrad": (ADAGRAD, ADAGRAD_PEERS), "Adam": (ADAM, SPARSE_ADAM)}


def turn_for(ids):
    """Calls in a turn: many if they are short."""
    return int(np.clip(400_000 // ids, 3, 100))


def peers_for(shape, group):
    makers = group.makers
    if shape.dtype == "float16" and "FBGEMM" in makers:
        return makers | fbgemm("EXACT_ADAGRAD", half=True)
    return makers


def step_cells(shape, settings, threads, repeats, peers):
    workload = Workload(shape)
    turn = turn_for(workload.offsets[-1])
    warm_up = workload.steps(10 * turn)
    for name, (optimizer, group) in RULES.items():
        makers = peers_for(shape, group) if peers else {}
        check_agreement(shape, group.equivalent, makers, threads)
        taken = step_seconds(
            workload, {name: replace(optimizer, **settings)}, makers, threads, warm_up, repeats, turn
        )
        theirs = fastest(taken, makers)
        yield from (milliseconds(taken[name], theirs), times(theirs / taken[name]))


def merge_cells(count, width, threads, repeats, peers):
    stream = IdStream(PLAIN.rows, PLAIN.skew)
    values = stream.random.random((count, width), np.float32)

    def merge(rows):
        return pl.merge_rows(rows, values, threads=threads)

    def coalesce(rows):
        tensors = torch.from_numpy(rows)[None], torch.from_numpy(values)
        merged = torch.sparse_coo_tensor(*tensors, (PLAIN.rows, width), check_invariants=False).coalesce()
        return merged.indices()[0], merged.values()

    contestants = {"ours": merge}
    if peers:
        contestants["peer"], rows = coalesce, stream.draw(count)
        (our_rows, our_sums), (its_rows, its_sums) = merge(rows), coalesce(rows)
        np.testing.assert_array_equal(our_rows, its_rows)
        np.testing.assert_allclose(our_sums, its_sums, rtol=1e-4)
    taken = median_call_seconds(
        contestants, lambda: [(stream.draw(count),) for _ in range(turn_for(count))], repeats
    )
    ours, theirs = taken["ours"], taken.get("peer", math.nan)
    return milliseconds(ours, theirs), times(theirs / ours)


@benchmark(__doc__, SHAPES | MERGES)
@click.option("--threads", default=default_threads())
def main(cases, repeats, peers, threads):
    torch.set_num_threads(threads)
    if shapes := [SHAPES[name] for name in cases if name in SHAPES]:
        print_header(
            "Shape", *(cell for name in RULES for cell in (f"{name}, ms", "Ratio")), name="table_shapes"
        )
        for title, shape, settings in shapes:
            print_row(title, *step_cells(shape, settings, threads, repeats, peers))
    if merges := [MERGES[name] for name in cases if name in MERGES]:
        print_header("Rows to merge", "Width", "Ours / PyTorch, ms", "Ratio", name="merge_rows")
        for count, width in merges:
            print_row(f"{count:,}", width, *merge_cells(count, width, threads, repeats, peers))


if __name__ == "__main__":
    main()
