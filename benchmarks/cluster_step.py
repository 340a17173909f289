"""Synchronous steps through `paddle-lite launch`, beside PyTorch's DistributedDataParallel over gloo.

Everything runs on this machine's loopback. We read, parse and shuffle a libsvm file and compute evaluators;
PyTorch gets its batches from memory. Run it on an idle Linux machine: bytes come from loopback's counter.
"""

import os
import shutil
import statistics
import tempfile
from pathlib import Path

import click
import numpy as np
import torch
from cluster_costs import fit_costs, print_prediction, server_step_seconds
from harness import last_metrics, mean_seconds, paddle_lite, print_header, print_row
from sparse_mlp_peer import TorchSparseMlp, make_clicks, write_libsvm, write_parameters

from paddle_lite.machine import default_threads

TRAINERS = 2


def train_ours(folder, features, hidden, batch_size, *flags):
    shutil.rmtree(folder / "model", ignore_errors=True)
    paddle_lite(
        "launch",
        f"--trainers={TRAINERS}",
        "--config=sparse_mlp",
        f"--config_args=features={features},hidden={hidden},batch_size={batch_size},learning_rate=0.001",
        f"--train_data={folder / 'train.libsvm'}",
        f"--save_dir={folder / 'model'}",
        "--saving_period=1000",
        *flags,
    )
    return last_metrics(folder / "model", "pass")["samples_per_second"]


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
    torch.distributed.destroy_process_group()


def train_peer(folder, features, hidden, steps):
    """Its mean seconds a step, and the start of each parameter."""
    (folder / "meeting").unlink(missing_ok=True)
    torch.multiprocessing.spawn(peer_process, (folder, features, hidden, steps), TRAINERS)
    results = dict(np.load(folder / "peer.npz"))
    return float(results.pop("seconds")), results


def check_agreement(folder):
    """Five steps on one batch, which touches the same rows each time, so that SparseAdam is dense Adam."""
    ids, labels = make_clicks(64, 1000, 10, skew=1.05)
    write_libsvm(folder / "train.libsvm", ids, labels)
    torch.manual_seed(0)
    write_parameters(folder / "start", TorchSparseMlp(1000, 16).by_our_names())
    train_ours(folder, 1000, 16, 64 // TRAINERS, "--num_passes=5", f"--init_model_path={folder / 'start'}")
    for name, expected in train_peer(folder, 1000, 16, [(ids, labels)] * 5)[1].items():
        ours = np.fromfile(folder / "model" / "pass-00004" / name, np.float32, offset=16)
        np.testing.assert_allclose(ours, expected, atol=5e-5, err_msg=name)


def loopback_bytes(action):
    counter = Path("/sys/class/net/lo/statistics/tx_bytes")
    before = int(counter.read_text())
    action()
    return int(counter.read_text()) - before


@click.command(help=__doc__, context_settings={"show_default": True})
@click.option("--features", default=2_000_000)
@click.option("--ids-per-sample", default=39)
@click.option("--hidden", default=128)
@click.option("--batch-size", default=789, help="For each trainer.")
@click.option("--skew", default=1.05, help="Zipf exponent; 0 is uniform.")
@click.option("--steps", default=300, help="In our pass. PyTorch is timed on a sixth of them.")
@click.option("--servers", default=1)
@click.option("--repeats", default=3)
@click.option("--gigabits", default=25.0, help="Each machine's network, for the prediction.")
def main(features, ids_per_sample, hidden, batch_size, skew, steps, servers, repeats, gigabits):
    ids, labels = make_clicks(steps * TRAINERS * batch_size, features, ids_per_sample, skew)
    batches = list(zip(np.split(ids, steps), np.split(labels, steps), strict=True))
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        check_agreement(folder)
        write_libsvm(folder / "train.libsvm", ids, labels)

        def run(passes):
            return train_ours(
                folder, features, hidden, batch_size, f"--servers={servers}", f"--num_passes={passes}"
            )

        ours, theirs = [], []
        for repeat in range(repeats):
            ours.append(run(1))
            theirs.append(TRAINERS * batch_size / train_peer(folder, features, hidden, batches[repeat::6])[0])
        # Both runs save the first pass and the last, so the difference is one pass of steps.
        sent = (loopback_bytes(lambda: run(3)) - loopback_bytes(lambda: run(2))) / steps

    ours, theirs = statistics.median(ours), statistics.median(theirs)
    print_header("Model", "Ours, examples/s", "PyTorch", "Ratio")
    model = f"{features:,} features, {ids_per_sample} ids → {hidden} tanh → 2; batch {batch_size}; Adam"
    print_row(model, f"{ours:,.0f}", f"{theirs:,.0f}", f"**{ours / theirs:.1f}×**")

    rows = statistics.mean(len(np.unique(share)) for share in np.split(ids, steps * TRAINERS))
    needed = TRAINERS * 2 * 4 * (rows * hidden + 3 * hidden + 2)
    print_header("Bytes a step, with TCP's own", "Distinct rows and dense parameters, both ways", "Ratio")
    print_row(f"{sent:,.0f}", f"{needed:,.0f}", f"{sent / needed:.3f}")

    print_header("Table rows", f"Push and pull of {rows:,.0f} rows, ms")
    for height in (features // 10, features):
        print_row(f"{height:,}", f"{1000 * server_step_seconds(height, hidden, [int(rows)])[0]:.2f}")

    costs = fit_costs(features, hidden, int(rows))
    # Here the trainers work side by side, and then the server works on the rows of both.
    trainer_seconds = TRAINERS * batch_size / ours - costs.server_seconds(TRAINERS, servers, rows)
    print_prediction(costs, max(trainer_seconds, 0), rows, hidden, batch_size, gigabits)


if __name__ == "__main__":
    main()
