"""Whole training steps through `paddle-lite train`, beside the same models in PyTorch.

We read and shuffle a file, and compute evaluators. PyTorch gets ready batches from memory. Where it has
several ways to run a model, the fastest counts.
"""

import math
from dataclasses import replace

import click
import torch
from cells import at_least, figure, print_header, print_row, times
from commands import scratch_folder
from harness import benchmark, medians
from model_crf import Crf
from model_deepfm import DeepFm
from model_dense import DenseModel
from model_dense_peers import LeNet, Mlp, Rbm
from model_lstm import Lstm
from model_sparse import SparseMlp
from model_tables import TablesMlp

from paddle_lite.machine import default_threads

# Each model, and its goal.
MODELS = {
    "sparse": (SparseMlp(), 7),
    "deepfm": (DeepFm(), 9),
    "tables": (TablesMlp(), 3),
    "wide": (TablesMlp(hidden="400-400-400"), 1.8),
    "mlp": (DenseModel(Mlp), 2),
    "rbm": (DenseModel(Rbm), 2),
    "lenet": (DenseModel(LeNet), 2),
    "lstm": (Lstm(), 3),
    "crf": (Crf(), 3),
}


def changed(model, settings):
    for name, value in (setting.split("=") for setting in settings):
        model = replace(model, **{name: type(getattr(model, name))(value)})
    return model


def measure(model, threads, repeats, peers):
    """Our examples a second, and the fastest peer's."""
    if peers:
        with scratch_folder() as folder:
            model.check_agreement(folder)
    with scratch_folder() as folder:
        job, samples = model.prepare(folder)
        measurements = {"ours": lambda: job.speed(f"--trainer_count={threads}", passes=model.passes)}
        speeds = medians(measurements | dict(enumerate(model.peers(samples) if peers else ())), repeats)
    return speeds.pop("ours"), max(speeds.values(), default=math.nan)


@benchmark(__doc__, MODELS)
@click.option("--set", "settings", multiple=True, help="A field of the model's class, as in batches=100.")
@click.option("--threads", default=default_threads())
def main(cases, repeats, peers, settings, threads):
    torch.set_flush_denormal(True)  # before its threads start, which inherit this
    torch.set_num_threads(threads)
    print_header("Model", "Ours, examples/s", "PyTorch", "Ratio", "Goal", name="whole_step")
    for model, goal in map(MODELS.get, cases):
        torch.manual_seed(0)
        model = changed(model, settings)
        ours, theirs = measure(model, threads, repeats, peers)
        print_row(
            model.title, figure(ours), figure(theirs), times(ours / theirs), at_least(goal, ours / theirs)
        )


if __name__ == "__main__":
    main()
