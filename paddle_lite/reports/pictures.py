"""Pictures of what a model makes of images: its first layer's filters, and its reconstructions."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from paddle_lite.arrays import Array
from paddle_lite.data.samples import between
from paddle_lite.errors import ConfigError, DataError
from paddle_lite.job import Job
from paddle_lite.nn.layer import type_of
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
    name, source, filters = _first_filters(saved)
    tiles = filters[:_MOST_FILTERS] if filters.ndim == 4 else _as_images(filters[:_MOST_FILTERS], source)
    largest = np.abs(tiles).max(axis=(1, 2, 3), keepdims=True)
    tiles = 0.5 + 0.5 * tiles / np.where(largest, largest, 1)
    return _mosaic(tiles, math.ceil(math.sqrt(len(tiles))), f"Filters of {name}")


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


def _first_filters(saved: SavedModel) -> tuple[str, str, Array]:
    """The first layer that filters dense data, that data's layer, and the filters."""
    images = {name for name, slot in saved.setup.slots.items() if slot.kind == "dense"}
    for layer in saved.job.layers:
        if (found := type_of(layer).filters(layer, saved.values)) and found[0] in images:
            return layer.name, *found
    raise ConfigError(f"{saved.path} has no filters: no fc or convolution layer reads dense data")


def _reconstruction(job: Job) -> tuple[str, str]:
    """The layer that a cost compares with an input of the model, and that input."""
    before_costs = [each for each in job.layers if each.name not in job.outputs and not type_of(each).is_cost]
    fed = {source.layer for layer in before_costs for source in layer.inputs}
    for cost in job.layers:
        target = next(iter(cost.references), "")
        if cost.name in job.outputs and not type_of(cost).is_contrastive and target in fed & set(job.inputs):
            return cost.prediction, target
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
