"""Time and peak memory of whole processes, on a click log and on one ten times as long.

The long log is ten copies of the short one, so both give tables of the same size.
"""

import sys
from functools import partial

import click
from cells import at_most, figure, print_header, print_row
from click_data import ClickLog, criteo_tsv
from commands import Job, run, scratch_folder
from harness import benchmark, medians

# A child's peak memory includes that of the process that started it, so a small process starts it.
MEASURED = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024)
"""
TIME_GOAL, MEMORY_GOAL = 11, 1.1


def measure(command, folder):
    """Seconds and MiB."""
    run(sys.executable, "-c", MEASURED, *command, output=folder / "measured")
    return [*map(float, (folder / "measured").read_text().split())]


def training(job, passes):
    job.forget()
    return measure(job.command(passes=passes), job.data.parent)


def predicting(job):
    return measure(job.predict_command(job.data), job.data.parent)


WORKS = {
    "pass": ("One pass", partial(training, passes=1)),
    "passes": ("Three passes", partial(training, passes=3)),
    "predict": ("`predict`", predicting),
}


@benchmark(__doc__, WORKS, has_peers=False)
@click.option("--lines", default=400_000, help="In the short log. A line takes 270 bytes.")
def main(cases, repeats, lines):
    with scratch_folder() as folder:
        short, long = (Job("click_model", {"batch_size": 1024}, folder / name) for name in ("short", "long"))
        ClickLog(most_values=lines).write(lines, {short.data: criteo_tsv})
        with long.data.open("wb") as file:
            file.writelines([short.data.read_bytes()] * 10)
        short.train()  # so that there is a model to predict with
        columns = (
            "Seconds",
            "Ratio of time",
            "Goal for time",
            "Peak MiB",
            "Ratio of memory",
            "Goal for memory",
        )
        print_header(f"{lines:,} / {10 * lines:,} lines", *columns, name="scaling")
        for title, work in map(WORKS.get, cases):
            found = medians({"short": partial(work, short), "long": partial(work, long)}, repeats)
            cells = []
            for few, many, form, goal in zip(
                *found.values(), (".2f", ",.0f"), (TIME_GOAL, MEMORY_GOAL), strict=True
            ):
                cells += [
                    f"{figure(few, form)} / {figure(many, form)}",
                    f"{many / few:.2f}",
                    at_most(goal, many / few),
                ]
            print_row(title, *cells)


if __name__ == "__main__":
    main()
