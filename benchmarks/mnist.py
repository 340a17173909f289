"""Accuracy on MNIST: the deep autoencoder, SINGA's MLP and conv jobs, and metric learning.

MNIST is a folder of the four IDX files. Together the runs take about 20 minutes of one core.
"""

import gzip
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import click
import numpy as np
from cells import print_header, print_row
from commands import CONFIGS, last_metrics, paddle_lite
from sklearn.metrics import average_precision_score

import paddle_lite.configs as shipped

PAIRS = 100_000  # of each kind


def read_mnist(mnist, part):
    images, labels = (
        np.frombuffer(gzip.decompress(next(mnist.glob(f"{part}-{kind}*.gz")).read_bytes())[header:], np.uint8)
        for kind, header in (("images", 16), ("labels", 8))
    )
    return images.reshape(-1, 784).astype(np.float32) / 255, labels


def data_flags(mnist):
    return [f"--train_data={mnist}/train-images*", f"--test_data={mnist}/t10k-images*"]


def pca_error(mnist):
    (train, _), (test, _) = read_mnist(mnist, "train"), read_mnist(mnist, "t10k")
    centred, test = train - train.mean(axis=0), test - train.mean(axis=0)
    axes = np.linalg.eigh(centred.T @ centred)[1][:, -30:]
    return ((test - test @ axes @ axes.T) ** 2).sum(axis=1).mean()


def autoencoder(mnist, folder, flags):
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    script = Path(shipped.__file__).with_name("pretrain_mnist.sh")
    subprocess.run(["sh", script, mnist, folder, *flags], env=os.environ | {"PATH": path}, check=True)
    error = last_metrics(folder / "autoencoder", "test")["evaluators"]["squared_error"]
    figures = f"{error:.2f} (PCA: {pca_error(mnist):.2f})"
    print_row("Autoencoder, squared error an image", figures, "3.00 or less", verdict(error <= 3))


def singa_mlp(mnist, folder, flags):
    config = CONFIGS / "singa_mlp.conf"
    paddle_lite("train", f"--config={config}", f"--save_dir={folder / 'mlp'}", *data_flags(mnist), *flags)
    records = map(json.loads, (folder / "mlp" / "metrics.jsonl").read_text().splitlines())
    accuracy = {each["step"]: each["evaluators"]["accuracy"] for each in records if each["event"] == "test"}
    for step, logged in ((60, 0.66), (120, 0.77)):
        met = abs(accuracy[step] - logged) <= 0.03
        print_row(
            f"SINGA's MLP, accuracy at step {step}", f"{accuracy[step]:.4f}", f"{logged} ± 0.03", verdict(met)
        )


def singa_conv(mnist, folder, flags):
    config = CONFIGS / "singa_conv.conf"
    paddle_lite("train", f"--config={config}", f"--save_dir={folder / 'conv'}", *data_flags(mnist), *flags)
    accuracy = last_metrics(folder / "conv", "test")["evaluators"]["accuracy"]
    print_row("SINGA's conv net, final accuracy", f"{accuracy:.4f}", "0.99", verdict(accuracy >= 0.99))


def draw_pairs(labels, count, random):
    """`count` pairs of different images of one digit, and as many of two digits."""
    pairs = random.integers(len(labels), size=(12 * count, 2))
    pairs = pairs[pairs[:, 0] != pairs[:, 1]]
    same = labels[pairs[:, 0]] == labels[pairs[:, 1]]
    return pairs[same][:count], pairs[~same][:count]


def write_features(path, images, labels):
    levels = [f"{level / 255:.4g}" for level in range(256)]
    with path.open("w") as file:
        for image, label in zip(np.rint(images * 255).astype(int), labels, strict=True):
            ids = np.flatnonzero(image)
            items = (
                f"{id}:{levels[level]}" for id, level in zip(ids.tolist(), image[ids].tolist(), strict=True)
            )
            print(label, len(ids), *items, file=file)


def pair_precision(points, labels):
    pairs = np.concatenate(draw_pairs(labels, 10_000, np.random.default_rng(1)))
    distances = ((points[pairs[:, 0]] - points[pairs[:, 1]]) ** 2).sum(axis=1)
    return average_precision_score(labels[pairs[:, 0]] == labels[pairs[:, 1]], -distances)


def metric_learning(mnist, folder, flags):
    """Pairs come from the first 50,000 training images. The others are for choosing settings."""
    images, labels = read_mnist(mnist, "train")
    write_features(folder / "features", images[:50_000], labels[:50_000])
    similar, dissimilar = draw_pairs(labels[:50_000], PAIRS, np.random.default_rng(0))
    np.savetxt(folder / "similar", similar, "%d", "\t")
    np.savetxt(folder / "dissimilar", dissimilar, "%d", "\t")
    arguments = (
        f"parafile={CONFIGS / 'dml_para.txt'},feature_file={folder}/features,"
        f"simi_pairs_file={folder}/similar,diff_pairs_file={folder}/dissimilar,"
        f"model_weight_file={folder}/dismat.txt"
    )
    paddle_lite(
        "train", "--config=bosen_dml", f"--config_args={arguments}", f"--save_dir={folder}/dml", *flags
    )
    projection, (test, test_labels) = np.loadtxt(folder / "dismat.txt").T, read_mnist(mnist, "t10k")
    precision = pair_precision(test @ projection, test_labels)
    figures = (
        f"{precision:.3f} (validation: {pair_precision(images[50_000:] @ projection, labels[50_000:]):.3f}; "
        f"Euclidean: {pair_precision(test, test_labels):.3f})"
    )
    print_row("Metric learning, average precision", figures, "0.90", verdict(precision >= 0.9))


def verdict(met):
    return "met" if met else "**missed**"


RUNS = {run.__name__: run for run in (singa_mlp, singa_conv, metric_learning, autoencoder)}


@click.command(help=__doc__)
@click.argument("mnist", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--only", multiple=True, type=click.Choice(list(RUNS)), help="Repeatable. Default: all.")
@click.option("--keep", type=Path, help="A folder to keep the models in.")
@click.option("--threads", type=int, help="Default: the usable cores.")
def main(mnist, only, keep, threads):
    with tempfile.TemporaryDirectory() as scratch:
        folder = keep or Path(scratch)
        folder.mkdir(parents=True, exist_ok=True)
        print_header("Run", "Test images", "Goal", "")
        for name in only or RUNS:
            RUNS[name](mnist, folder, [f"--trainer_count={threads}"] if threads else [])


if __name__ == "__main__":
    main()
