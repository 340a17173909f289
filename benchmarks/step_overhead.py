"""The overhead of a step: small batches against large, two cores against one, and a single record.

Speeds are those of a first pass through `paddle-lite train`, over generated data.
"""

import os
import subprocess
import sys
from functools import partial

import click
import numpy as np
from cells import at_least, at_most, figure, print_header, print_row
from click_data import COUNT_COLUMNS, ClickLog, criteo_tsv
from commands import Job, scratch_folder
from harness import IdStream, benchmark, median_call_seconds, medians

import paddle_lite as pl

MODELS = {
    "lr": ("Logistic regression", "click_model", {"model": "lr"}, "clicks"),
    "mf": ("Matrix factorisation", "two_tower", {"columns": "user:item:rating"}, "ratings"),
    "deepfm": ("DeepFM", "click_model", {"model": "deepfm"}, "clicks"),
}
BATCH_GOAL, CORES_GOAL, MOST_MICROSECONDS = 0.85, 1.8, 100
RECORDS = 2000


def write_data(folder, lines):
    ClickLog(most_values=10 * lines).write(lines, {folder / "clicks": criteo_tsv})
    users, items = (IdStream(count, 0.8, count).draw(4 * lines).tolist() for count in (100_000, 20_000))
    (folder / "ratings").write_text("".join(map("{},{},{}\n".format, users, items, np.mod(users, 5) + 1)))


def speed(job, *flags, batch_size=256, cores=2):
    """The command inherits this process's cores."""
    allowed, job.arguments["batch_size"] = os.sched_getaffinity(0), batch_size
    os.sched_setaffinity(0, sorted(allowed)[:cores])
    try:
        return job.speed(*flags)
    finally:
        os.sched_setaffinity(0, allowed)


def speed_beside_work(job, *flags):
    """Another process keeps one core busy."""
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as other:
        try:
            return speed(job, *flags)
        finally:
            other.kill()


def records_of(job):
    with job.data.open() as file:
        lines = [next(file).rstrip("\n") for _ in range(RECORDS)]
    if job.config == "two_tower":
        return [dict(zip(("user", "item"), line.split(","), strict=False)) for line in lines]
    names = [f"I{i + 1}" for i in range(COUNT_COLUMNS)] + [f"C{i + 1}" for i in range(26)]
    return [dict(zip(names, line.split("\t")[1:], strict=True)) for line in lines]


def microseconds_a_record(job, repeats):
    job.arguments["batch_size"] = 256
    job.train()
    model, calls = pl.load(job.save_dir), [(record,) for record in records_of(job)]
    return 1e6 * median_call_seconds({"ours": model.predict_one}, lambda: calls, repeats)["ours"]


@benchmark(__doc__, MODELS, has_peers=False, repeats=5)
@click.option("--lines", default=1_000_000, help="Of clicks. There are four times as many ratings.")
def main(cases, repeats, lines):
    columns = "Examples/s", "Over `--replay=0`", "Over batch 4,096", "Goal for batches", "Over one core"
    columns += "Goal for cores", "Over one thread, beside a busy process", "Goal beside it"
    columns += "`predict_one`, µs", "Goal for a record"
    print_header("At batch 256, on two cores", *columns, name="step_overhead")
    with scratch_folder() as folder:
        write_data(folder, lines)
        for title, config, arguments, data in map(MODELS.get, cases):
            job = Job(config, dict(arguments), folder / data)
            measurements = {
                "plain": partial(speed, job),
                "direct": partial(speed, job, "--replay=0"),
                "large": partial(speed, job, batch_size=4096),
                "alone": partial(speed, job, cores=1),
                "beside": partial(speed_beside_work, job),
                "one beside": partial(speed_beside_work, job, "--trainer_count=1"),
            }
            plain, *others, all_threads, one_thread = medians(measurements, repeats).values()
            direct, large, alone = (plain / other for other in others)
            record = microseconds_a_record(job, repeats)
            print_row(
                *(title, figure(plain), f"{direct:.2f}", f"{large:.2f}", at_least(BATCH_GOAL, large)),
                *(
                    f"{alone:.2f}",
                    at_least(CORES_GOAL, alone),
                    f"{all_threads / one_thread:.2f}",
                    at_least(1, all_threads / one_thread),
                    figure(record),
                    at_most(MOST_MICROSECONDS, record),
                ),
            )


if __name__ == "__main__":
    main()
