"""Pictures. matplotlib is optional, and needs no display."""

from pathlib import Path
from typing import TYPE_CHECKING

from paddle_lite.checkpoint.atomic_file import replacing
from paddle_lite.errors import ConfigError, ResourceError

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def new_figure(width: float, height: float) -> "Figure":
    """The sizes are in inches."""
    try:
        from matplotlib.figure import Figure
    except ImportError:
        raise ResourceError("plot needs matplotlib; install it with `pip install matplotlib`") from None
    return Figure((width, height), dpi=120, layout="constrained")


def save_figure(figure: "Figure", path: Path) -> None:
    """Writes the figure in the format that the path's suffix names."""
    if (kind := path.suffix.lower().removeprefix(".")) not in ("png", "svg", "pdf"):
        raise ConfigError(f"--output must end in .png, .svg or .pdf, unlike {path}")
    with replacing(path) as file:
        figure.savefig(file, format=kind)
