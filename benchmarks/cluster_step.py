"""Synchronous steps through `paddle-lite launch`, beside PyTorch's DistributedDataParallel over gloo.

Everything runs on this machine's loopback. We read, parse and shuffle a libsvm file and compute evaluators;
PyTorch gets its batches from memory. Run it on an idle Linux machine: bytes come from loopback's counter.
"""

import itertools
import math
import os
import statistics
from dataclasses import replace
from pathlib import Path

import click
import numpy as np
import torch
from cells import at_least, at_most, figure, print_header, print_row, times
from click_data import make_clicks
from cluster_costs import fit_costs, print_prediction, server_step_seconds
from commands import scratch_folder, write_parameters
from harness import benchmark, mean_seconds, medians
from model_sparse import ONE_BATCH, SparseMlp, TorchSparseMlp, assert_same_parameters, in_batches

from paddle_lite.machine import default_threads

TRAINERS = 2
SPEED_GOAL, BYTES_GOAL = 5, 1.1
COUNTED_STEPS = 20


def launch(job, *flags, passes=1):
    return job.train(f"--trainers={TRAINERS}", *flags, passes=passes, verb="launch")["samples_per_second"]


def peer_process(rank, folder, features, hidden, steps):
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    torch.set_num_threads(max(1, default_threads() // TRAINERS))
    torch.manual_seed(0)
    torch.distributed.init_process_group("gloo", f"file://{folder}/meeting", rank=rank, world_size=TRAINERS)
    model = TorchSparseMlp(features, hidden)
    parallel = torch.nn.parallel.DistributedDataParallel(model, gradient_as_bucket_view=True, init_sync=False)

    def step(ids, labels):
        model.zero_grad()
        ids, labels = (torch.from_numpy(np.split(each, TRAINERS)[rank]) for each in (ids, labels))
        (parallel(ids, labels) * TRAINERS).backward()  # it averages the trainers' gradients, and we sum
        for optimizer in model.optimizers:
            optimizer.step()

    taken = mean_seconds(step, steps)
    if rank == 0:
        small = {name: values[:100_000] for name, values in model.by_our_names().items()}
        np.savez(folder / "peer.npz", seconds=taken, **small)
    torch.distributed.barrier()
    os._exit(0)  # Gloo's threads sometimes abort an orderly exit.


def train_peer(folder, features, hidden, steps):
    """Its mean seconds a step, and the start of each parameter."""
    (folder / "meeting").unlink(missing_ok=True)
    torch.multiprocessing.spawn(peer_process, (folder, features, hidden, steps), TRAINERS)
    results = dict(np.load(folder / "peer.npz"))
    return float(results.pop("seconds")), results


def check_agreement(folder):
    job, samples = replace(ONE_BATCH, batch_size=ONE_BATCH.batch_size // TRAINERS, batches=TRAINERS).prepare(
        folder
    )
    sizes = ONE_BATCH.features, ONE_BATCH.hidden
    torch.manual_seed(0)
    launch(job, write_parameters(folder / "start", TorchSparseMlp(*sizes).by_our_names()), passes=5)
    assert_same_parameters(job.checkpoint(5), train_peer(folder, *sizes, [samples] * 5)[1])


def compare_speed(folder, model, samples, servers, repeats, peers):
    """Returns our examples a second."""
    if peers:
        check_agreement(folder)
    job, joint_batch = model.job(folder, *samples), TRAINERS * model.batch_size
    batches = in_batches(joint_batch, *samples)
    parts = itertools.cycle(batches[first::6] for first in range(6))

    def peer_speed():
        return joint_batch / train_peer(folder, model.features, model.hidden, next(parts))[0]

    measurements = {"ours": lambda: launch(job, f"--servers={servers}")} | (
        {"peer": peer_speed} if peers else {}
    )
    speeds = medians(measurements, repeats)
    ours, theirs = speeds["ours"], speeds.get("peer", math.nan)
    print_header("Model", "Ours, examples/s", "PyTorch", "Ratio", "Goal", name="cluster_step")
    print_row(
        model.title, figure(ours), figure(theirs), times(ours / theirs), at_least(SPEED_GOAL, ours / theirs)
    )
    return ours


def distinct_rows(ids, batch_size):
    return statistics.mean(len(np.unique(share)) for (share,) in in_batches(batch_size, ids))


def compare_bytes(folder, model, samples, servers):
    """The ids are numbered afresh, so that as many rows travel but the saves are small."""
    ids, labels = (each[: COUNTED_STEPS * TRAINERS * model.batch_size] for each in samples)
    ids = np.unique(ids, return_inverse=True)[1].reshape(ids.shape)
    job = replace(model, features=ids.max()).job(folder, ids, labels)

    def loopback_bytes(passes):
        counter = Path("/sys/class/net/lo/statistics/tx_bytes")
        before = int(counter.read_text())
        launch(job, f"--servers={servers}", passes=passes)
        return int(counter.read_text()) - before

    # Both runs save the first pass and the last, so the difference is one pass of steps.
    sent = (loopback_bytes(3) - loopback_bytes(2)) / (len(ids) / TRAINERS / model.batch_size)
    needed = TRAINERS * 2 * 4 * ((distinct_rows(ids, model.batch_size) + 3) * model.hidden + 2)
    columns = "Bytes a step, with TCP's own", "Distinct rows and dense parameters, both ways"
    print_header(*columns, "Ratio", "Goal", name="cluster_bytes")
    print_row(figure(sent), figure(needed), f"{sent / needed:.3f}", at_most(BYTES_GOAL, sent / needed))


@benchmark(__doc__, ["speed", "bytes", "server"])
@click.option("--features", default=SparseMlp.features)
@click.option("--hidden", default=SparseMlp.hidden)
@click.option("--batch-size", default=SparseMlp.batch_size, help="For each trainer.")
@click.option("--steps", default=200, help="In our pass. PyTorch is timed on a sixth of them.")
@click.option("--servers", default=1)
@click.option("--gigabits", default=25.0, help="Each machine's network, for the prediction.")
def main(cases, repeats, peers, features, hidden, batch_size, steps, servers, gigabits):
    model = SparseMlp(features, hidden=hidden, batch_size=batch_size)
    samples = make_clicks(steps * TRAINERS * batch_size, features, model.ids_per_sample, model.skew)
    rows = int(distinct_rows(samples[0], batch_size))
    with scratch_folder() as folder:
        if "speed" in cases:
            speed = compare_speed(folder, model, samples, servers, repeats, peers)
        if "bytes" in cases:
            compare_bytes(folder, model, samples, servers)
    if "server" in cases:
        print_header("Table rows", f"Push and pull of {rows:,} rows, ms", name="cluster_server")
        for height in (features // 10, features):
            print_row(f"{height:,}", f"{1000 * server_step_seconds(height, hidden, [rows])[0]:.2f}")
        costs = fit_costs(features, hidden, rows)
        if "speed" in cases:
            # Here the trainers work side by side, and then the server works on the rows of both.
            trainer_seconds = TRAINERS * batch_size / speed - costs.server_seconds(TRAINERS, servers, rows)
            print_prediction(costs, max(trainer_seconds, 0), rows, hidden, batch_size, gigabits)


if __name__ == "__main__":
    main()
