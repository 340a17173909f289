"""The data layer and its parsers, as a source of images."""

import math
import os
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from paddle_lite.config.singa.blocks import Block
from paddle_lite.config.singa.net import NetDraft
from paddle_lite.data.files import files_of
from paddle_lite.data.images.files import image_shape, read_images
from paddle_lite.data.images.singa_shard import read_mean
from paddle_lite.job import DataSource, Layer

PARSERS = ("kLabel", "kMnist", "kRGBImage")
_ANY_LABEL = 2**31  # until a softmax says how many classes there are


class Inputs:
    """`data` has each phase's kShardData layer, and `given` the files that replace some of the shards."""

    def __init__(self, data: Mapping[str, Block], given: Mapping[str, Sequence[str]]) -> None:
        self._confs = {phase: layer["sharddata_conf"] for phase, layer in data.items()}
        self._given = given

    def _entries(self, phase: str) -> tuple[str, ...]:
        shard = os.path.join(self._confs[phase]["path"], "shard.dat")
        return tuple(self._given.get(phase) or [shard])

    def _is_present(self, phase: str) -> bool:
        return bool(self._given.get(phase)) or os.path.exists(self._entries(phase)[0])

    def _paths(self, phase: str) -> list[str]:
        if not self._is_present(phase):
            raise self._confs[phase].error(
                f"there is no {self._entries(phase)[0]} (the working directory is {os.getcwd()}); create it, "
                "or give MNIST's IDX or CIFAR-10's binary files with --train_data and --test_data",
                "path",
            )
        return files_of(DataSource("images", self._entries(phase)))

    @cached_property
    def _shape(self) -> tuple[int, ...]:
        """Testing alone needs no training data."""
        return image_shape(self._paths(next(filter(self._is_present, self._confs), "train")))

    def source(self, phase: str, net: NetDraft, batches: int) -> DataSource:
        """Also adds the parsers to the net."""
        images = {}
        for name, block in net.blocks.items():
            if block["type"] not in PARSERS:
                continue
            if net.blocks[net.sources(block, 1)[0]]["type"] != "kShardData":
                raise block.error(f"layer {name!r} must read the kShardData layer", "srclayers")
            if block["type"] == "kLabel":
                net.labels.append(name)
                net.layers[name] = Layer(name, "data", _ANY_LABEL)
                continue
            images[name] = _gray(block["mnist_conf"]) if block["type"] == "kMnist" else self._colour(block)
            side = images[name].get("crop")
            net.add(name, "data", (self._shape[0], side, side) if side else self._shape)
        options = {
            "images": images,
            "labels": net.labels,
            "shape": list(self._shape),
            "order": "cycle",
            "batches": batches,
            "batch_size": net.batch_size,
            "skip": self._confs[phase].whole("random_skip", 0),
        }
        return DataSource("images", self._entries(phase), options=options)

    def _colour(self, block: Block) -> dict[str, Any]:
        conf = block["rgbimage_conf"]
        view = {
            "scale": conf.number("scale") or 1.0,
            "crop": conf.whole("cropsize", 0),
            "mirror": conf["mirror"],
        }
        if view["crop"] > min(self._shape[1:]):
            raise conf.error(f"cropsize is {view['crop']}, but the images are {self._shape}", "cropsize")
        if not (path := conf["meanfile"]):
            return view
        if not os.path.exists(path) and self._given.get("train"):
            return view | {"mean": self._training_mean}
        mean = read_mean(path)
        if len(mean) != math.prod(self._shape):
            raise conf.error(f"{path} has {len(mean)} values, but the images are {self._shape}", "meanfile")
        return view | {"mean": mean.tolist()}

    @cached_property
    def _training_mean(self) -> list[float]:
        """What the tool that makes a shard would have written beside it."""
        total, count, paths = np.zeros(self._shape), 0, self._paths("train")
        for images in (images for path in paths for images in read_images(paths, path)):
            if images.pixels.shape[1:] == self._shape:  # the reader refuses the others, by name
                total += images.pixels.sum(axis=0, dtype=np.float64)
                count += len(images.pixels)
        return list((total / count).ravel().tolist())


def _gray(conf: Block) -> dict[str, Any]:
    if abs(conf.number("norm_a")) < 1e-30:
        raise conf.error("norm_a divides the pixels, so it cannot be 0", "norm_a")
    return {"scale": 1 / conf["norm_a"], "shift": conf.number("norm_b")}
