"""Finds, from the top of a delimited file, its separator, its columns and its first row of data.

1. A row that names every column in use is the header, and the titles above it are skipped.
2. Otherwise the columns are the config's `names`, by position.
3. In labelled data, a first row that cannot be data is then a header with other names. The model remembers
   them, and from then on they name the columns too.
"""

import codecs
from collections import Counter
from collections.abc import Callable, Collection, Sequence

from paddle_lite._kernels.delimited import split
from paddle_lite.data.labels import canonical
from paddle_lite.data.tabular.column_names import IF_NO_HEADER, folded, no_such_column, places_of
from paddle_lite.data.tabular.known_layout import KnownLayout
from paddle_lite.data.tabular.odd_rows import Form, Row, form_of, stem
from paddle_lite.errors import ConfigError, DataError
from paddle_lite.records import record

MOST_FIELDS = 1 << 18
TOP_ROWS = 100
_JUDGED_ROWS = 8
_SEPARATORS = ("\t", ",", ";", "::", "|")


@record
class FileSpec:
    """What the config and the model say of a file."""

    columns: Sequence[str]  # those that are read
    names: Sequence[str]  # of all columns, in order, if the config lists them
    droppable: Sequence[Collection[str]]  # sets of `names` that a file may lack
    numeric: Collection[str]
    missing: Sequence[str]
    label: str | None  # the column of class labels, read or not
    class_count: int
    is_label: Callable[[str], bool]
    separator: str | None
    decimal: str | None
    header: bool | None
    quoting: bool
    skip_rows: int
    scoring: bool
    known: KnownLayout | None  # None if the model remembers nothing
    several_labels: bool = False  # to a row

    def fits(self, name: str, cell: str) -> bool:
        """Whether the cell could be a value of that column."""
        if name == self.label:
            return form_of(cell, self.missing) == Form.EMPTY or self.is_label(cell)
        return name not in self.numeric or form_of(cell, self.missing) in (Form.EMPTY, Form.NUMBER)


@record
class FileLayout:
    """How one file's lines are split, and which field is which column."""

    separator: str  # empty if each line is one value
    quoting: bool
    names: Sequence[str]  # of the fields
    places: dict[str, int]  # of the columns that are read
    first_line: int  # of the data, from 0
    top_rows: Sequence[Row] = ()  # of data
    by_position: bool = False  # no header has names for the columns
    header: Sequence[str] = ()  # one with other names than the config's


class _Top:
    """The first rows, as one separator splits them."""

    def __init__(self, text: bytes, separator: str, quoting: bool) -> None:
        self.separator, self.quoting = separator, quoting
        cells, bounds, firsts, counts, lines, _, line_count = split(text, separator.encode(), quoting, True)
        self.lines: list[int] = [*lines[: TOP_ROWS + 1].tolist(), line_count]
        self.rows: list[Row] = []
        for first, count in zip(firsts[:TOP_ROWS], counts[:TOP_ROWS], strict=True):
            if count < 0 and any(self.rows):  # The text may end inside a quoted value.
                break
            spans = bounds[first : first + count].tolist() if 0 < count <= MOST_FIELDS else []
            self.rows.append([cells[begin:end].decode(errors="replace").strip() for begin, end in spans])
        widths = Counter(len(row) for row in reversed(self.rows) if row)
        self.width = max(widths, key=widths.__getitem__, default=0)
        self.full = [row for row in self.rows if len(row) == self.width]


def find_layout(text: bytes, spec: FileSpec, source: str) -> FileLayout:
    """Applies the rules above to the top of a file. Where two readings remain, it raises DataError."""
    if spec.separator:
        if set(spec.separator) & set("\0\r\n"):  # A checkpoint may hold any.
            raise ConfigError(f"{spec.separator!r} cannot be a separator")
        tops = [_Top(text, spec.separator, spec.quoting)]
    else:
        whole_lines = len(spec.names) == 1
        tops = [_Top(text, x, spec.quoting) for x in _SEPARATORS if not whole_lines and x.encode() in text]
        tops = [*(top for top in tops if top.width > 1), _Top(text, "", spec.quoting and not whole_lines)]
    if not tops[-1].rows:
        return FileLayout("", False, [""], dict.fromkeys(spec.columns, 0), 0)
    for top in tops:
        if spec.header is not False and (layout := _by_header(top, spec, source)):
            return layout
    return _by_position(*_only_reading(tops, spec, source), spec, source)


def refuse_nul_bytes(top: bytes, source: str) -> None:
    """For the top of a file that should be delimited text."""
    if b"\0" in top[:200]:
        raise DataError(f"{source} holds NUL bytes; if it is UTF-16 text, save it again as UTF-8")


def first_row(text: bytes, separator: str | None, skip_rows: int, source: str) -> tuple[Row, str | None]:
    """The header, or the first row of a file with none, and the separator that splits rows most evenly."""
    refuse_nul_bytes(text, source)
    text = b"".join(text.removeprefix(codecs.BOM_UTF8).splitlines(keepends=True)[skip_rows:])
    separators = [separator] if separator else [each for each in _SEPARATORS if each.encode() in text]
    tops = [_Top(text, each, quoting) for each in separators for quoting in (True, False)]
    tops = [top for top in tops if top.width > 1] or [_Top(text, "", False)]
    top = max(tops, key=lambda top: (len(top.full) / max(sum(map(bool, top.rows)), 1), top.separator == "\t"))
    # Spreadsheets pad a title with separators.
    filled = (row for row in top.full if 2 * sum(map(bool, row)) > top.width)
    return next(filled, top.full[0] if top.full else []), top.separator or None


def _by_header(top: _Top, spec: FileSpec, source: str) -> FileLayout | None:
    aliases = spec.known.aliases if spec.known else {}
    needed, widest_title = set(map(folded, spec.columns)), 0
    for i, row in enumerate(top.rows):
        if (filled := sum(map(bool, row))) <= widest_title:
            continue
        names = [aliases.get(folded(cell), cell) for cell in row]
        # A labelled row is data, even if its text happens to be the name of its column.
        label = dict(zip(spec.names, row, strict=False)).get(spec.label or "", "")
        if needed <= set(map(folded, names)) and (spec.label in names or not spec.is_label(label)):
            places = places_of(spec.columns, names, source)
            for name, place in places.items():
                names[place] = name
            below = [each for each in top.rows[i + 1 :] if len(each) == len(row)]
            return FileLayout(top.separator, top.quoting, names, places, top.lines[i] + 1, below)
        if not spec.scoring or top.lines[i] >= spec.skip_rows:
            widest_title = filled
    return None


def _only_reading(tops: list[_Top], spec: FileSpec, source: str) -> tuple[_Top, Row]:
    """The separator and the columns of a file that has no header with their names."""
    choices = [[name for name in spec.names if name not in gone] for gone in ((), *spec.droppable)]
    readings = []
    for top in tops:
        ends_in_separator = top.width > 2 and not any(row[-1] for row in top.full)
        readings += [(top, x) for x in choices if x and len(x) in (top.width, top.width - ends_in_separator)]
    if not readings:
        raise DataError(f"{source}: {_misfit(max(tops, key=lambda top: top.width), spec)}")

    def merit(reading: tuple[_Top, Row]) -> tuple[bool, int, bool]:
        """Values that fit their columns come first, then more columns, then a tab, which text seldom has."""
        top, names = reading
        rows = top.full[:_JUDGED_ROWS]
        fitting = sum(all(map(spec.fits, names, row)) for row in rows)
        as_trained = bool(spec.known and top.separator in spec.known.separators) and names == choices[0]
        return 2 * fitting >= len(rows) or as_trained, len(names), top.separator == "\t"

    merits = list(map(merit, readings))
    (top, names), *others = (x for x, its in zip(readings, merits, strict=True) if its == max(merits))
    for other, other_names in others:
        if other is not top:
            raise DataError(
                f"{source}: both {top.separator!r} and {other.separator!r} could be its separator; "
                "add a header line, or set separator="
            )
        if any(a != b and a in spec.columns for a, b in zip(names, other_names, strict=True)):
            one, another = (", ".join(x for x in spec.names if x not in xs) for xs in (names, other_names))
            raise DataError(f"{source}: cannot tell whether it lacks {one} or {another}; add a header line")
    return top, names


def _by_position(top: _Top, names: Row, spec: FileSpec, source: str) -> FileLayout:
    first, header = top.rows[0], []
    may_be_header = len(first) == top.width and spec.header is not False
    is_numbered = may_be_header and _numbers_the_columns(first)
    is_declared = spec.header and not (spec.scoring and spec.known)
    if may_be_header and not is_numbered and (is_declared or _cannot_be_data(top.full, names, spec)):
        _check_order(header := first[: len(names)], names, spec, source)
    fields, places = [*names, ""][: top.width], places_of(spec.columns, names, source)
    first_line, rows = (top.lines[0] + 1, top.full[1:]) if is_numbered or header else (0, top.full)
    return FileLayout(top.separator, top.quoting, fields, places, first_line, rows, not header, header)


def _numbers_the_columns(row: Row) -> bool:
    """Spark and pandas number the columns that have no names. A few bare numbers could be data."""
    styles = [("_", 1), ("_c", 0), *([("", 0)] if len(row) > 4 else [])]
    return any(all(cell == f"{mark}{i}" for i, cell in enumerate(row, start)) for mark, start in styles)


def _cannot_be_data(rows: list[Row], names: Row, spec: FileSpec) -> bool:
    """Whether the first row holds only names, and one stands wherever a number or a label must be."""
    if spec.scoring or any(form_of(cell, spec.missing) >= Form.SENTENCE for cell in rows[0]):
        return False
    first, *below = (dict(zip(names, row, strict=False)) for row in rows)
    typed = [name for name in names if name in spec.numeric]
    if spec.label in first:
        labels = {row[spec.label] for row in below}.difference(["", *spec.missing])
        classes = set(map(canonical, labels))
        if canonical(first[spec.label]) in classes:
            return False
        if len(classes) == spec.class_count or any(map(spec.is_label, labels)):
            typed.append(spec.label)
    return bool(typed) and not any(spec.fits(name, first[name]) for name in typed)


def _check_order(header: Row, names: Row, spec: FileSpec, source: str) -> None:
    """A header that shows a column to lie elsewhere must not be read by position."""
    aliases = spec.known.aliases if spec.known else {}
    by_stem = {stem(name): name for name in names}
    for cell, name in zip(header, names, strict=False):
        meant = aliases.get(folded(cell)) or by_stem.get(stem(cell), name)
        if stem(meant) != stem(name):
            raise DataError(
                f"{source}: by its position {cell!r} would be read as {name!r}, not as {meant!r}; "
                f"name the columns in the header as the config does: {', '.join(spec.columns)[:200]}"
            )


def _misfit(top: _Top, spec: FileSpec) -> str:
    if not top.width:
        return (
            f"the quotes do not pair up, or lines have over {MOST_FIELDS:,} fields; "
            'set quoting=False if " is an ordinary character'
        )
    present = set(map(folded, top.full[0]))
    lacking = [name for name in spec.columns if folded(name) not in present]
    if lacking and (not spec.names or len(lacking) < len(spec.columns)):
        advice = "" if len(lacking) < len(spec.columns) else IF_NO_HEADER
        return no_such_column(lacking[0], top.full[0]) + advice
    between = f" separated by {top.separator!r}" if top.width > 1 else ""
    return (
        f"its lines have {top.width} field(s){between}, but the config names {len(spec.names)} columns; "
        "correct names= or separator="
    )
