"""Signs that a file's quotes do not mean what the config takes them for."""

from paddle_lite.data.tabular.layout import FileLayout, FileSpec
from paddle_lite.data.tabular.odd_rows import Form, Row, form_of

# From this many lines on, a value whose lines all have a row's width is no coincidence.
_MANY_LINES = 8
_MANY_LINES_IN_ONE_COLUMN = 20


def quotes_everything(layout: FileLayout) -> bool:
    """Whether every value at the top of the file is in quotes."""
    cells = [cell for row in layout.top_rows for cell in row]
    return bool(cells) and all(len(cell) > 1 and cell[0] == cell[-1] == '"' for cell in cells)


def swallows_rows(row: Row, layout: FileLayout, spec: FileSpec, *, is_exceptional: bool) -> bool:
    """Whether nearly all the lines of a row would be rows themselves, were its quotes ordinary.

    Any line would do for one column. There it takes a row that `is_exceptional`, among many of one line.
    """
    lines = [line for line in layout.separator.join(row).replace("\r", "\n").split("\n") if line.strip()]
    if len(row) == 1:
        return is_exceptional and len(lines) >= _MANY_LINES_IN_ONE_COLUMN
    rows = [cells for line in lines if len(cells := line.split(layout.separator)) == len(row)]
    if len(lines) < 2 or len(rows) < 0.9 * len(lines):
        return False

    def kinds(cells: Row) -> set[tuple[int, Form | None]]:
        """The places that hold a label, a number or a code."""
        forms = (
            None if name == spec.label and spec.is_label(cell.strip()) else form_of(cell.strip(), ())
            for name, cell in zip(layout.names, cells, strict=True)
        )
        return {(place, form) for place, form in enumerate(forms) if form in (None, Form.NUMBER, Form.CODE)}

    own = {(place, form) for place, form in kinds(row) if row[place].isprintable()}
    return len(lines) >= _MANY_LINES or all(own & kinds(cells) for cells in rows)
