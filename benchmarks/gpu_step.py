"""One table step on a GPU (pooled lookup, backward pass, update), beside PyTorch's sparse optimizers."""

from dataclasses import replace
from statistics import median

import click
import cupy
import numpy as np
import torch
from cells import print_header, print_row
from harness import IdStream, seconds
from table_peers import EPSILON, RATE

import paddle_lite as pl

ADAM = pl.Adam(learning_rate=RATE)
LAZY_ADAM = replace(ADAM, lazy_mode=True)

# Our optimizer, PyTorch's, and the arrays of a row's width that an update reads and writes.
RULES = {
    "SGD": (pl.Momentum(learning_rate=RATE), "SGD", 1),
    "Adagrad": (pl.Adagrad(learning_rate=RATE, epsilon=EPSILON**2), "Adagrad", 2),
    "Adam, `lazy_mode`": (LAZY_ADAM, "SparseAdam", 3),
    "Adam": (ADAM, "SparseAdam", 3),
}


class Ours:
    def __init__(self, values, optimizer):
        self.table = pl.SparseTable(*values.shape, optimizer, device="cuda", values=values)

    def step(self, ids, offsets, d_pooled):
        self.table.lookup(ids, offsets)
        self.update(ids, offsets, d_pooled)

    def update(self, ids, offsets, d_pooled):
        self.table.update(ids, d_pooled, offsets)


class Torch:
    def __init__(self, values, optimizer):
        self.bag = torch.nn.EmbeddingBag.from_pretrained(
            values, freeze=False, mode="sum", sparse=True, include_last_offset=True
        )
        self.optimizer = getattr(torch.optim, optimizer)(self.bag.parameters(), lr=RATE)

    def step(self, ids, offsets, d_pooled):
        self.optimizer.zero_grad()
        self.bag(ids, offsets).backward(d_pooled)
        self.optimizer.step()


class Workload:
    """Everything is on the GPU before the clock starts."""

    def __init__(self, rows, width, skew, bags, bag_size):
        self.ids, self.shape, self.count = IdStream(rows, skew), (rows, width), bags * bag_size
        self.offsets = torch.arange(bags + 1, device="cuda") * bag_size

    def values(self):
        return torch.randn(self.shape, device="cuda").mul_(0.01)

    def steps(self, count):
        for _ in range(count):
            d_pooled = torch.randn((len(self.offsets) - 1, self.shape[1]), device="cuda")
            yield torch.from_numpy(self.ids.draw(self.count)).cuda(), self.offsets, d_pooled


def seconds_on_gpu(action, *arguments):
    def finish():
        action(*arguments)
        torch.cuda.synchronize()

    torch.cuda.synchronize()
    return seconds(finish)


def median_seconds(action, steps):
    return median(seconds_on_gpu(action, *step) for step in steps)


def release_memory():
    torch.cuda.empty_cache()
    cupy.get_default_memory_pool().free_all_blocks()


def copy_bandwidth():
    """Bytes read and written a second."""
    source, target = torch.zeros((2, 2**28), device="cuda")
    return 2 * source.nbytes / median_seconds(target.copy_, [(source,)] * 20)


def check_agreement(optimizer, peer_optimizer):
    workload = Workload(1000, 16, 1.05, 64, 8)
    values = workload.values()
    ours, peer = Ours(values, optimizer), Torch(values.clone(), peer_optimizer)
    for step in workload.steps(10):
        ours.step(*step)
        peer.step(*step)
    np.testing.assert_allclose(ours.table.to_numpy(), peer.bag.weight.detach().cpu(), atol=1e-5)


def measure_ours(workload, optimizer, warm_up, repeats):
    ours = Ours(workload.values(), optimizer)
    for step in workload.steps(warm_up):  # compiles the kernels, and gives rows their momentum and gaps
        ours.step(*step)
    return [median_seconds(action, workload.steps(repeats)) for action in (ours.step, ours.update)]


def measure_peer(workload, optimizer, repeats):
    peer = Torch(workload.values(), optimizer)
    for step in workload.steps(3):
        peer.step(*step)
    return median_seconds(peer.step, workload.steps(repeats))


@click.command(help=__doc__, context_settings={"show_default": True})
@click.option("--width", "widths", multiple=True, type=int, default=[16, 64, 128])
@click.option("--skew", "skews", multiple=True, type=float, default=[1.05, 0], help="Zipf; 0 is uniform.")
@click.option("--rows", default=20_000_000)
@click.option("--bags", default=65_536)
@click.option("--bag-size", default=26)
@click.option("--warm-up", default=50, help="Steps before timing.")
@click.option("--repeats", default=15)
def main(widths, skews, rows, bags, bag_size, warm_up, repeats):
    bandwidth = copy_bandwidth()
    print(f"{torch.cuda.get_device_name()}, which copies at {bandwidth / 1e9:,.0f} GB/s")
    print(f"{rows:,} rows, {bags:,} bags of {bag_size}. The last column is the touched rows' traffic over")
    print("the whole of `update`, with its checks and sorting, so the update kernel's own share is higher.")
    print_header("Rule", "Skew", "Width", "Ours, ms", "PyTorch, ms", "Ratio", "Share of bandwidth")
    for name, (optimizer, peer_optimizer, arrays) in RULES.items():
        check_agreement(LAZY_ADAM if optimizer is ADAM else optimizer, peer_optimizer)
        for skew in skews:
            for width in widths:
                workload = Workload(rows, width, skew, bags, bag_size)
                release_memory()  # the GPU need not hold both contestants at once
                step, update = measure_ours(workload, optimizer, warm_up, repeats)
                release_memory()
                theirs = measure_peer(workload, peer_optimizer, repeats)
                traffic = len(np.unique(workload.ids.draw(workload.count))) * arrays * width * 4 * 2
                times = f"{step * 1e3:.3g}", f"{theirs * 1e3:.3g}", f"{theirs / step:.1f}×"
                print_row(name, skew, width, *times, f"{traffic / update / bandwidth:.0%}")


if __name__ == "__main__":
    main()
