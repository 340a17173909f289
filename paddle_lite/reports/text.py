"""Plain-text tables."""

from collections.abc import Iterable, Sequence


def printable(text: str) -> str:
    """Text from a file must not steer the terminal."""
    return text if text.isprintable() else repr(text)


def aligned(rows: Iterable[Sequence[object]]) -> str:
    """Columns that hold whole numbers are aligned on the right."""
    given = list(rows)
    cells = [
        [f"{cell:,}" if isinstance(cell, int) else printable(str(cell)) for cell in row] for row in given
    ]
    sides = [">" if any(isinstance(cell, int) for cell in each) else "<" for each in zip(*given, strict=True)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    line = "  ".join(f"{{:{side}{width}}}" for side, width in zip(sides, widths, strict=True))
    return "\n".join(line.format(*row).rstrip() for row in cells)
