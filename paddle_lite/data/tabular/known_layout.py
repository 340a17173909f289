"""What a model remembers of its training files, so that scoring need not guess at other files."""

from collections.abc import Iterable
from dataclasses import field
from itertools import chain

from paddle_lite.records import mutable_record


@mutable_record
class KnownLayout:
    """It is saved with the model, and holds no value from a row of data."""

    aliases: dict[str, str] = field(default_factory=dict)  # a header's name for a column: the config's name
    separators: list[str] = field(default_factory=list)
    with_decimal_commas: list[str] = field(default_factory=list)  # the separators of such files
    skipped: list[str] = field(default_factory=list)  # digests of what `skip_rows` passed over
    label_like: list[str] = field(default_factory=list)  # columns whose values could all be labels

    def __post_init__(self) -> None:
        texts = chain(self.aliases.values(), *vars(self).values())
        if not all(isinstance(text, str) for text in texts):
            raise TypeError("a layout holds only text")


def add_to(known: list[str], new: Iterable[str]) -> None:
    """Keeps the list sorted, so that the order of reading does not show in a checkpoint."""
    known[:] = sorted({*known, *new})
