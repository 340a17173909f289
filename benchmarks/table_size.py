"""How a step's time depends on the size of its table, when as many rows are touched as often."""

import click
import numpy as np
from cells import at_most, milliseconds, print_header, print_row
from harness import IdStream, benchmark, median_call_seconds

import paddle_lite as pl

# The title, the optimizer, and how many arrays of weights and state it has.
RULES = {
    "adagrad": ("Adagrad", pl.Adagrad(), 2),
    "adam": ("Adam", pl.Adam(), 3),
    "penalties": ("Adam with clipping, L1 and L2", pl.Adam(clip=1, l1=1e-3, l2=1e-3), 3),
}
GOAL = 1.5


def memory_goal(arrays, width):
    """Bytes a row: its weights and state, plus a third or 8 bytes."""
    needed = 4 * arrays * width
    return needed + max(needed // 3, 8)


def stepper(table, spacing, offsets, d_pooled):
    def step(ids):
        table.lookup(ids[spacing], offsets)
        table.update(ids[spacing], d_pooled, offsets)

    return step


@benchmark(__doc__, RULES, has_peers=False)
@click.option("--rows", default=2_000_000, help="In the small table. The large one has ten times as many.")
@click.option("--width", default=16)
def main(cases, repeats, rows, width):
    stream, offsets = IdStream(rows, skew=0), np.arange(2049) * 26
    d_pooled = stream.random.standard_normal((2048, width), np.float32)

    def batches():
        return [({1: ids, 10: 10 * ids},) for ids in (stream.draw(offsets[-1]) for _ in range(20))]

    sizes = f"{rows:,} rows, ms", f"{10 * rows:,} rows, ms"
    print_header("Rule", *sizes, "Ratio", "Goal", "Bytes a row", "Goal for bytes", name="table_size")
    for title, optimizer, arrays in map(RULES.get, cases):
        tables = {spacing: pl.SparseTable(spacing * rows, width, optimizer) for spacing in (1, 10)}
        steps = {spacing: stepper(table, spacing, offsets, d_pooled) for spacing, table in tables.items()}
        median_call_seconds(steps, batches, 5)
        small, large = median_call_seconds(steps, batches, repeats).values()
        speed = milliseconds(small), milliseconds(large), f"{large / small:.2f}", at_most(GOAL, large / small)
        row_bytes = tables[10].nbytes / (10 * rows)
        print_row(title, *speed, f"{row_bytes:.0f}", at_most(memory_goal(arrays, width), row_bytes))


if __name__ == "__main__":
    main()
