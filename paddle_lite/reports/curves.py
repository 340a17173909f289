"""Learning curves, from metrics.jsonl."""

import json
import math
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from paddle_lite.checkpoint.files import reporting
from paddle_lite.checkpoint.layout import METRICS
from paddle_lite.errors import ConfigError, DataError, suggest_or_list
from paddle_lite.reports.figures import new_figure

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Curves: TypeAlias = dict[str, dict[str, list[tuple[float, float]]]]  # by metric, then event: (samples, value)

_LINES: dict[str, dict[str, Any]] = {
    "batch": {"label": "training, latest batches", "linewidth": 1, "alpha": 0.35},
    "pass": {"label": "training, whole pass", "linestyle": "--", "marker": "o", "fillstyle": "none"},
    "validation": {"label": "held out", "linestyle": ":", "marker": "s", "fillstyle": "none"},
    "test": {"label": "test", "linewidth": 2, "marker": "o"},
}
_PANELS_IN_A_ROW = 3


def read_curves(run: Path) -> Curves:
    """`run` is a save_dir or its metrics file."""
    path = run / METRICS if run.is_dir() else run
    curves: Curves = defaultdict(lambda: defaultdict(list))
    with reporting("read", path), path.open("rb") as file:
        for number, line in enumerate(file, 1):
            try:
                if line.strip():
                    _add_record(curves, json.loads(line))
            except (ValueError, KeyError, TypeError, RecursionError):
                if line.endswith(b"\n"):  # otherwise the run is still writing it
                    raise DataError(f"{path}, line {number}: not a record of `paddle-lite train`") from None
    if not curves:
        raise DataError(f"{path} has no metrics yet")
    return curves


def _add_record(curves: Curves, record: dict[str, Any]) -> None:
    if (event := record["event"]) not in _LINES:
        return
    # A batch's evaluators cover the pass so far, and would saw up and down with each new pass.
    values = {"cost": record["current_cost"]} if event == "batch" else {"cost": record["cost"]}
    for name, value in (values if event == "batch" else values | record["evaluators"]).items():
        point = float(record["total_samples"]), math.nan if value is None else float(value)
        curves[name][event].append(point)


def draw_curves(runs: Sequence[Path], metrics: Sequence[str] = ()) -> "Figure":
    """A panel for each metric, and a colour for each run."""
    by_run = {str(run): read_curves(run) for run in runs}
    known = list(dict.fromkeys(name for curves in by_run.values() for name in curves))
    for name in metrics:
        if name not in known:
            hint = suggest_or_list(name, known, "there are")
            raise ConfigError(f"no run has the metric {name!r}{hint}")
    names = metrics or known
    rows = math.ceil(len(names) / _PANELS_IN_A_ROW)
    columns = math.ceil(len(names) / rows)
    figure = new_figure(max(4.4 * columns, 6.4), 3.2 * rows + 0.6)

    from matplotlib.lines import Line2D
    from matplotlib.ticker import EngFormatter

    events = set()
    for place, name in enumerate(names, 1):
        axes = figure.add_subplot(rows, columns, place)
        for number, curves in enumerate(by_run.values()):
            for event, points in curves.get(name, {}).items():
                axes.plot(*zip(*points, strict=True), color=f"C{number}", markersize=4, **_LINES[event])
                events.add(event)
        axes.set_title(name, parse_math=False)
        axes.set_xlabel("samples trained")
        axes.set_xlim(left=0)
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
        axes.grid(alpha=0.3)
    keys = [Line2D([], [], color=f"C{n}", linewidth=6, label=run) for n, run in enumerate(by_run)]
    keys += [Line2D([], [], color="0.3", markersize=4, **_LINES[name]) for name in _LINES if name in events]
    legend = figure.legend(handles=keys, loc="outside lower center", ncols=columns + 1, frameon=False)
    for text in legend.get_texts():
        text.set_parse_math(False)
    return figure
