"""Writes SINGA's jobs and files, byte by byte and without protobuf."""

import struct
from pathlib import Path

import numpy as np

SGD = "type: kSGD learning_rate { type: kFixed base_lr: 0.1 }"
GAUSSIAN = "init { type: kGaussian std: 0.3 }"


def varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def whole(field, number):
    return varint(field << 3) + varint(number)


def sized(field, data):
    return varint(field << 3 | 2) + varint(len(data)) + data


def shard_bytes(images, labels):
    records = []
    for number, (image, label) in enumerate(zip(images, labels, strict=True)):
        shape = b"".join(whole(1, side) for side in image.shape)
        value = sized(
            5, shape + whole(2, int(label)) + sized(3 if image.dtype == np.uint8 else 4, image.tobytes())
        )
        records.append(struct.pack("<Q8sQ", 8, b"%08d" % number, len(value)) + value)
    return b"".join(records)


def write_shard(folder, images, labels):
    Path(folder).mkdir(exist_ok=True)
    Path(folder, "shard.dat").write_bytes(shard_bytes(images, labels))


def checkpoint_bytes(parameters, step=0):
    blobs = (
        b"".join(whole(1, side) for side in np.shape(values)) + sized(2, np.float32(values).tobytes())
        for values in parameters.values()
    )
    names = b"".join(sized(4, name.encode()) for name in parameters)
    return whole(3, step) * len(parameters) + names + b"".join(sized(5, blob) for blob in blobs)


def _fields(data):
    def number():
        nonlocal at
        value = shift = 0
        while True:
            value, shift, at = value | (data[at] & 127) << shift, shift + 7, at + 1
            if data[at - 1] < 128:
                return value

    at, found = 0, {}
    while at < len(data):
        tag, value = number(), number()
        if tag & 7 == 2:
            value, at = data[at : at + value], at + value
        found.setdefault(tag >> 3, []).append(value)
    return found


def read_checkpoint(path):
    fields = _fields(Path(path).read_bytes())
    return {
        name.decode(): np.frombuffer(blob[2][0], np.float32).reshape(blob[1])
        for name, blob in zip(fields[4], map(_fields, fields[5]), strict=True)
    }


def layer(name, kind, sources, more=""):
    listed = " ".join(f'srclayers: "{source}"' for source in sources.split())
    return f'layer {{ name: "{name}" type: {kind} {listed} {more} }}\n'


def params(*names, init=GAUSSIAN):
    return " ".join(f'param {{ name: "{name}" {init} }}' for name in names)


def dense(name, source, size, parameters, conf=""):
    return layer(
        name, "kInnerProduct", source, f"innerproduct_conf {{ num_output: {size} {conf} }} {parameters}"
    )


def classifier(source="image", conf=""):
    loss = layer("loss", "kSoftmaxLoss", "scores label", f"softmaxloss_conf {{ {conf} }}")
    return dense("scores", source, 3, params("w", "b")) + loss


def rbm(source, number, size, conf=""):
    """As in August 2015: the hidden layer owns the weight."""
    alias = f'param {{ name: "w{number}_" share_from: "w{number}" }}'
    hidden = f"rbmhid_conf {{ hid_dim: {size} {conf} }} {params(f'w{number}', f'rb{number}2')}"
    visible = layer("visible", "kRBMVis", f"{source} hidden", f"{alias} {params(f'rb{number}1')}")
    return visible + layer("hidden", "kRBMHid", "visible", hidden)


def write_job(
    layers, *, steps=4, updater=SGD, top="", alg="alg: kBP", cluster="", workspace="work", batch=8, **data
):
    """In the working directory, for the shards `train` and `test`."""
    parser = data.get("parser", ("kMnist", "mnist_conf { norm_a: 127.5 norm_b: 1 }"))
    train = f'sharddata_conf {{ path: "train" batchsize: {batch} {data.get("skip", "")} }} exclude: kTest'
    Path("job.conf").write_text(
        f'name: "job"\ntrain_steps: {steps}\n{top}\ntrain_one_batch {{ {alg} }}\nupdater {{ {updater} }}\n'
        f'cluster {{ workspace: "{workspace}" {cluster} }}\nneuralnet {{\n'
        + layer("data", "kShardData", "", train)
        + layer("data", "kShardData", "", 'sharddata_conf { path: "test" batchsize: 5 } exclude: kTrain')
        + layer("image", parser[0], "data", parser[1])
        + layer("label", "kLabel", "data")
        + f"{layers}}}\n"
    )
    return "job.conf"


def step_file(step, workspace="work"):
    return read_checkpoint(f"{workspace}/checkpoint/step{step}-worker0.bin")
