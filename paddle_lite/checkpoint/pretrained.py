"""Starting weights that are gathered by name from other models."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from paddle_lite.checkpoint.choice import choose
from paddle_lite.checkpoint.files import verify
from paddle_lite.checkpoint.load import open_model, read_keys, saved_shapes
from paddle_lite.checkpoint.parameter_file import load_parameter
from paddle_lite.data.text.word_vectors import read_vectors
from paddle_lite.errors import CheckpointError, ConfigError
from paddle_lite.job import Job, Parameter, Pretrained
from paddle_lite.job.columns import word_feature
from paddle_lite.log import Log
from paddle_lite.tables.key_index import KeyIndex, entries_of
from paddle_lite.tables.store import CheckpointStore


def load_pretrained(
    pretrained: Pretrained, store: CheckpointStore, parameters: Sequence[Parameter], log: Log
) -> None:
    """Gives each parameter the weights of the last model that has its name, or else leaves it as it is."""
    renamed = dict(pretrained.renamed)
    waiting = {parameter: renamed.get(parameter.name, parameter.name) for parameter in parameters}
    for path in map(Path, reversed(pretrained.paths)):
        if path.is_dir():
            with (chosen := choose(path)).staying():
                loaded = _load_checkpoint(chosen.path, store, waiting)
        else:
            loaded = _load_file(path, store, waiting)
        log.info(f"Took {', '.join(each.name for each in loaded) or 'nothing'} from {path}")
        waiting = {parameter: name for parameter, name in waiting.items() if parameter not in loaded}
    for parameter, name in waiting.items():
        if parameter.name in pretrained.required:
            where = f"none of {', '.join(pretrained.paths)}" if pretrained.paths else "no model to start from"
            raise ConfigError(
                f"parameter {parameter.name!r} has no initial values of its own, and {where} has {name!r}; "
                "initialise it, or name a checkpoint that has it"
            )


def pretrained_key_rules(job: Job) -> int:
    """The rules that made the keys of the job's pretrained tables, or else its own."""
    renamed = dict(job.pretrained.renamed)
    waiting = {renamed.get(each.name, each.name) for each in job.parameters if each.keyed}
    found = {}
    for path in map(Path, reversed(job.pretrained.paths)):
        if waiting and path.is_dir():
            chosen = choose(path)
            with chosen.staying():
                manifest = open_model(chosen.path)
            if manifest and (taken := waiting & {each.name for each in manifest.setup.job.parameters}):
                found[manifest.setup.job.key_rules], waiting = path, waiting - taken
    if len(found) > 1:
        raise CheckpointError(
            f"the keys of {' and '.join(map(str, found.values()))} follow different rules; retrain the older"
        )
    return next(iter(found), job.key_rules)


def _check_shape(path: Path, name: str, saved: tuple[int, ...], parameter: Parameter) -> None:
    if saved != (parameter.rows, parameter.width):
        raise CheckpointError(
            f"{name!r} is {' x '.join(map(str, saved))} in {path}, but the config makes {parameter.name!r} "
            f"{parameter.rows} x {parameter.width}; correct the layer, or rename its parameter"
        )


def _load_checkpoint(path: Path, store: CheckpointStore, wanted: dict[Parameter, str]) -> list[Parameter]:
    manifest = open_model(path)
    shapes = saved_shapes(manifest)
    found = {each: name for each, name in wanted.items() if name in shapes or (path / name).is_file()}
    for parameter, name in found.items():
        if manifest and name in shapes:
            _check_shape(path, name, shapes[name], parameter)
            verify(path / name, manifest.files[name])
        keys = read_keys(path, manifest, name) if parameter.keyed else None
        load_parameter(path / name, store, parameter, keys)
    return list(found)


def _load_file(path: Path, store: CheckpointStore, wanted: dict[Parameter, str]) -> list[Parameter]:
    from paddle_lite.checkpoint.blob_file import read_blobs  # it needs protobuf

    blobs = read_blobs(path)
    found = {parameter: name for parameter, name in wanted.items() if name in blobs}
    for parameter, name in found.items():
        _check_shape(path, name, blobs[name].shape, parameter)
        store.parameter(parameter.name).write(0, blobs[name])
    return list(found)


def load_word_vectors(job: Job, store: CheckpointStore, log: Log) -> None:
    """Adds the words of each .vec file to its table."""
    for table, path in job.pretrained.word_vectors:
        seen = KeyIndex(table)
        for keys, values in read_vectors(path, word_feature(job, table)):
            firsts = np.sort(np.unique(keys, return_index=True)[1])
            new = firsts[seen.find(keys[firsts])[1]]
            seen.add(entries_of(keys[new], np.ones(len(new), np.int32)))
            store.keyed_table(table).append(keys[new], values[new])
        log.info(f"Took the vectors of {len(seen):,} words for {table} from {path}")
