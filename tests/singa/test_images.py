"""Image files, and the shipped configs and pictures that use them."""

import gzip
import os
import struct
import subprocess
from pathlib import Path

import numpy as np
import pytest
from support.command import COMMAND, run_command
from support.singa import classifier, shard_bytes, sized, write_job, write_shard

import paddle_lite as pl
import paddle_lite.configs
from paddle_lite.config.load import load_config
from paddle_lite.data.sources import open_source
from paddle_lite.errors import DataError

RANDOM = np.random.default_rng(1)
COLOUR, LABELS = RANDOM.integers(256, size=(6, 3, 32, 32), dtype=np.uint8), np.arange(6, dtype=np.uint8) % 3
GRAY = COLOUR[:, 0]


def idx(values, count=None):
    return (
        struct.pack(f">I{values.ndim}I", 0x800 + values.ndim, count or len(values), *values.shape[1:])
        + values.tobytes()
    )


def first_batch(*files, training=True):
    job = load_config("job.conf", {}, train_data=files).job
    batch = next(open_source(job.train_data, job, training=training, seed=1).batches(0))
    return batch.slots["image"].values, batch.slots["label"].ids


def test_a_record_is_as_singa_writes_it():
    start = "0800000000000000 3030303030303030 1c03000000000000 2a9906 081c081c 1005 1a9006"
    assert shard_bytes(np.zeros((1, 28, 28), np.uint8), [5]) == bytes.fromhex(start) + bytes(784)


@pytest.mark.parametrize(
    "files", [(), ("floats/shard.dat",), ("a-images-idx3.gz",), ("a-*",), ("a-labels-idx1.gz", "b")]
)
def test_shards_and_idx_files_give_the_same(files):
    write_shard("train", GRAY, LABELS)
    write_shard("floats", GRAY.astype(np.float32), LABELS)
    Path("a-images-idx3.gz").write_bytes(gzip.compress(idx(GRAY)))
    Path("a-labels-idx1.gz").write_bytes(gzip.compress(idx(LABELS)))
    Path("b").write_bytes(idx(GRAY))
    write_job(classifier())
    (images, labels), order = first_batch(*files), [0, 1, 2, 3, 4, 5, 0, 1]
    np.testing.assert_allclose(images, GRAY[order].reshape(8, -1) / 127.5 - 1, atol=1e-6)
    assert labels.tolist() == LABELS[order].tolist()


@pytest.mark.parametrize("has_mean_file", [True, False])
def test_cifar_with_a_mean_crops_and_flips(has_mean_file):
    Path("batch.bin").write_bytes(np.column_stack([LABELS, COLOUR.reshape(6, -1)]).tobytes())
    mean = np.float32(COLOUR[0] / 2 if has_mean_file else COLOUR.mean(axis=0))
    if has_mean_file:
        Path("mean.bin").write_bytes(sized(4, mean.tobytes()))
    conf = 'rgbimage_conf { meanfile: "mean.bin" scale: 0.5 cropsize: 30 mirror: true }'
    write_job(classifier(), parser=("kRGBImage", conf), batch=600)
    centred = (COLOUR - mean) * 0.5
    tested = first_batch("batch.bin", training=False)[0][:6]
    np.testing.assert_allclose(tested, centred[:, :, 1:31, 1:31].reshape(6, -1), atol=1e-4)
    trained = first_batch("batch.bin")[0].reshape(100, 6, 3, 30, 30)
    crops = [
        centred[:, :, y : y + 30, x : x + 30][..., ::way]
        for y in range(3)
        for x in range(3)
        for way in (1, -1)
    ]
    matches = np.array([abs(trained - crop).max(axis=(2, 3, 4)) < 1e-4 for crop in crops])
    assert (matches.sum(axis=0) == 1).all()
    assert matches.any(axis=(1, 2)).all()


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("images", idx(GRAY, 2**32 - 1), "too short for the 4,294,967,295 images"),
        ("images", struct.pack(">4I", 0x803, 1, 2**31, 2**31), "claims images of"),
        ("images", idx(GRAY), "has no labels"),
        ("images", b"", "no images"),
        ("batch.bin", bytes(3074), "CIFAR-10"),
        ("shard.dat", struct.pack("<Q", 2**60), "record 1 claims"),
        ("shard.dat", shard_bytes(GRAY, LABELS + 1), "image 3: the label 3 is not one of the model's 3"),
        ("shard.dat", shard_bytes([GRAY[0], GRAY[0, 1:]], [0, 0]), "image 2: it is"),
    ],
    ids=range(8),
)
def test_bad_files(name, content, message):
    Path(name).write_bytes(content)
    with pytest.raises(DataError, match=message):
        pl.train(write_job(classifier()), train_data=name)


def test_a_shard_that_was_cut_short_is_refused():
    Path("train/shard.dat").write_bytes(shard_bytes(GRAY, LABELS)[:-1])
    with pytest.raises(DataError, match="record 6 is empty or cut short"):
        pl.train(write_job(classifier()))


@pytest.fixture
def digits(shared_data):
    """The first 300 test images, under the names of both parts."""
    Path("mnist").mkdir()
    for kind, header, shape in (("images-idx3", 16, (-1, 28, 28)), ("labels-idx1", 8, -1)):
        content = gzip.decompress((shared_data / "mnist" / f"t10k-{kind}-ubyte.gz").read_bytes())
        for part in ("train", "t10k"):
            values = np.frombuffer(content[header:], np.uint8).reshape(shape)[:300]
            Path(f"mnist/{part}-{kind}-ubyte").write_bytes(idx(values))


@pytest.mark.parametrize("config", ["mnist_mlp", "mnist_conv"])
def test_shipped_classifiers_learn(digits, config):
    result = pl.train(
        config, train_data="mnist/train-*", test_data="mnist/t10k-*", num_passes=5, saving_period=9
    )
    assert result.test.evaluators["classification_error_evaluator"] < 0.25
    assert pl.load(result.checkpoint).predict("mnist/t10k-images-idx3-ubyte").shape == (300, 10)


def test_the_script_pretrains_an_autoencoder_that_can_be_drawn(digits):
    pytest.importorskip("matplotlib")
    from paddle_lite.reports.pictures import draw_filters, draw_reconstructions
    from paddle_lite.serving.saved import SavedModel

    script = Path(paddle_lite.configs.__file__).with_name("pretrain_mnist.sh")
    path = os.pathsep.join([str(Path(COMMAND).parent), os.environ["PATH"]])
    subprocess.run(
        ["sh", script, "mnist", "m", "--num_passes=1"], env=os.environ | {"PATH": path}, check=True
    )
    first, unrolled, images = (
        SavedModel("m/rbm1"),
        SavedModel("m/autoencoder"),
        "mnist/t10k-images-idx3-ubyte",
    )
    assert (SavedModel("m/rbm4").values("w1") == first.values("w1")).all()
    assert abs(unrolled.values("decoder_w1") - first.values("w1")).max() < 0.01  # two small steps

    second_filter = first.values("w1")[:, 1].reshape(28, 28)
    drawn = draw_filters(first).axes[0].images[0].get_array()[:28, 29:57, 0]
    np.testing.assert_allclose(drawn, 0.5 + 0.5 * second_filter / abs(second_filter).max(), atol=1e-6)
    drawn = draw_reconstructions(unrolled, [images]).axes[0].images[0].get_array()[29:57, :28, 0]
    np.testing.assert_allclose(drawn.ravel(), pl.load("m/autoencoder").predict(images)[0], atol=1e-4)
    run_command("plot", "m/rbm1", "--filters")
    assert Path("filters.png").read_bytes().startswith(b"\x89PNG")
