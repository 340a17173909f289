"""Works out, from the top of a delimited file, its separator and where its columns and its data are."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from paddle_lite._kernels.delimited import split
from paddle_lite.data.heading_rows import echoes_names, looks_like_header, looks_like_units
from paddle_lite.data.labels import meaning
from paddle_lite.errors import DataError, did_you_mean

HEAD_ROWS = 12
MOST_FIELDS = 1 << 18
_SEPARATORS = ("\t", ",", ";", "::", "|")
_MOST_WORDS_IN_A_NAME = 3
_FEWEST_NUMBERS_UNDER_A_HEADER = 3


@dataclass(frozen=True)
class Wanted:
    """What the config says of a file."""

    columns: Sequence[str]  # those that are read
    names: Sequence[str] = ()  # of all columns, in order, if the config lists them
    droppable: Sequence[Sequence[str]] = ()  # sets of `names` that a file may lack
    numeric: Sequence[str] = ()
    missing: Sequence[str] = ()
    label: str | None = None  # the column of class labels, read or not
    class_count: int = 0
    is_label: Callable[[str], bool] = bool
    separator: str | None = None
    header: bool | None = None
    quoting: bool = True


@dataclass(frozen=True)
class Layout:
    separator: str  # empty if each line is one value
    quoting: bool
    width: int
    places: dict[str, int]  # of the columns that are read
    first_line: int  # of the data, from 0
    guess: str = ""  # a line that was taken for a title or a header, though no name said so


@dataclass(frozen=True)
class _Head:
    separator: str
    quoting: bool
    rows: list[list[str]]
    lines: list[int]  # where each row starts, and then where the next one does

    @property
    def width(self) -> int:
        counts = Counter(len(row) for row in reversed(self.rows) if row)
        return counts.most_common(1)[0][0] if counts else 0

    def filled(self, row: int) -> int:
        return sum(map(bool, self.rows[row]))

    def layout(self, width: int, places: dict[str, int], first_row: int, guessed: bool = False) -> Layout:
        guess = self.separator.join(self.rows[0])[:60] if guessed else ""
        return Layout(self.separator, self.quoting, width, places, first_row and self.lines[first_row], guess)


def find_layout(text: bytes, wanted: Wanted, source: str) -> Layout:
    separators = (wanted.separator,) if wanted.separator else _SEPARATORS if len(wanted.names) != 1 else ()
    heads = [_head(text, separator, wanted.quoting) for separator in separators]
    if not wanted.separator:
        heads = [head for head in heads if head.width > 1]
        heads.append(_head(text, "", wanted.quoting and len(wanted.names) != 1))
    if not heads[-1].rows:
        return Layout("", False, 1, dict.fromkeys(wanted.columns, 0), 0)
    for method in (_by_header, _by_position):
        for head in heads:
            if layout := next(method(head, wanted, source), None):
                _check_first_row(head, layout, wanted, source)
                return layout
    raise DataError(f"{source}: {_misfit(max(heads, key=lambda head: head.width), wanted)}")


def _check_first_row(head: _Head, layout: Layout, wanted: Wanted, source: str) -> None:
    """Where only text is read, a heading that is left among the data would not be a bad line."""
    if wanted.header is False or {*wanted.numeric, wanted.label} & {*wanted.columns}:
        return
    data = (row for row, line in zip(head.rows, head.lines, strict=False) if line >= layout.first_line)
    first, *below = [row for row in data if len(row) == layout.width and any(row)] or [[]]
    if not first or any(map(wanted.is_label, first if wanted.label else ())):
        return
    shown = layout.separator.join(first)[:60]
    if layout.first_line and looks_like_units(first, below, wanted.missing, layout.places.values()):
        raise DataError(
            f"{source}: {shown!r} looks like units or a second header, not data; delete it, or pass over "
            "the top lines with skip_rows=. If it is data, move it further down"
        )
    if not layout.first_line and looks_like_header(first, below, wanted.missing):
        raise DataError(
            f"{source}: {shown!r} looks like a header, but lacks the config's names; write "
            f"{layout.separator.join(wanted.names)!r} as the header, or set header=True or header=False"
        )


def place_of(name: str, header: Sequence[str], source: str) -> int | None:
    """Letter case counts only where it tells two columns apart."""
    places = [i for i, each in enumerate(header) if each == name]
    places = places or [i for i, each in enumerate(header) if each.strip().casefold() == name.casefold()]
    if len(places) > 1:
        raise DataError(f"{source} has {len(places)} columns named {name!r}; rename all but one")
    return places[0] if places else None


def no_such_column(name: str, header: Sequence[str]) -> str:
    shown = ", ".join(repr(each[:30]) for each in header[:8]) + ", ..." * (len(header) > 8)
    return f"there is no column {name!r} among {shown}{did_you_mean(name, header)}"


def _head(text: bytes, separator: str, quoting: bool) -> _Head:
    cells, bounds, firsts, counts, lines, _, line_count = split(text, separator.encode(), quoting, True)
    spans: list[list[list[int]]] = [
        bounds[first : first + count].tolist() if 0 < count <= MOST_FIELDS else []
        for first, count in zip(firsts[:HEAD_ROWS], counts[:HEAD_ROWS], strict=True)
    ]
    rows = [[cells[begin:end].decode(errors="replace").strip() for begin, end in row] for row in spans]
    return _Head(separator, quoting, rows, [*lines[: HEAD_ROWS + 1].tolist(), line_count])


def _by_header(head: _Head, wanted: Wanted, source: str) -> Iterator[Layout]:
    if wanted.header is False:
        return
    for i, row in enumerate(head.rows):
        below_titles = all(head.filled(above) < head.filled(i) for above in range(i))
        named = {name.casefold() for name in wanted.columns} <= {cell.casefold() for cell in row}
        if below_titles and named and not _has_label(row, wanted):
            places = {name: place_of(name, row, source) or 0 for name in wanted.columns}
            yield head.layout(len(row), places, i + 1)


def _has_label(row: list[str], wanted: Wanted) -> bool:
    """Such a row is data, even if its text happens to be the name of its column."""
    if wanted.header or wanted.label is None or wanted.label in row:
        return False
    return wanted.is_label(dict(zip(wanted.names, row, strict=False)).get(wanted.label, ""))


def _by_position(head: _Head, wanted: Wanted, source: str) -> Iterator[Layout]:
    width = head.width
    full = [row for row in head.rows if len(row) == width]
    choices = [[name for name in wanted.names if name not in gone] for gone in ((), *wanted.droppable)]
    for names in sorted(choices, key=len, reverse=True) if wanted.names else ():
        ends_in_separator = width == len(names) + 1 > 2 and not any(row[-1] for row in full)
        if width != len(names) and not ends_in_separator:
            continue
        names = _only_fit([each for each in choices if len(each) == len(names)], full, wanted, source)
        # A line of text with a comma in it is not a label and a text, unless it starts with a label.
        if wanted.label in names and not wanted.separator and any(len(each) == 1 for each in choices):
            labels = [row[names.index(wanted.label)] for row in full]
            if width > 1 and not any(not label or wanted.is_label(label) for label in labels):
                continue
        places = {name: names.index(name) for name in wanted.columns}
        top = next((i for i in range(len(head.rows)) if head.filled(i) > 1), 0)
        if wanted.header or (wanted.header is None and _is_header(head.rows[top:], names, wanted)):
            _check_order(head.rows[top], names, wanted, source)
            yield head.layout(width, places, top + 1, guessed=not wanted.header)
        titles = _title_count(head.rows, names, wanted)
        yield head.layout(width, places, titles, guessed=titles > 0)


def _only_fit(choices: list[list[str]], rows: list[list[str]], wanted: Wanted, source: str) -> list[str]:
    """A file that is a column short may lack the label, or the weight, or the group."""

    def has_no_other_labels(names: list[str]) -> bool:
        labels = [row[names.index(wanted.label)] for row in rows[1:] or rows] if wanted.label in names else []
        return all(label in ("", *wanted.missing) or wanted.is_label(label) for label in labels)

    first, *others = [*filter(has_no_other_labels, choices)] or choices
    for other in others:
        if any(first.index(name) != other.index(name) for name in wanted.columns):
            one, another = (", ".join(x for x in wanted.names if x not in names) for names in (first, other))
            raise DataError(f"{source}: cannot tell whether it lacks {one} or {another}; add a header line")
    return first


def _title_count(rows: list[list[str]], names: list[str], wanted: Wanted) -> int:
    """A title is one value. If separators pad it to a row, a word where a number or a label should be."""
    typed = names[0] in wanted.numeric or (names[0] == wanted.label and wanted.is_label("1"))
    typed |= len(names) > 2 and all(_is_number(row[0]) for row in rows if any(row[1:]))
    for i, row in enumerate(rows):
        if len(names) == 1 or not row or any(row[1:]):
            return i
        is_title = (len(row) < len(names) or (typed and _is_word(row[0], wanted))) if row[0] else i > 0
        if not is_title:
            return i
    return 0


def _is_word(cell: str, wanted: Wanted) -> bool:
    return cell not in ("", *wanted.missing) and not _is_number(cell)


def _is_header(rows: list[list[str]], names: list[str], wanted: Wanted) -> bool:
    """Whether the first row holds only names, and the rows below it show that it is not one of them."""
    if len(rows[0]) < len(names):
        return False
    first, *others = (dict(zip(names, row, strict=False)) for row in rows if len(row) >= len(names))
    if 2 * sum(name.casefold() == cell.casefold() for name, cell in first.items()) > len(names):
        return True
    if len(names) > 3 and list(first.values()) == list(map(str, range(len(names)))):
        return True  # pandas numbers the columns that have no names
    if not all(_could_be_name(cell, wanted) for cell in first.values() if cell):
        return False
    words = [bool(first[name]) for name in wanted.numeric if name in first]
    if wanted.label in first:
        label, below = first[wanted.label], {row[wanted.label] for row in others}
        if wanted.is_label(label) or meaning(label) in map(meaning, below):
            return False
        classes = {meaning(each) for each in below.difference(["", *wanted.missing])}
        if len(classes) == wanted.class_count or any(map(wanted.is_label, below)):
            words.append(bool(label))
    if words:
        return all(words)
    if echoes_names(rows[0], [row for row in rows[1:] if len(row) >= len(names)], names):
        return True
    numeric = [name for name in names if first[name] and all(_is_number(row[name]) for row in others)]
    return len(numeric) * len(others) >= _FEWEST_NUMBERS_UNDER_A_HEADER


def _could_be_name(cell: str, wanted: Wanted) -> bool:
    return _is_word(cell, wanted) and len(cell.split()) <= _MOST_WORDS_IN_A_NAME


def _is_number(cell: str) -> bool:
    return isinstance(meaning(cell), float)


def _check_order(header: list[str], names: list[str], wanted: Wanted, source: str) -> None:
    """A header that has some of the names, in other places, must not be read by position."""
    if any(place_of(name, header, source) not in (None, i) for i, name in enumerate(names)):
        lacking = next(name for name in (*wanted.columns, *names) if place_of(name, header, source) is None)
        raise DataError(f"{source}: {no_such_column(lacking, header)}")
    for name in () if wanted.header else wanted.columns:
        alike = [each for each in header if len(name) > 2 and each.casefold().startswith(name.casefold())]
        if alike and (placed := header[names.index(name)]) not in alike:
            raise DataError(
                f"{source}: by its position {placed!r} would be read as {name!r}, not {alike[0]!r}; "
                f"name the right column {name!r}, and the others as the config does"
            )


def _misfit(head: _Head, wanted: Wanted) -> str:
    if not head.width:
        return (
            f"the quotes do not pair up, or lines have over {MOST_FIELDS:,} fields; "
            'set quoting=False if " is an ordinary character'
        )
    top = next(row for row in head.rows if len(row) == head.width)
    folded = {cell.casefold() for cell in top}
    lacking = [name for name in wanted.columns if name.casefold() not in folded]
    if lacking and (not wanted.names or len(lacking) < len(wanted.columns)):
        advice = (
            ""
            if len(lacking) < len(wanted.columns)
            else ". If there is no header, list the columns in names="
        )
        return no_such_column(lacking[0], top) + advice
    between = f" separated by {head.separator!r}" if head.width > 1 else ""
    return (
        f"its lines have {head.width} field(s){between}, but the config names {len(wanted.names)} columns; "
        "correct names= or separator="
    )
