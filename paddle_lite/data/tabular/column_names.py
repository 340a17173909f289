"""Finds the config's columns among the names in a header or a schema."""

import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence

from paddle_lite.errors import DataError, did_you_mean

IF_NO_HEADER = ". If there is no header, list the columns: columns= in a shipped config, or else names="


def folded(name: str) -> str:
    """What the ways of typing one name share."""
    return unicodedata.normalize("NFKC", name).strip().casefold()


def places_of(names: Iterable[str], header: Sequence[str], source: str) -> dict[str, int]:
    """The place of each name that the header has. Letter case counts only where it tells columns apart."""
    exact, alike = defaultdict(list), defaultdict(list)
    for place, cell in enumerate(header):
        exact[cell].append(place)
        alike[folded(cell)].append(place)
    places = {}
    for name in names:
        if len(found := exact[name] or alike[folded(name)]) > 1:
            raise DataError(f"{source} has {len(found)} columns named {name!r}; rename all but one")
        if found:
            places[name] = found[0]
    return places


def no_such_column(name: str, header: Sequence[str]) -> str:
    """A message that lists the header's names, and suggests the closest."""
    shown = ", ".join(repr(each[:30]) for each in header[:8]) + (", ..." if len(header) > 8 else "")
    return f"there is no column {name!r} among {shown}{did_you_mean(name, header)}"
