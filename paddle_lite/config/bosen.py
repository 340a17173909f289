"""What the configs for Petuum Bösen's apps share: their parameter, partition and output files."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from paddle_lite.config.draft import LayerOutput, current
from paddle_lite.config.low_level.program import get_config_arg
from paddle_lite.data.files import files_of
from paddle_lite.errors import ConfigError, suggest_or_list
from paddle_lite.job import DataSource, Evaluator, Every, Job, OutputFile, Report

_LARGEST_FILE = 1 << 20


def count(text: str) -> int:
    """a whole number, 1 or more"""
    if not 1 <= int(text) < 2**53:
        raise ValueError
    return int(text)


def counts(text: str) -> list[int]:
    """whole numbers, each 1 or more"""
    return [count(word) for word in text.split() or [text]]


def amount(text: str) -> float:
    """a number, 0 or more"""
    if not 0 <= float(text) < math.inf:
        raise ValueError
    return float(text)


def required_file(argument: str) -> str:
    """The path that this key of --config_args gives, which may not be left out."""
    if not (path := get_config_arg(argument, str)):
        raise ConfigError(f"name the file with --config_args={argument}=PATH")
    return str(path)


def _lines(path: str) -> Iterator[tuple[str, str]]:
    """The place and text of each line that is not blank."""
    try:
        with open(path, encoding="utf-8-sig") as file:
            text = file.read(_LARGEST_FILE + 1)
    except OSError as error:
        raise ConfigError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise ConfigError(f"{path} is not UTF-8 text; save it as UTF-8") from None
    if len(text) > _LARGEST_FILE:
        raise ConfigError(
            f"{path} is larger than the limit of {_LARGEST_FILE >> 20} MiB; is it the right file?"
        )
    return ((f"{path}:{n}", line.strip()) for n, line in enumerate(text.split("\n"), 1) if line.strip())


def read_parafile(
    kinds: Mapping[str, Callable[[str], Any]], optional: tuple[str, ...] = ()
) -> dict[str, Any]:
    """The `name: value` lines of the `parafile`. Messages quote a kind's docstring."""
    path, values = required_file("parafile"), {}
    for place, line in _lines(path):
        name, _, text = (part.strip() for part in line.partition(":"))
        if name not in kinds:
            hint = suggest_or_list(name, kinds, "each line is `name: value`, for")
            raise ConfigError(f"{place}: unknown parameter {name[:60]!r}{hint}")
        if name in values:
            raise ConfigError(f"{place}: {name} is given twice")
        try:
            values[name] = kinds[name](text)
        except ValueError:
            raise ConfigError(f"{place}: {name} must be {kinds[name].__doc__}, not {text[:60]!r}") from None
    if missing := [name for name in kinds if name not in values and name not in optional]:
        raise ConfigError(f"{path} lacks {', '.join(missing)}")
    return values


def read_partitions(path: str) -> list[tuple[str, int]]:
    """Each client's data file and its number of examples."""
    partitions = []
    for place, line in _lines(path):
        try:
            file, examples = line.rsplit(maxsplit=1)
            partitions.append((file, count(examples)))
        except ValueError:
            raise ConfigError(f"{place}: expected a data file, a tab and its number of examples") from None
    if not partitions:
        raise ConfigError(f"{path} lists no data files")
    return partitions


def evaluate_loss(cost: LayerOutput, scale: float) -> None:
    """Logs the cost times `scale` as the job's first evaluator, named "loss"."""
    evaluator = Evaluator("loss", "sum", (cost.name,), {"scale": scale})
    current().finishers.append(lambda job: replace(job, evaluators=(evaluator, *job.evaluators)))


def report_loss(line: str, when: Every, samples: int, *, before_step: bool = False) -> None:
    """Logs the loss of that many samples, drawn from the training data."""

    def finish(job: Job) -> Job:
        if job.train_data is None:
            return job
        data = replace(job.train_data, options=job.train_data.options | {"samples": samples})
        return replace(job, reports=(*job.reports, Report("sample", line, when, before_step, data)))

    current().finishers.append(finish)


def write_parameters(argument: str, form: Any, *names: str) -> None:
    """Writes those parameters, when the job ends, to the file that `argument` names, if it is given."""
    if path := get_config_arg(argument, str):
        current().finishers.append(
            lambda job: replace(job, output_files=(*job.output_files, OutputFile(path, form, names)))
        )


def write_predictions(layer: str) -> None:
    """Writes that layer's classes beside each test file, or if there is none, each training file."""

    def finish(job: Job) -> Job:
        if (source := job.test_data or job.train_data) is None:
            return job
        files = [
            OutputFile(f"{path}.prediction", "classes", (layer,), _in_order(source, path))
            for path in files_of(source)
        ]
        return replace(job, output_files=(*job.output_files, *files))

    current().finishers.append(finish)


def write_features(path: str, layer: str) -> None:
    """Writes that layer's values for the training file as libsvm, with the labels that lie beside it."""

    def finish(job: Job) -> Job:
        if job.train_data is None or len(job.train_data.files) != 1:
            raise ConfigError(f"writing {path} needs one file of training data")
        (file,) = job.train_data.files
        if not (labels := Path(file).with_suffix(".labels")).is_file():
            raise ConfigError(f"writing {path} needs the labels of {file}, but there is no {labels}")
        data = _in_order(job.train_data, file, labels=str(labels))
        return replace(
            job, output_files=(*job.output_files, OutputFile(path, "libsvm", ("label", layer), data))
        )

    current().finishers.append(finish)


def _in_order(source: DataSource, path: str, **options: Any) -> DataSource:
    return replace(source, files=(path,), options=source.options | {"order": None} | options)
