"""Draws each ratio to a peer as a bar: right of 1 where we are faster, and left of it where we are slower."""

from itertools import groupby

import matplotlib
from matplotlib.figure import Figure

# These show on a white page and on a dark one.
INK, FASTER, SLOWER = "#777e87", "#3987e5", "#e8702a"
STYLE = {
    **dict.fromkeys(("text.color", "axes.edgecolor", "axes.labelcolor", "xtick.color", "ytick.color"), INK),
    "font.size": 9,
    "svg.fonttype": "none",
    "svg.hashsalt": "speed",  # so that the same figures give the same file
}


def _draw_ratio(axes, place, ratio):
    axes.barh(place, ratio.value - 1, left=1, height=0.65, color=FASTER if ratio.value >= 1 else SLOWER)
    _label(axes, place, ratio.work.split(";")[0].replace("`", ""))
    end = max(ratio.value, 1), place
    axes.annotate(f"{ratio.value:g}×", end, (4, 0), textcoords="offset points", va="center")


def _label(axes, place, text, **style):
    axes.text(-0.01, place, text, transform=axes.get_yaxis_transform(), ha="right", va="center", **style)


@matplotlib.rc_context(STYLE)
def draw(ratios, path):
    figure = Figure(figsize=(6, 1 + 0.26 * len(ratios)))
    axes, place = figure.subplots(), 0
    for section, members in groupby(ratios, lambda ratio: ratio.section):
        _label(axes, place, section, weight="bold")
        for ratio in members:
            place += 1
            _draw_ratio(axes, place, ratio)
        place += 1.3
    axes.set(xscale="log", yticks=[], ylim=(place - 0.5, -0.7), xlabel="Times as fast as the peer")
    ticks = (0.3, 0.5, 1, 2, 3, 5, 10, 20)
    axes.set_xticks(ticks, [f"{tick:g}×" for tick in ticks])
    axes.minorticks_off()
    axes.spines[["top", "right", "left"]].set_visible(False)
    axes.axvline(1, color=INK, linewidth=0.8)
    figure.savefig(path, transparent=True, bbox_inches="tight", metadata={"Date": None, "Creator": None})
