"""Finds, from the top of a delimited file, its separator, its columns and its first row of data.

1. A row that names every column in use is the header, and the titles above it are skipped.
2. Otherwise the columns are the config's `names`, by position.
3. In labelled data, a first row that cannot be data is then a header with other names. The model remembers
   them, and from then on they name the columns too.
"""

from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

from paddle_lite._kernels.delimited import split
from paddle_lite.data.labels import meaning
from paddle_lite.data.tabular.column_names import folded, no_such_column, places_of
from paddle_lite.data.tabular.known_layout import KnownLayout
from paddle_lite.data.tabular.odd_rows import Form, Row, form_of, stem
from paddle_lite.errors import DataError

MOST_FIELDS = 1 << 18
TOP_ROWS = 100
_SEPARATORS = ("\t", ",", ";", "::", "|")


@dataclass(frozen=True)
class Wanted:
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

    def fits(self, name: str, cell: str) -> bool:
        """Whether the cell could be a value of that column."""
        form = form_of(cell, self.missing)
        if name == self.label:
            return form == Form.EMPTY or self.is_label(cell)
        return name not in self.numeric or form in (Form.EMPTY, Form.NUMBER)


@dataclass(frozen=True)
class Layout:
    separator: str  # empty if each line is one value
    quoting: bool
    names: Sequence[str]  # of the fields
    places: dict[str, int]  # of the columns that are read
    first_line: int  # of the data, from 0
    header: Sequence[str] = ()  # one with other names than the config's
    top_rows: Sequence[Row] = ()  # of data that is read by position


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


def find_layout(text: bytes, wanted: Wanted, source: str) -> Layout:
    if wanted.separator:
        tops = [_Top(text, wanted.separator, wanted.quoting)]
    else:
        whole_lines = len(wanted.names) == 1
        tops = [_Top(text, x, wanted.quoting) for x in _SEPARATORS if not whole_lines and x.encode() in text]
        tops = [*(top for top in tops if top.width > 1), _Top(text, "", wanted.quoting and not whole_lines)]
    if not tops[-1].rows:
        return Layout("", False, [""], dict.fromkeys(wanted.columns, 0), 0)
    for top in tops:
        if wanted.header is not False and (layout := _by_header(top, wanted, source)):
            return layout
    return _by_position(*_only_reading(tops, wanted, source), wanted, source)


def _by_header(top: _Top, wanted: Wanted, source: str) -> Layout | None:
    aliases = wanted.known.aliases if wanted.known else {}
    needed, widest_title = set(map(folded, wanted.columns)), 0
    for i, row in enumerate(top.rows):
        if (filled := sum(map(bool, row))) <= widest_title:
            continue
        names = [aliases.get(folded(cell), cell) for cell in row]
        # A labelled row is data, even if its text happens to be the name of its column.
        label = dict(zip(wanted.names, row, strict=False)).get(wanted.label or "", "")
        if needed <= set(map(folded, names)) and (wanted.label in names or not wanted.is_label(label)):
            places = places_of(wanted.columns, names, source)
            for name, place in places.items():
                names[place] = name
            return Layout(top.separator, top.quoting, names, places, top.lines[i] + 1)
        if not wanted.scoring or top.lines[i] >= wanted.skip_rows:
            widest_title = filled
    return None


def _only_reading(tops: list[_Top], wanted: Wanted, source: str) -> tuple[_Top, Row]:
    """The separator and the columns of a file that has no header with their names."""
    choices = [[name for name in wanted.names if name not in gone] for gone in ((), *wanted.droppable)]
    readings = []
    for top in tops:
        ends_in_separator = top.width > 2 and not any(row[-1] for row in top.full)
        readings += [(top, x) for x in choices if x and len(x) in (top.width, top.width - ends_in_separator)]
    if not readings:
        raise DataError(f"{source}: {_misfit(max(tops, key=lambda top: top.width), wanted)}")

    def merit(reading: tuple[_Top, Row]) -> tuple[bool, int, bool]:
        """Values that fit their columns come first, then more columns, then a tab, which text seldom has."""
        top, names = reading
        fitting = sum(all(map(wanted.fits, names, row)) for row in top.full)
        as_trained = bool(wanted.known and top.separator in wanted.known.separators) and names == choices[0]
        return 2 * fitting >= len(top.full) or as_trained, len(names), top.separator == "\t"

    merits = list(map(merit, readings))
    (top, names), *others = (x for x, its in zip(readings, merits, strict=True) if its == max(merits))
    for other, other_names in others:
        if other is not top:
            raise DataError(
                f"{source}: both {top.separator!r} and {other.separator!r} could be its separator; "
                "add a header line, or set separator="
            )
        if any(a != b and a in wanted.columns for a, b in zip(names, other_names, strict=True)):
            one, another = (", ".join(x for x in wanted.names if x not in xs) for xs in (names, other_names))
            raise DataError(f"{source}: cannot tell whether it lacks {one} or {another}; add a header line")
    return top, names


def _by_position(top: _Top, names: Row, wanted: Wanted, source: str) -> Layout:
    first, is_header = top.rows[0], False
    if len(first) == top.width and wanted.header is not False:
        is_header = _numbers_the_columns(first) or bool(
            wanted.header and not (wanted.scoring and wanted.known)
        )
        is_header = is_header or (not wanted.scoring and _cannot_be_data(top.full, names, wanted))
    header = first[: len(names)] if is_header else []
    _check_order(header, names, wanted, source)
    places, first_line = places_of(wanted.columns, names, source), top.lines[0] + 1 if header else 0
    fields = [*names, ""][: top.width]
    return Layout(top.separator, top.quoting, fields, places, first_line, header, top.full[is_header:])


def _numbers_the_columns(row: Row) -> bool:
    """Spark and pandas number the columns that have no names. A few bare numbers could be data."""
    styles = [("_", 1), ("_c", 0), *([("", 0)] if len(row) > 4 else [])]
    return any(all(cell == f"{mark}{i}" for i, cell in enumerate(row, start)) for mark, start in styles)


def _cannot_be_data(rows: list[Row], names: Row, wanted: Wanted) -> bool:
    """Whether the first row holds only names, and one stands wherever a number or a label must be."""
    first, *below = (dict(zip(names, row, strict=False)) for row in rows)
    if any(form_of(cell, wanted.missing) in (Form.SENTENCE, Form.NUMBER) for cell in first.values()):
        return False
    typed = [name for name in names if name in wanted.numeric]
    if wanted.label in first:
        labels = {row[wanted.label] for row in below}.difference(["", *wanted.missing])
        classes = set(map(meaning, labels))
        if meaning(first[wanted.label]) in classes:
            return False
        if len(classes) == wanted.class_count or any(map(wanted.is_label, labels)):
            typed.append(wanted.label)
    return bool(typed) and not any(wanted.fits(name, first[name]) for name in typed)


def _check_order(header: Row, names: Row, wanted: Wanted, source: str) -> None:
    """A header that shows a column to lie elsewhere must not be read by position."""
    aliases = wanted.known.aliases if wanted.known else {}
    by_stem = {stem(name): name for name in names}
    for cell, name in zip(header, names, strict=False):
        meant = aliases.get(folded(cell)) or by_stem.get(stem(cell), name)
        if stem(meant) != stem(name):
            raise DataError(
                f"{source}: by its position {cell!r} would be read as {name!r}, not as {meant!r}; "
                f"name the columns in the header as the config does: {', '.join(wanted.columns)[:200]}"
            )


def _misfit(top: _Top, wanted: Wanted) -> str:
    if not top.width:
        return (
            f"the quotes do not pair up, or lines have over {MOST_FIELDS:,} fields; "
            'set quoting=False if " is an ordinary character'
        )
    present = set(map(folded, top.full[0]))
    lacking = [name for name in wanted.columns if folded(name) not in present]
    if lacking and (not wanted.names or len(lacking) < len(wanted.columns)):
        advice = (
            ""
            if len(lacking) < len(wanted.columns)
            else ". If there is no header, list the columns in names="
        )
        return no_such_column(lacking[0], top.full[0]) + advice
    between = f" separated by {top.separator!r}" if top.width > 1 else ""
    return (
        f"its lines have {top.width} field(s){between}, but the config names {len(wanted.names)} columns; "
        "correct names= or separator="
    )
