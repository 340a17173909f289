"""Rewrites cells so that the kernel, which knows only ASCII, finds Unicode's words and equal values."""

import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from paddle_lite.arrays import Array
from paddle_lite.data.tabular.blocks import CellBlock

_UNSEEN, _IN_WORD, _SPACE, _ALONE, _INVISIBLE = range(5)
_SCRIPTS_WITHOUT_SPACES = (
    *("CJK", "IDEOGRAPHIC", "HIRAGANA", "KATAKANA", "BOPOMOFO", "YI "),
    *("THAI", "LAO", "KHMER", "MYANMAR", "TIBETAN", "TAI ", "NEW TAI LUE", "JAVANESE", "BALINESE"),
)
_NO_BREAK_SPACES = "\u00a0\u2007\u202f"

# Filled in as characters occur. The kernel has its own rule for ASCII, which agrees with Unicode's.
_roles: Array = np.zeros(0x110000, np.uint8)
_roles[:128] = _IN_WORD


def _role(character: str) -> int:
    category, name = unicodedata.category(character), unicodedata.name(character, "")
    if category[0] == "Z" or category == "Cc" or name == "ZERO WIDTH SPACE":
        return _SPACE
    if category == "Cf" or name.startswith("VARIATION SELECTOR"):
        return _INVISIBLE
    # What a later Unicode assigns is mostly emoji and ideographs, so it then stays a word by itself.
    if category[0] in "PSC" or (category != "Nd" and name.startswith(_SCRIPTS_WITHOUT_SPACES)):
        return _ALONE
    return _IN_WORD


def spaced_words(texts: list[bytes]) -> list[bytes]:
    """In NFKC and folded case, with ASCII spaces around each character that is a word by itself."""
    joined = b"\0".join([text.replace(b"\0", b" ") for text in texts]).decode()
    joined = unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", joined).casefold())
    codes = np.frombuffer(joined.encode("utf-32-le"), "<u4")
    if not (roles := _roles[codes]).all():
        for code in np.unique(codes[roles == _UNSEEN]).tolist():
            _roles[code] = _role(chr(code))
        roles = _roles[codes]
    visible = roles != _INVISIBLE
    codes, alone = np.where(roles == _SPACE, ord(" "), codes)[visible], (roles == _ALONE)[visible]
    spaced = np.insert(codes, np.flatnonzero(alone[1:] | alone[:-1]) + 1, ord(" "))
    return spaced.astype("<u4", copy=False).tobytes().decode("utf-32-le").encode().split(b"\0")


def composed(text: str) -> str:
    """In NFC, with plain spaces for no-break ones: values that look the same are then the same."""
    for space in _NO_BREAK_SPACES:
        text = text.replace(space, " ")
    return unicodedata.normalize("NFC", text)


def words_column(column: str) -> str:
    """The name under which `normalised` gives a column's words. No header can hold it."""
    return f"\n{column}"


def normalised(block: CellBlock, values: Sequence[str], words: Sequence[str]) -> CellBlock:
    """The block with its `values` columns composed, and a further column for each of `words`."""
    is_ascii = block.text.isascii()
    if is_ascii or not values or composed(whole := block.text.decode(errors="replace")) == whole:
        values = ()
    if not values and not words:
        return block
    width = block.width + len(words)
    places = block.places | {words_column(name): block.width + i for i, name in enumerate(words)}
    copied = np.array([*range(block.width), *(block.places[name] for name in words)])
    bounds, pieces = block.bounds[block.firsts[:, None] + copied], [block.text, b"\n"]

    def rewrite(place: int, change: Callable[[list[bytes]], list[bytes]]) -> None:
        cells = [block.text[begin:end] for begin, end in bounds[:, place].tolist()]
        if rows := [row for row, cell in enumerate(cells) if not cell.isascii()]:
            changed = change([cells[row] for row in rows])
            lengths = np.fromiter(map(len, changed), np.int64)
            ends = sum(map(len, pieces)) + np.cumsum(lengths + 1) - 1
            bounds[rows, place] = np.stack([ends - lengths, ends], axis=1)
            pieces.append(b"\n".join([*changed, b""]))

    for name in values:
        rewrite(places[name], lambda cells: [composed(cell.decode()).encode() for cell in cells])
    if not is_ascii:
        for name in words:
            rewrite(places[words_column(name)], spaced_words)
    return replace(
        block,
        text=block.text if is_ascii else b"".join(pieces),
        bounds=bounds.reshape(-1, 2),
        firsts=np.arange(len(block.firsts)) * width,
        width=width,
        places=places,
    )
