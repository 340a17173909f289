"""Signs that a file's first or last row is no sample. Such a row is a bad line: it is never dropped."""

import re
from collections.abc import Collection, Iterable, Sequence
from enum import IntEnum

from paddle_lite.data.tabular.column_names import folded

Row = list[str]

_NUMBER = re.compile(r"[-+]?(\d++[.,]?\d*+|[.,]\d++)([eE][-+]?\d++)?")
_TOTAL = re.compile(r"(grand |sub-?)?totals?|sum|average|mean|summe|gesamt|итого|合计|总计|合計")


class Form(IntEnum):
    """A heading's cells have a lower form than the values under them."""

    EMPTY, BRACKETED, WORD, CODE, SENTENCE, NUMBER = range(6)


def form_of(cell: str, missing: Collection[str]) -> Form:
    """What kind of text a cell holds."""
    if cell in ("", "-") or cell in missing:
        return Form.EMPTY
    if _NUMBER.fullmatch(cell):
        return Form.NUMBER
    if len(cell.split(maxsplit=3)) > 3:
        return Form.SENTENCE
    if cell[0] + cell[-1] in ("()", "[]"):
        return Form.BRACKETED
    return Form.CODE if any(map(str.isdigit, cell)) else Form.WORD


def stem(name: str) -> str:
    """What `user`, `users` and `userId` share."""
    return re.sub(r"(?<=..)(s|[ _.-]?(id|name|code|key))$", "", folded(name))


def _is_unlike(cell: str, column: Row, missing: Collection[str]) -> bool:
    """Whether the cell has a lower form than nearly all of the column. A word may stand among sentences."""
    form, forms = form_of(cell, missing), [form_of(x, missing) for x in column]
    higher = (x for x in forms if x > form and (x != Form.SENTENCE or form < Form.WORD))
    return sum(1 for _ in higher) > 0.8 * len(forms)


def is_heading(row: Row, below: Sequence[Row], names: Sequence[str], missing: Collection[str]) -> bool:
    """Whether the row could be a header, a title or units. One odd value, such as `guest`, is not enough."""
    if row == ["0", "1", "2", "3"]:  # pandas numbers four columns like this.
        return True
    if max(forms := [form_of(cell, missing) for cell in row]) >= Form.SENTENCE:
        return False
    for place, (cell, name) in enumerate(zip(row, names, strict=True)):
        if len(row) > 1 and cell and stem(cell) == stem(name) and all(x[place] != cell for x in below):
            return True
    columns = enumerate(zip(row, zip(*below, strict=True), strict=False))
    unlike = [forms[place] for place, (cell, column) in columns if _is_unlike(cell, list(column), missing)]
    words = len(unlike) - unlike.count(Form.EMPTY)
    return words > 1 or (0 < words < len(unlike) and Form.CODE not in forms)


def is_total(row: Row, rows_above: Iterable[Row], missing: Collection[str]) -> bool:
    """Whether the row holds a sum beside an odd first cell, or a caption such as `Total` beside a gap."""
    numbers = [place for place, cell in enumerate(row) if form_of(cell, missing) == Form.NUMBER]
    caption = next(filter(None, row))
    has_caption = bool(_TOTAL.fullmatch(folded(caption).rstrip(":")))
    if not numbers or not (has_caption or form_of(row[0], missing) <= Form.WORD):
        return False
    columns = list(map(list, zip(*rows_above, strict=True))) or [[]] * len(row)
    is_sum = any(_is_sum(row[place], columns[place]) for place in numbers)
    if has_caption and not any(caption in column for column in columns):
        return is_sum or any(all(column) and not cell for cell, column in zip(row, columns, strict=True))
    return is_sum and _is_unlike(row[0], columns[0], missing)


def _is_sum(cell: str, column: Row) -> bool:
    """The column may be only the end of what was summed."""
    last, *others = (abs(float(x.replace(",", "."))) for x in (cell, *column) if _NUMBER.fullmatch(x))
    return sum(map(bool, others)) > 1 and last >= 0.999 * sum(others)
