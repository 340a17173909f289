"""The generated parts of a Markdown page. Each lies between `<!-- name -->` and `<!-- end -->`."""

import re
from typing import NamedTuple

_PART = re.compile(r"^<!-- (\w+) -->\n(.*?)^<!-- end -->$", re.DOTALL | re.MULTILINE)


class Ratio(NamedTuple):
    """A row that says how many times as fast as a peer we are."""

    table: str
    section: str
    work: str
    value: float


def parts(page):
    return {name: text.strip() for name, text in _PART.findall(page)}


def rewritten(page, new_parts):
    if absent := sorted(new_parts.keys() - parts(page).keys()):
        raise SystemExit(f"the page has no place for {absent[0]}; add <!-- {absent[0]} --> and <!-- end -->")

    def rewrite(part):
        name = part[1]
        if name not in new_parts:
            return part[0]
        return f"<!-- {name} -->\n" + (f"\n{new_parts[name]}\n\n" if new_parts[name] else "") + "<!-- end -->"

    return _PART.sub(rewrite, page)


def printed_tables(output):
    """The named tables in what a benchmark printed, without the columns of goals, which users do not need."""
    found = re.findall(r"^<!-- (\w+) -->\n((?:\|.*\n)+)", output, re.MULTILINE)
    return {name: without_goals(table) for name, table in found}


def _cells(table):
    return [line[1:-1].split("|") for line in table.splitlines() if line.startswith("|")]


def without_goals(table):
    lines = _cells(table)
    kept = [place for place, title in enumerate(lines[0]) if not title.strip().startswith("Goal")]
    return "\n".join("|" + "|".join(cells[place] for place in kept) + "|" for cells in lines)


def _rows(table):
    lines = [[cell.strip() for cell in cells] for cells in _cells(table)]
    return [dict(zip(lines[0], cells, strict=True)) for cells in lines[2:]]


def ratios(page):
    for part in _PART.finditer(page):
        for row in _rows(part[2]):
            if times := re.fullmatch(r"\*\*([\d.]+)×\*\*", row.get("Ratio", "")):
                section = re.findall(r"^#+ (.*)", page[: part.start()], re.MULTILINE)[-1]
                work = next(iter(row.values())) + (f" against {row['Peer']}" if "Peer" in row else "")
                yield Ratio(part[1], section, work, float(times[1]))
