"""The benchmarks' report, on a made-up page."""

import importlib
import math
from pathlib import Path

import pytest

pytest.importorskip("matplotlib")

PROJECT = Path(__file__).resolve().parents[2]
STEPS = """\
| Rule | Peer | Ratio |
|---|---|---|
| Adam | SparseAdam | **7.5×** |
| Adagrad | FBGEMM | **9.0×** |"""
PAGE = f"""\
# Performance

<!-- machine -->

An abacus.

<!-- end -->

## Steps

Words by hand.

<!-- table_step -->

{STEPS}

<!-- end -->

## Clusters

<!-- cluster_step -->
<!-- end -->

Last words.
"""
README = "Before.\n\n<!-- headlines -->\n<!-- end -->\n\nAfter.\n"


@pytest.fixture
def report(monkeypatch):
    monkeypatch.syspath_prepend(PROJECT / "benchmarks")
    return importlib.import_module("report")


@pytest.fixture
def cells(report):
    return importlib.import_module("cells")


@pytest.fixture
def root(tmp_path):
    (tmp_path / "docs").mkdir()
    (tmp_path / "docs/performance.md").write_text(PAGE, "utf-8")
    (tmp_path / "README.md").write_text(README, "utf-8")
    return tmp_path


def read(root, name="docs/performance.md"):
    return (root / name).read_text("utf-8")


def test_a_program_rewrites_only_its_own_table_and_leaves_goals_out(report, cells, root, capsys):
    def measure(program):
        print("a library's chatter")
        cells.print_header("Model", "Ratio", "Goal", name=program)
        cells.print_row(r"Two trainers \1", cells.times(3.7), cells.at_least(4, 3.7))
        cells.print_header("A table with no name")
        return report.printed_tables(capsys.readouterr().out)

    report.regenerate(root, ["cluster_step"], "An abacus.", measure)

    table = "| Model | Ratio |\n|---|---|\n| Two trainers \\1 | **3.7×** |"
    assert read(root) == PAGE.replace("<!-- cluster_step -->\n", f"<!-- cluster_step -->\n\n{table}\n\n")
    assert ">3.7×<" in read(root, "docs/speed.svg")
    assert ">7.5×<" in read(root, "docs/speed.svg")


def test_the_headlines_and_the_chart_follow_the_page(report, root):
    report.publish(root, {})
    assert "| 7.5× |\n" in read(root, "README.md")

    report.publish(root, {"table_step": STEPS.replace("**7.5×**", "**6.5×**")})

    readme, chart = read(root, "README.md"), read(root, "docs/speed.svg")
    assert "| 6.5× |\n" in readme and "7.5×" not in readme + chart
    assert readme.startswith("Before.\n") and readme.endswith("\nAfter.\n")
    report.publish(root, {})
    assert (read(root, "README.md"), read(root, "docs/speed.svg")) == (readme, chart)


def test_the_headline_over_vowpal_wabbit_is_that_of_the_default_batch(report):
    def headlines(marker):
        table = "| Lines | Ratio |\n|---|---|\n| Raw lines: one pass | **3.0×** |"
        return report.headlines(list(report.ratios(f"# Files\n<!-- {marker} -->\n{table}\n<!-- end -->")))

    assert "| Vowpal Wabbit | 3× |" in headlines("file_to_model_default")
    assert "Vowpal Wabbit" not in headlines("file_to_model_1024")


def test_a_table_with_no_marker_is_refused(report, root):
    with pytest.raises(SystemExit, match="no place for scaling"):
        report.publish(root, {"scaling": STEPS, "table_step": ""})
    assert read(root) == PAGE


def test_a_headline_that_lost_its_row_is_refused(report, root):
    with pytest.raises(SystemExit, match="Adagrad against"):
        report.publish(root, {"table_step": STEPS.replace("Adagrad", "Renamed")})


def test_figures_of_two_machines_are_never_mixed(report, root):
    with pytest.raises(SystemExit, match="Run all the programs"):
        report.regenerate(root, ["cluster_step"], "A slide rule.", lambda program: {})
    assert read(root) == PAGE

    def measure(program):
        if program != report.PROGRAMS[0]:
            raise SystemExit("failed")
        return {"cluster_step": "| New |"}

    with pytest.raises(SystemExit, match="failed"):
        report.regenerate(root, report.PROGRAMS, "A slide rule.", measure)
    assert report.parts(read(root)) == {
        "machine": "A slide rule.",
        "table_step": "",
        "cluster_step": "| New |",
    }


def test_goals_are_judged_before_rounding(cells):
    assert (cells.times(5.99), cells.at_least(6, 5.99)) == ("**6.0×**", "6×: **missed**")
    assert cells.at_least(6, 6) == "6×: met"
    assert cells.at_least(8, 9, "none under 4×", holds=False) == "8×, none under 4×: **missed**"
    assert cells.at_least(6, math.nan) == "6×"
    assert (cells.at_most(1.5, 1.5), cells.at_most(1.5, 1.51)) == (
        "at most 1.5: met",
        "at most 1.5: **missed**",
    )


def test_the_readme_repeats_the_real_page(report):
    found = list(report.ratios(read(PROJECT)))
    assert report.parts(read(PROJECT, "README.md"))["headlines"] == report.headlines(found)
