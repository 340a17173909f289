"""Works out, from the top of a delimited file, its separator and where its columns and its data are."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from paddle_lite._kernels.delimited import split
from paddle_lite.data.labels import meaning
from paddle_lite.errors import DataError, did_you_mean

HEAD_ROWS = 12
_SEPARATORS = ("\t", ",", ";", "::", "|")


@dataclass(frozen=True)
class Wanted:
    """What the config says of a file."""

    columns: Sequence[str]  # those that are read
    names: Sequence[str] = ()  # of all columns, in order, if the config lists them
    droppable: Sequence[Sequence[str]] = ()  # sets of `names` that a file may lack
    numeric: Sequence[str] = ()
    missing: Sequence[str] = ()
    label: str | None = None  # the column of class labels, read or not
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
                return layout
    raise DataError(f"{source}: {_misfit(max(heads, key=lambda head: head.width), wanted)}")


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
        bounds[first : first + count].tolist() if count > 0 else []
        for first, count in zip(firsts[:HEAD_ROWS], counts[:HEAD_ROWS], strict=True)
    ]
    rows = [[cells[begin:end].decode(errors="replace").strip() for begin, end in row] for row in spans]
    return _Head(separator, quoting, rows, [*lines[: HEAD_ROWS + 1].tolist(), line_count])


def _by_header(head: _Head, wanted: Wanted, source: str) -> Iterator[Layout]:
    if wanted.header is False:
        return
    for i, row in enumerate(head.rows):
        below_titles = all(head.filled(above) < head.filled(i) for above in range(i))
        if below_titles and {name.casefold() for name in wanted.columns} <= {cell.casefold() for cell in row}:
            places = {name: place_of(name, row, source) or 0 for name in wanted.columns}
            yield head.layout(len(row), places, i + 1)


def _by_position(head: _Head, wanted: Wanted, source: str) -> Iterator[Layout]:
    width = head.width
    full = [row for row in head.rows if len(row) == width]
    choices = [[name for name in wanted.names if name not in gone] for gone in ((), *wanted.droppable)]
    for names in choices if wanted.names else ():
        ends_in_separator = width == len(names) + 1 > 2 and not any(row[-1] for row in full)
        if width != len(names) and not ends_in_separator:
            continue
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
        titles = next((i for i, row in enumerate(head.rows) if not _is_title(row, names, wanted)), 0)
        yield head.layout(width, places, titles, guessed=titles > 0)


def _is_title(row: list[str], names: list[str], wanted: Wanted) -> bool:
    """One value. If separators pad it to a whole row, a word where a number or a label should be."""
    if len(names) == 1 or not row or not row[0] or any(row[1:]):
        return False
    typed = names[0] in wanted.numeric or (names[0] == wanted.label and wanted.is_label("1"))
    return len(row) < len(names) or (typed and _is_word(row[0], wanted))


def _is_word(cell: str, wanted: Wanted) -> bool:
    return cell not in ("", *wanted.missing) and isinstance(meaning(cell), str)


def _is_header(rows: list[list[str]], names: list[str], wanted: Wanted) -> bool:
    """Whether the first row has a word wherever there should be a number or a label."""
    first, second = (dict(zip(names, row, strict=False)) for row in (*rows, [])[:2])
    if len(first) < len(names):
        return False
    if 2 * sum(name.casefold() == cell.casefold() for name, cell in first.items()) > len(names):
        return True
    words = [_is_word(first[name], wanted) for name in wanted.numeric if name in first]
    if wanted.label in first and wanted.is_label(second.get(wanted.label, "")):
        words.append(bool(first[wanted.label]) and not wanted.is_label(first[wanted.label]))
    return bool(words) and all(words)


def _check_order(header: list[str], names: list[str], wanted: Wanted, source: str) -> None:
    """A header that has some of the names, in other places, must not be read by position."""
    if any(place_of(name, header, source) not in (None, i) for i, name in enumerate(names)):
        lacking = next(name for name in (*wanted.columns, *names) if place_of(name, header, source) is None)
        raise DataError(f"{source}: {no_such_column(lacking, header)}")


def _misfit(head: _Head, wanted: Wanted) -> str:
    if not head.width:
        return 'the quotes do not pair up; set quoting=False if " is an ordinary character'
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
