"""Opens the reader that a job's data source names."""

from collections.abc import Sequence

from paddle_lite.data.generated_clicks import GeneratedClicks
from paddle_lite.data.libsvm import LibsvmReader
from paddle_lite.data.provider_reader import ProviderReader
from paddle_lite.data.reader import Reader, layer_size
from paddle_lite.data.simple import SimpleReader
from paddle_lite.errors import ConfigError
from paddle_lite.job import DataSource, Job


def open_source(
    source: DataSource, job: Job, *, training: bool, seed: int, classes: Sequence[float] | None = None
) -> Reader:
    """`classes` are those of the training data's reader, or of a saved model."""
    reader: Reader
    match source.format:
        case "provider" | "legacy_provider":
            reader = ProviderReader(source, job, training=training, seed=seed)
        case "libsvm":
            reader = LibsvmReader(source, job, training=training, seed=seed, classes=classes)
        case "simple":
            reader = SimpleReader(source, job, training=training, seed=seed)
        case "generated_clicks":
            reader = GeneratedClicks(source, job, training=training, seed=seed)
        case unknown:
            raise ConfigError(f"there is no reader for the data format {unknown!r}")
    for name in job.inputs:
        _check_slot(reader, job, name)
    return reader


def _check_slot(reader: Reader, job: Job, name: str) -> None:
    if name not in reader.slots:
        raise ConfigError(
            f"data layer {name!r} gets nothing: {reader.description} gives {list(reader.slots)}"
        )
    slot, size = reader.slots[name], layer_size(job, name)
    if slot.kind == "index":
        # v1 never checked a label layer's size, so it matters only where the ids choose a parameter's rows.
        chooses_rows = any(
            each.layer == name and each.parameter for layer in job.layers for each in layer.inputs
        )
        fits = slot.dim <= size or not chooses_rows
    else:
        fits = slot.dim == size
    if not fits:
        raise ConfigError(
            f"data layer {name!r} has size {size}, but {reader.description} gives it {slot.kind} values of "
            f"dimension {slot.dim}; make the two equal"
        )
