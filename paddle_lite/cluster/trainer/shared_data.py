"""Finds out whether a job's trainers have the same data, of which each then takes a share."""

import glob
import os
import re
import zlib
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple, Self

from paddle_lite.data.batch import Batch
from paddle_lite.data.batch_digest import digest
from paddle_lite.data.files import entries_of
from paddle_lite.errors import ConfigError
from paddle_lite.job import DataSource

_SAMPLED_BYTES = 1 << 16


class DataChecksums(NamedTuple):
    """CRC-32s of one trainer's data."""

    first_batch: int
    file_sizes: int
    provider_input: int | None  # None for a built-in reader, which always reads the same files alike

    @classmethod
    def of(cls, source: DataSource, first_batch: Batch) -> Self:
        entries = [entry.strip() for entry in entries_of(source)]
        paths = [path for entry in entries for path in sorted({entry, *glob.glob(entry, recursive=True)})]
        files = list(filter(os.path.isfile, paths))
        provider_input = None
        if source.format in ("provider", "legacy_provider"):
            arguments = _described(source.provider_args)
            provider_input = _checksum([entries, source.options, arguments, list(map(_sample, files))])
        return cls(digest(first_batch), _checksum(list(map(os.path.getsize, files))), provider_input)


def is_shared(checksums: Sequence[DataChecksums | None], split_data: str, role: str) -> bool:
    """Whether the trainers split one data set. `checksums` has each trainer's, or None for a stream."""
    known = [each for each in checksums if each]
    if len(known) == len(checksums):
        if len({(each.first_batch, each.file_sizes) for each in known}) == 1:
            return True
        if known[0].provider_input is not None and len({each[1:] for each in known}) == 1:
            raise ConfigError(
                "the provider has the same entries and arguments on every trainer, but gives them "
                f"different {role} samples, which cannot be shared out. If it draws random numbers, call the "
                "functions of `random` or `numpy.random`, which are seeded for you, or give its own "
                "generator a seed. If it uses hash() or a set's order, set PYTHONHASHSEED=0. If each trainer "
                "has data of its own, pass --split_data=0"
            )
    if split_data == "1" and known:
        raise ConfigError(
            f"--split_data=1, but the trainers' {role} data differs in its first batch or file sizes; "
            "give them the same files, or pass --split_data=0"
        )
    return split_data == "1"


def _checksum(value: object) -> int:
    return zlib.crc32(ascii(value).encode())


def _described(value: object) -> str:
    """Its text, without the addresses of objects, which differ between processes."""
    return re.sub(r" at 0x[0-9a-fA-F]+", "", ascii(value))


def _sample(path: str) -> int:
    """A checksum of the file's two ends, which tells apart hosts' own files with one name and one size."""
    with suppress(OSError), open(path, "rb") as file:  # the provider reports a file that it cannot read
        head = file.read(_SAMPLED_BYTES)
        file.seek(max(os.path.getsize(path) - _SAMPLED_BYTES, 0))
        return zlib.crc32(head + file.read(_SAMPLED_BYTES))
    return 0
