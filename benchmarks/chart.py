"""Draws each ratio to a peer beside its goal."""

from itertools import groupby

import matplotlib
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

# These show on a white page and on a dark one.
INK, MET, MISSED, GOAL = "#777e87", "#3987e5", "#e8702a", "#a35fd0"
STYLE = {
    **dict.fromkeys(("text.color", "axes.edgecolor", "axes.labelcolor", "xtick.color", "ytick.color"), INK),
    "font.size": 9,
    "svg.fonttype": "none",
    "svg.hashsalt": "speed",  # so that the same figures give the same file
}
GOAL_MARK = {"marker": "D", "markersize": 6, "color": GOAL, "markeredgecolor": "white", "linestyle": ""}


def _bar_style(missed):
    return (
        {"facecolor": MISSED, "hatch": "///", "edgecolor": "white", "linewidth": 0}
        if missed
        else {"facecolor": MET}
    )


def _draw_goal(axes, place, goal):
    axes.barh(place, goal.ratio - 1, left=1, height=0.65, **_bar_style(goal.missed))
    axes.plot(goal.target, place, **GOAL_MARK)
    _label(axes, place, goal.work.split(";")[0].replace("`", ""))
    verdict = f"{goal.ratio:g}×  (goal {goal.verdict.replace('*', '')})"
    end = max(goal.ratio, goal.target), place
    axes.annotate(
        verdict, end, (8, 0), textcoords="offset points", va="center", color=MISSED if goal.missed else INK
    )


def _label(axes, place, text, **style):
    axes.text(-0.01, place, text, transform=axes.get_yaxis_transform(), ha="right", va="center", **style)


@matplotlib.rc_context(STYLE)
def draw(goals, path):
    figure = Figure(figsize=(7.5, 1 + 0.3 * len(goals)))
    axes, place = figure.subplots(), 0
    for section, members in groupby(goals, lambda goal: goal.section):
        _label(axes, place, section, weight="bold")
        for goal in members:
            place += 1
            _draw_goal(axes, place, goal)
        place += 1.3
    axes.set(xscale="log", yticks=[], ylim=(place - 0.5, -0.7), xlabel="Times as fast as the peer")
    ticks = (1, 2, 3, 5, 10, 20)
    axes.set_xticks(ticks, [f"{tick}×" for tick in ticks])
    axes.minorticks_off()
    axes.spines[["top", "right", "left"]].set_visible(False)
    axes.axvline(1, color=INK, linewidth=0.8)
    keys = Patch(**_bar_style(False)), Patch(**_bar_style(True)), Line2D([], [], **GOAL_MARK)
    axes.legend(
        keys, ("Met", "Missed", "Goal"), ncols=3, frameon=False, loc="lower left", bbox_to_anchor=(0, 1)
    )
    figure.savefig(path, transparent=True, bbox_inches="tight", metadata={"Date": None, "Creator": None})
