"""Text files of nothing but numbers, with any white space between them."""

from collections.abc import Callable, Iterator
from itertools import accumulate

import numpy as np

from paddle_lite.arrays import Array
from paddle_lite.data.text.lines import Parsed, parse_file
from paddle_lite.errors import DataError
from paddle_lite.records import record


@record
class Numbers:
    """What a file's numbers must be."""

    wanted: str  # for messages
    are_valid: Callable[[Array], Array]
    row_on_each_line: bool = False  # otherwise lines mean nothing

    def rows(self, path: str, width: int, count: int | None) -> Iterator[Array]:
        """The first `count` rows of `width` numbers, or all of them, as float64."""
        left, held = np.inf if count is None else count * width, np.empty(0)

        def parse(text: bytes, first_line: int, last: bool) -> Parsed[Array]:
            words = text.split()
            words = words[: int(min(len(words), left - len(held)))]
            if self.row_on_each_line:
                _check_lines(text, len(words), width, path, first_line)
            try:
                numbers = np.array(words, np.float64)
            except ValueError:
                numbers = np.array(list(map(_number_or_nan, words)))
            if (wrong := np.flatnonzero(~(np.isfinite(numbers) & self.are_valid(numbers)))).size:
                ends = accumulate(len(line.split()) for line in text.splitlines())
                line = first_line + next(index for index, end in enumerate(ends) if end > wrong[0])
                word = words[wrong[0]][:40].decode(errors="replace")
                raise DataError(f"{path}, line {line}: expected {self.wanted}, not {word!r}")
            return Parsed(numbers, len(text.splitlines()), len(text))

        for numbers in parse_file(path, parse):
            rows, held = np.split(numbers := np.concatenate([held, numbers]), [len(numbers) // width * width])
            yield rows.reshape(-1, width)
            if not (left := left - len(rows)):
                return
        if count is not None:
            raise DataError(f"{path} ends after {count - int(left) // width:,} of its {count:,} entries")
        if len(held):
            raise DataError(f"{path} ends with {len(held)} number(s) too many for whole rows of {width}")


def _check_lines(text: bytes, words: int, width: int, path: str, first_line: int) -> None:
    """Of those that hold the first `words`. One number too few would shift all that follow."""
    for number, line in enumerate(text.splitlines(), first_line):
        if words <= 0:
            return
        if (found := len(line.split())) not in (0, width):
            shown = line[:40].decode(errors="replace")
            raise DataError(
                f"{path}, line {number}: expected {width} numbers with a tab between, not {shown!r}"
            )
        words -= found


def _number_or_nan(word: bytes) -> float:
    try:
        return float(word)
    except ValueError:
        return np.nan
