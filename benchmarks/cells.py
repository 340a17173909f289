"""The Markdown tables that the benchmarks print. A figure that was not measured is NaN, and prints empty."""

import math

MISSED = "**missed**"


def print_row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def print_header(*cells, name=None):
    """report.py copies a table that has a name to the marker of that name in docs/performance.md."""
    print(f"\n<!-- {name} -->" if name else "")
    print_row(*cells)
    print("|" + "---|" * len(cells))


def figure(value, form=",.0f"):
    return "" if math.isnan(value) else format(value, form)


def milliseconds(*seconds):
    known = [1000 * each for each in seconds if not math.isnan(each)]
    return " / ".join(format(each, ".3g" if each < 100 else ",.0f") for each in known)


def times(ratio):
    return (
        "" if math.isnan(ratio) else f"**{ratio:{'.2g' if ratio < 0.1 else '.2f' if ratio < 2 else '.1f'}}×**"
    )


def at_least(goal, ratio, condition="", holds=True):
    """A goal of speed over a peer, which the chart shows. It may have a further condition."""
    text = f"{goal:g}×, {condition}" if condition else f"{goal:g}×"
    return text if math.isnan(ratio) else _judged(text, ratio >= goal and holds)


def at_most(limit, value):
    return _judged(f"at most {limit:g}", value <= limit)


def _judged(goal, met):
    return f"{goal}: {'met' if met else MISSED}"
