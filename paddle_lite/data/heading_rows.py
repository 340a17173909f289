"""Evidence that a row of text heads the rows below it, where no column's type would show that."""

import re
from collections.abc import Collection, Sequence

Row = Sequence[str]

_FEWEST_ROWS_BELOW = 3
_DIGIT = re.compile(r"[0-9]")
_BRACKETED = re.compile(r"\(.*\)|\[.*\]")


def echoes_names(row: Row, below: Sequence[Row], names: Sequence[str]) -> bool:
    """Whether half of the cells are their column's name, or a form of it such as `userId`."""

    def echoes(cell: str, name: str) -> bool:
        return bool(re.fullmatch(rf"{re.escape(name)}(s|[ _.-]?(id|name|code|key))?", cell, re.IGNORECASE))

    count = sum(
        echoes(row[i], name) and not any(echoes(other[i], name) for other in below)
        for i, name in enumerate(names)
    )
    return 2 * count >= len(names) > 1


def looks_like_header(row: Row, below: Sequence[Row], missing: Collection[str]) -> bool:
    """One word among codes may be a value, such as `guest`. A row with two and no code is unlikely to be."""
    return _words_over_codes(row, below, missing) > 1


def looks_like_units(row: Row, below: Sequence[Row], missing: Collection[str], read: Collection[int]) -> bool:
    """`read` holds the places of the columns in use."""
    filled = [i for i, cell in enumerate(row) if cell not in ("", "-")]
    if len(filled) > 1 and below and all(_only_this_is_bracketed(row, below, i) for i in filled):
        return True
    return _words_over_codes(row, below, missing) > any(i in filled for i in read)


def _only_this_is_bracketed(row: Row, below: Sequence[Row], place: int) -> bool:
    return bool(_BRACKETED.fullmatch(row[place])) and not any(_BRACKETED.match(x[place]) for x in below)


def _words_over_codes(row: Row, below: Sequence[Row], missing: Collection[str]) -> int:
    """In a row with no digit. A code is a number, or one word with a digit in it."""
    if len(below) < _FEWEST_ROWS_BELOW or any(map(_DIGIT.search, row)):
        return 0
    return sum(
        cell not in ("", "-", *missing) and all(_DIGIT.search(x[i]) and " " not in x[i] for x in below)
        for i, cell in enumerate(row)
    )
