"""Pictures of what a model makes of images: its first layer's filters, and its reconstructions."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from paddle_lite.arrays import Array
from paddle_lite.data.samples import between
from paddle_lite.errors import ConfigError, DataError
from paddle_lite.job import Job, Layer
from paddle_lite.nn.slots import dense
from paddle_lite.reports.figures import new_figure
from paddle_lite.serving.saved import SavedModel
from paddle_lite.serving.scorer import Scorer
from paddle_lite.serving.sources import rows_to_score

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_FILTERS, _MOST_IMAGES = 144, 12


def draw_filters(saved: SavedModel) -> "Figure":
    """Each is scaled to its own largest weight, with 0 as mid-grey."""
    layer = _first_weighted_layer(saved)
    source = layer.inputs[0]
    weights = saved.values(str(source.parameter))
    filters = (weights if layer.type == "conv" or source.projection == "trans_fc" else weights.T)[
        :_MOST_FILTERS
    ]
    if layer.type == "conv":
        tiles = filters.reshape(len(filters), -1, *layer.options["window"])
    else:
        tiles = _as_images(filters, source.layer)
    largest = np.abs(tiles).max(axis=(1, 2, 3), keepdims=True)
    tiles = 0.5 + 0.5 * tiles / np.where(largest, largest, 1)
    return _mosaic(tiles, math.ceil(math.sqrt(len(tiles))), f"Filters of {layer.name}")


def draw_reconstructions(saved: SavedModel, paths: Sequence[str]) -> "Figure":
    """The first images of these files, above what the model makes of them."""
    output, image = _reconstruction(saved.job)
    scorer = Scorer(saved, [output], threads=1)
    if (rows := next(rows_to_score(scorer, paths), None)) is None:
        raise DataError(f"there are no images in {', '.join(paths)}")
    batch = between(rows.batch, 0, min(rows.batch.size, _MOST_IMAGES))
    originals = dense(batch.slots[image])
    values = (np.concatenate([originals, *scorer.scores(batch)]) - originals.min()) / (np.ptp(originals) or 1)
    return _mosaic(_as_images(values.clip(0, 1), image), batch.size, "Images, above their reconstructions")


def _first_weighted_layer(saved: SavedModel) -> Layer:
    images = {name for name, slot in saved.setup.slots.items() if slot.kind == "dense"}
    for layer in saved.job.layers:
        source = layer.inputs[0] if layer.type in ("fc", "mixed", "conv") else None
        if source and source.layer in images and source.projection in (None, "fc", "trans_fc"):
            return layer
    raise ConfigError(f"{saved.path} has no filters: no fc or convolution layer reads dense data")


def _reconstruction(job: Job) -> tuple[str, str]:
    """The layer that a cost compares with an input of the model, and that input."""
    costs = [layer for layer in job.layers if layer.name in job.outputs and layer.type != "rbm"]
    fed = {
        source.layer for layer in job.layers if layer.name not in job.outputs for source in layer.inputs[:1]
    }
    for cost in costs:
        if len(cost.inputs) > 1 and cost.inputs[1].layer in fed & set(job.inputs):
            return cost.inputs[0].layer, cost.inputs[1].layer
    raise ConfigError("the model is not an autoencoder: no cost compares a layer with the model's input")


def _as_images(rows: Array, layer: str) -> Array:
    for channels in (1, 3):
        if channels * (side := math.isqrt(rows.shape[1] // channels)) ** 2 == rows.shape[1]:
            return rows.reshape(-1, channels, side, side)
    raise ConfigError(f"the {rows.shape[1]} values of {layer!r} are not a square image of 1 or 3 channels")


def _mosaic(tiles: Array, columns: int, title: str) -> "Figure":
    """`tiles` is [count, channels, height, width], from 0 to 1. Anything but three channels is drawn grey."""
    if tiles.shape[1] != 3:
        tiles = tiles.mean(axis=1, keepdims=True).repeat(3, axis=1)
    framed = np.pad(tiles, [(0, -len(tiles) % columns), (0, 0), (0, 1), (0, 1)], constant_values=1)
    grid = framed.reshape(-1, columns, *framed.shape[1:]).transpose(0, 3, 1, 4, 2)
    picture = grid.reshape(-1, columns * framed.shape[3], 3)
    figure = new_figure(7, 7 * picture.shape[0] / picture.shape[1] + 0.4)
    axes = figure.add_subplot()
    axes.imshow(picture, interpolation="nearest")
    axes.set_title(title, parse_math=False)
    axes.set_axis_off()
    return figure
