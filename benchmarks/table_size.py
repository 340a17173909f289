"""How a step's time depends on the size of its table, when as many rows are touched as often."""

import click
import numpy as np
from harness import IdStream, interleaved_medians, print_header, print_row

import paddle_lite as pl

OPTIMIZERS = {
    "Adagrad": pl.Adagrad(),
    "Adam": pl.Adam(),
    "Adam with clipping, L1 and L2": pl.Adam(clip=1, l1=1e-3, l2=1e-3),
}


def stepper(table, spacing, offsets, d_pooled):
    def step(ids):
        table.lookup(ids[spacing], offsets)
        table.update(ids[spacing], d_pooled, offsets)

    return step


@click.command(help=__doc__, context_settings={"show_default": True})
@click.option("--rows", default=2_000_000, help="In the small table. The large one has ten times as many.")
@click.option("--width", default=16)
def main(rows, width):
    stream, offsets = IdStream(rows, skew=0), np.arange(2049) * 26
    d_pooled = stream.random.standard_normal((2048, width), np.float32)

    def batches():
        return [({1: ids, 10: 10 * ids},) for ids in (stream.draw(offsets[-1]) for _ in range(20))]

    print_header("Rule", f"{rows:,} rows, ms", f"{10 * rows:,} rows, ms", "Ratio", "Bytes a row")
    for name, optimizer in OPTIMIZERS.items():
        tables = {spacing: pl.SparseTable(spacing * rows, width, optimizer) for spacing in (1, 10)}
        steps = {spacing: stepper(table, spacing, offsets, d_pooled) for spacing, table in tables.items()}
        interleaved_medians(steps, batches, 5)
        small, large = interleaved_medians(steps, batches, 5).values()
        times = f"{small * 1e3:.2f}", f"{large * 1e3:.2f}", f"{large / small:.2f}"
        print_row(name, *times, f"{tables[10].nbytes / (10 * rows):.0f}")


if __name__ == "__main__":
    main()
