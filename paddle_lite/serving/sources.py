"""What is to be scored: every row of some files, in order."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from paddle_lite.checkpoint.layout import DONE, MANIFEST, METRICS
from paddle_lite.data.file_reader import Rows
from paddle_lite.data.files import is_stream, matches
from paddle_lite.data.providers.reader import ProviderReader
from paddle_lite.data.sources import open_for_scoring
from paddle_lite.data.tabular.encoding import TableRows
from paddle_lite.data.tabular.shifted_columns import check_values_belong
from paddle_lite.errors import ConfigError
from paddle_lite.job import DataSource
from paddle_lite.serving.jobs import has_user_layers, run_config
from paddle_lite.serving.saved import SavedModel
from paddle_lite.serving.scorer import Scorer


def declare_user_layers(saved: SavedModel, config: str, config_args: str) -> None:
    """Runs the config that the caller named, if the model has layer types that are not built in."""
    if config and has_user_layers(saved.job):
        run_config(config, config_args, model=saved.path)


def rows_to_score(
    scorer: Scorer, paths: Sequence[str], config: str = "", config_args: str = ""
) -> Iterator[Rows]:
    """Opens the files. Only a config that the caller names may lead to a provider, never the checkpoint."""
    job = scorer.reading_job
    source = job.train_data or job.test_data
    if source is not None and not _is_provider(source):
        if (config or config_args) and not has_user_layers(job):
            raise ConfigError("this model knows how to read its data; leave out --config and --config_args")
        reader = open_for_scoring(job, paths, scorer.saved.setup.classes, scorer.saved.setup.layout)
        scorer.check_inputs(reader.slots)
        return _in_their_columns(reader.rows(), scorer)
    if not config:
        raise ConfigError(
            "this model's data came from a Python provider, and nothing that a checkpoint names is run; "
            "pass the --config that names the provider"
        )
    job = run_config(config, config_args, paths)
    if job.test_data is None or not _is_provider(job.test_data):
        raise ConfigError(f"{config} names no provider; use the config that the model was trained with")
    provider = ProviderReader(job.test_data, job, training=False, seed=scorer.saved.setup.seed)
    for name, slot in scorer.slots.items():
        if (given := provider.slots.get(name)) != slot:
            raise ConfigError(
                f"data layer {name!r} got {slot} in training, but {provider.description} gives {given}; "
                "use the config and --config_args that the model was trained with"
            )
    return map(Rows, provider.every_sample())


def _in_their_columns(pieces: Iterator[Rows], scorer: Scorer) -> Iterator[Rows]:
    """Checks the top of each file that has no header."""
    checked = None
    for rows in pieces:
        if isinstance(rows, TableRows) and rows.block.by_position and rows.encoder is not checked:
            check_values_belong(rows, scorer.knows)
            checked = rows.encoder
        yield rows


def check_can_reread(paths: Sequence[str]) -> None:
    """Refuses a pipe."""
    with suppress(OSError):  # The reader reports a missing file, and a provider's entry need not be one.
        if any(is_stream(path) for entry in paths for path in matches(entry)):
            raise ConfigError(
                "the strongest features are found by reading the data twice, so it cannot be a pipe"
            )


def check_output(output: Path, paths: Sequence[str]) -> None:
    """Predictions must replace neither the data nor a part of a model."""
    if output.suffix in (".gz", ".bz2", ".xz", ".zst", ".lz4", ".zip"):
        raise ConfigError(
            "--output does not compress; write Parquet, or pipe standard output to a compressor"
        )
    target = output.resolve()
    in_checkpoint = any(
        (folder / MANIFEST).is_file() and (folder / DONE).is_file() for folder in target.parents
    )
    if in_checkpoint or (target.name == METRICS and target.exists()):
        raise ConfigError(
            f"--output={output} lies inside the model's checkpoint or its log; choose another path"
        )
    if target in (Path(path).resolve() for entry in paths for path in matches(entry)):
        raise ConfigError(f"--output={output} would replace the data; choose another path")


def _is_provider(source: DataSource) -> bool:
    return source.format in ("provider", "legacy_provider")
