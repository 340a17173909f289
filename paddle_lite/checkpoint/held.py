"""A checkpoint that is held in memory. It has the files of any other, so the same code loads it."""

import errno
import io
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import field
from pathlib import Path, PurePosixPath
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any, BinaryIO, TypeVar, cast

from paddle_lite.job.entries import InMemory
from paddle_lite.records import record

if TYPE_CHECKING:
    from paddle_lite.checkpoint.manifest import Manifest

Value = TypeVar("Value")


class Lazy(Mapping[str, Value]):
    """Each value comes from a function, which is called at its first use and then let go."""

    def __init__(self, makers: Mapping[str, Callable[[], Value]]) -> None:
        self._entries: dict[str, Any] = dict(makers)

    def __getitem__(self, name: str) -> Value:
        if callable(entry := self._entries[name]):
            entry = self._entries[name] = entry()
        return cast(Value, entry)

    def __contains__(self, name: object) -> bool:
        return name in self._entries

    def __iter__(self) -> Iterator[str]:
        return iter(self._entries)

    def __len__(self) -> int:
        return len(self._entries)

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)


@record
class HeldPath:
    """A place in such a checkpoint, with as much of `Path` as readers of checkpoints use."""

    files: Mapping[str, bytes] = field(hash=False, repr=False)
    title: str
    manifest: "Manifest | None" = field(default=None, compare=False, repr=False)  # if it need not be read
    within: PurePosixPath = PurePosixPath()

    def __truediv__(self, name: str) -> "HeldPath":
        return HeldPath(self.files, self.title, within=self.within / name)

    def __str__(self) -> str:
        return f"{self.title / self.within} in memory"

    @property
    def name(self) -> str:
        return self.within.name

    def resolve(self) -> "HeldPath":
        return self

    def is_file(self) -> bool:
        return str(self.within) in self.files

    def is_dir(self) -> bool:
        return any(self.within in PurePosixPath(name).parents for name in self.files)

    def exists(self) -> bool:
        return self.is_file() or self.is_dir()

    def read_bytes(self) -> bytes:
        if not self.is_file():
            raise FileNotFoundError(errno.ENOENT, "there is no such file")
        return self.files[str(self.within)]

    def stat(self) -> SimpleNamespace:
        return SimpleNamespace(st_size=len(self.read_bytes()))

    def open(self, mode: str) -> BinaryIO:
        file = io.BytesIO(self.read_bytes())  # It shares the bytes.
        file.name = str(self)
        return file


def held_path(title: str, files: Iterable[tuple[str, bytes]]) -> Path:
    """The checkpoint that has those files, to pass wherever one is read."""
    return cast(Path, HeldPath(dict(files), title))


def is_held(checkpoint: object) -> bool:
    """Whether the checkpoint lies in memory."""
    return isinstance(checkpoint, HeldPath)


def path_of(entry: str) -> Path:
    """The checkpoint or save_dir that a job's `init_model_path` stands for."""
    return cast(Path, entry.contents) if isinstance(entry, InMemory) else Path(entry)
