"""The generated parts of a Markdown page. Each lies between `<!-- name -->` and `<!-- end -->`."""

import re
from typing import NamedTuple

from cells import MISSED

_PART = re.compile(r"^<!-- (\w+) -->\n(.*?)^<!-- end -->$", re.DOTALL | re.MULTILINE)


class Goal(NamedTuple):
    """A row whose goal is to be so many times as fast as a peer."""

    table: str
    section: str
    work: str
    ratio: float
    target: float
    verdict: str

    @property
    def missed(self):
        return MISSED in self.verdict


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
    """The named tables in what a benchmark printed."""
    found = re.findall(r"^<!-- (\w+) -->\n((?:\|.*\n)+)", output, re.MULTILINE)
    return {name: table.strip() for name, table in found}


def _rows(table):
    lines = [
        [cell.strip() for cell in line[1:-1].split("|")] for line in table.splitlines() if line[:1] == "|"
    ]
    return [dict(zip(lines[0], cells, strict=True)) for cells in lines[2:]]


def goals(page):
    for part in _PART.finditer(page):
        for row in _rows(part[2]):
            if target := re.match(r"([\d.]+)×", row.get("Goal", "")):
                section = re.findall(r"^#+ (.*)", page[: part.start()], re.MULTILINE)[-1]
                work = next(iter(row.values())) + (f" against {row['Peer']}" if "Peer" in row else "")
                yield Goal(
                    part[1], section, work, float(row["Ratio"].strip("*×")), float(target[1]), row["Goal"]
                )
