"""Signs that a file's first or last row is no sample. Such a row is a bad line: it is never dropped."""

import re
from collections.abc import Collection, Sequence
from enum import IntEnum

from paddle_lite.data.tabular.column_names import folded

Row = list[str]

_NUMBER = re.compile(r"[-+]?(\d++[.,]?\d*+|[.,]\d++)([eE][-+]?\d++)?")
_TOTAL = re.compile(r"(grand |sub-?)?totals?|sum|average|mean|summe|gesamt|итого|合计|总计|合計")


class Form(IntEnum):
    """A heading's cells have a lower form than the values under them."""

    EMPTY, BRACKETED, WORD, CODE, SENTENCE, NUMBER = range(6)


def form_of(cell: str, missing: Collection[str]) -> Form:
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


def _unlike(row: Row, others: Sequence[Row], missing: Collection[str]) -> list[Form]:
    """The forms of the row's cells that are lower than nearly all the others of their column."""
    return [
        form
        for form, column in zip((form_of(x, missing) for x in row), zip(*others, strict=True), strict=False)
        if form < Form.SENTENCE and sum(form_of(x, missing) > form for x in column) > 0.8 * len(column)
    ]


def is_heading(row: Row, below: Sequence[Row], names: Sequence[str], missing: Collection[str]) -> bool:
    """Whether the row could be a header, a title or units. One odd value, such as `guest`, is not enough."""
    if row == ["0", "1", "2", "3"]:  # pandas numbers four columns like this.
        return True
    if any(form_of(cell, missing) >= Form.SENTENCE for cell in row):
        return False
    for place, (cell, name) in enumerate(zip(row, names, strict=True)):
        if len(row) > 1 and cell and stem(cell) == stem(name) and all(x[place] != cell for x in below):
            return True
    unlike = _unlike(row, below, missing)
    return len(unlike) > 1 and any(unlike)


def is_total(row: Row, above: Sequence[Row], missing: Collection[str]) -> bool:
    """Whether the row is a caption and some numbers, where the caption says so or columns are left out."""
    texts = [cell for cell in row if form_of(cell, missing) not in (Form.EMPTY, Form.NUMBER)]
    if len(texts) != 1 or len(row) == 1 or texts[0] != next(filter(None, row)):
        return False
    if _TOTAL.fullmatch(folded(texts[0]).rstrip(":")):
        return all(texts[0] not in other for other in above)
    return {Form.WORD, Form.EMPTY} <= set(_unlike(row, above, missing))
