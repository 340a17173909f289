"""From a file to a saved model and on to predictions, as whole processes, beside Vowpal Wabbit.

click_model runs at its default learning rate. The other rates are chosen on a validation file. Log loss is
measured on a third file, from the predictions that each program writes.
"""

import math
import shutil
import sys
from functools import partial

import click
import numpy as np
from cells import at_least, at_most, figure, print_header, print_row, times
from click_data import HASH_BITS, ClickLog, criteo_tsv, criteo_vw, hashed_libsvm, hashed_vw
from commands import PADDLE_LITE, Job, run, scratch_folder, start
from harness import benchmark, medians, seconds

# Its package's entry point runs the native driver, with its parsing thread.
VW = [shutil.which("vw")] if shutil.which("vw") else [sys.executable, "-m", "vowpalwabbit"]
FURTHER_PASSES = 10
RATES = (0.035, 0.05, 0.07, 0.1, 0.14)
# The title; our format, config and arguments; and the peer's format.
FILES = {
    "hashed": (
        "26 hashed features",
        hashed_libsvm,
        "sparse_mlp",
        {"features": 2**HASH_BITS, "hidden": 0},
        hashed_vw,
    ),
    "raw": ("Raw lines", criteo_tsv, "click_model", {"model": "lr"}, criteo_vw),
}
HELP_GOAL, FIRST_BATCH_GOAL = 3, 10


class PaddleLite:
    def __init__(self, folder, to_text, config, arguments):
        self.folder, self.to_text = folder, to_text
        self.rate = None if config == "click_model" else RATES[1]
        self.job = Job(config, arguments | {"optimizer": "adagrad"}, folder / "train")
        self.forget = self.job.forget

    def train_command(self, passes):
        if self.rate:
            self.job.arguments["learning_rate"] = self.rate
        return self.job.command("--log_period=0", passes=passes)

    def predict(self, data):
        run(*self.job.predict_command(self.folder / data), output=self.folder / "scores")


class VowpalWabbit:
    def __init__(self, folder, to_text):
        self.folder, self.to_text, self.rate = folder, to_text, RATES[1]

    def forget(self):
        for name in ("model", "cache"):
            (self.folder / name).unlink(missing_ok=True)

    def train_command(self, passes):
        """--adaptive alone is Adagrad, which is faster here than the default rule."""
        again = ["--passes", passes, "--cache_file", self.folder / "cache", "--holdout_off"]
        return [
            *(*VW, "--quiet", "-d", self.folder / "train", "-f", self.folder / "model", "-b", HASH_BITS),
            *("--loss_function=logistic", "--link=logistic", "--adaptive", "-l", self.rate),
            *("--predict_only_model", *(again if passes > 1 else [])),
        ]

    def predict(self, data):
        files = "-i", self.folder / "model", "-d", self.folder / data, "-p", self.folder / "scores"
        run(*VW, "--quiet", "-t", *files)


def time_training(program, passes=1):
    program.forget()
    return seconds(run, *program.train_command(passes))


def time_predicting(program):
    return seconds(program.predict, "train")


def time_further_pass(program):
    """Against a run of two passes, so that writing the cache is in both.

    A virtual machine is slow to supply memory that has lain unused, so neither of the two comes first.
    """
    time_training(program, 2)
    return (time_training(program, 2 + FURTHER_PASSES) - time_training(program, 2)) / FURTHER_PASSES


# The title, the measurement and the goal.
WORKS = {
    "pass": ("one pass", time_training, 4),
    "predict": ("predict", time_predicting, 6),
    "further": ("each further pass", time_further_pass, 6),
}


def log_loss(program, data, labels):
    program.predict(data)
    scores = np.loadtxt(program.folder / "scores").clip(1e-7, 1 - 1e-7)
    return -np.log(np.where(labels, scores, 1 - scores)).mean()


def choose_rate(program, labels):
    """Raises the rate for as long as the validation loss falls."""
    losses = {}
    for rate in RATES:
        program.rate = rate
        time_training(program)
        losses[rate] = log_loss(program, "validation", labels)
        if losses[rate] > min(losses.values()):
            break
    program.rate = min(losses, key=losses.get)


def compare(title, programs, works, lines, repeats):
    """Ours is the first program, and may be the only one."""
    log, labels = ClickLog(most_values=10 * lines), {}
    for program in programs:
        program.folder.mkdir()
    for name, count in (("train", lines), ("validation", lines // 10), ("test", lines // 5)):
        labels[name] = log.write(count, {program.folder / name: program.to_text for program in programs})
    if len(programs) > 1:
        for program in programs:
            if program.rate:
                choose_rate(program, labels["validation"])
    time_training(programs[0])  # so that there is a model to predict with

    for work, measure, goal in works:
        taken = medians({program: partial(measure, program) for program in programs}, repeats)
        ours, theirs, *_ = *taken.values(), math.nan
        verdict, loss_cells = at_least(goal, theirs / ours), ["", ""]
        if measure is time_training:
            losses = [log_loss(program, "test", labels["test"]) for program in programs]
            verdict = at_least(goal, theirs / ours, "log loss no worse", losses[0] <= losses[-1])
            for place, program in enumerate(programs):
                loss_cells[place] = f"{losses[place]:.4f} (rate {program.rate or 'by default'})"
        print_row(
            f"{title}: {work}",
            f"{ours:.2f}",
            figure(theirs, ".2f"),
            times(theirs / ours),
            verdict,
            *loss_cells,
        )


def compare_checking(title, ours, repeats):
    """The peer of `check` is our own training pass."""
    check = PADDLE_LITE, "check", *ours.job.config_flags, f"--data={ours.job.data}"
    taken = medians({"check": partial(seconds, run, *check), "pass": partial(time_training, ours)}, repeats)
    ratio = taken["pass"] / taken["check"]
    return title, f"{taken['check']:.2f}", f"{taken['pass']:.2f}", f"{ratio:.2f}", at_least(1, ratio)


def compare_files(files, batch_size, peers, works, lines, repeats):
    columns = "Ours, s", "Vowpal Wabbit", "Ratio", "Goal", "Our log loss", "Its log loss"
    print_header(f"{lines:,} lines", *columns, name=f"file_to_model_{batch_size or 'default'}")
    batch = {"batch_size": batch_size} if batch_size else {}
    checks = []
    for title, our_format, config, arguments, its_format in files:
        with scratch_folder() as folder:
            ours = PaddleLite(folder / "ours", our_format, config, arguments | batch)
            programs = [ours, VowpalWabbit(folder / "peer", its_format)] if peers else [ours]
            compare(title, programs, map(WORKS.get, works), lines, repeats)
            checks.append(compare_checking(title, ours, repeats))
    print_header(f"{lines:,} lines", "`check`, s", "Our one pass", "Ratio", "Goal", name="check")
    for cells in checks:
        print_row(*cells)


def compare_start(folder, repeats):
    job = Job("sparse_mlp", {"features": 4096, "hidden": 0, "optimizer": "adagrad"}, folder / "small")
    job.data.write_text("1 1:1 2:1\n0 2:1 3:1\n" * 500)

    def first_batch():
        job.forget()
        with start(*job.command("--log_period=1")) as process:
            taken = seconds(next, (line for line in process.stderr if " Batch=1 " in line))
            process.communicate()
        return taken

    measurements = {
        "floor": partial(seconds, run, sys.executable, "-c", "import click"),
        "`paddle-lite --help`": partial(seconds, run, PADDLE_LITE, "--help"),
        "First batch of a small job": first_batch,
    }
    taken = medians(measurements, 3 * repeats)
    floor = taken.pop("floor")
    print_header("Start", "Seconds", 'Times `python -c "import click"`', "Goal", name="start")
    for (title, ours), goal in zip(taken.items(), (HELP_GOAL, FIRST_BATCH_GOAL), strict=True):
        print_row(title, f"{ours:.3f}", f"{ours / floor:.1f}", at_most(goal, ours / floor))


@benchmark(__doc__, [*FILES, "start"])
@click.option("--work", "works", multiple=True, type=click.Choice(list(WORKS)), default=list(WORKS))
@click.option("--lines", default=1_000_000)
@click.option("--batch-size", "batch_sizes", multiple=True, default=[0], help="0 is the config's own.")
def main(cases, repeats, peers, works, lines, batch_sizes):
    if files := [FILES[name] for name in cases if name in FILES]:
        for batch_size in batch_sizes:
            compare_files(files, batch_size, peers, works, lines, repeats)
    if "start" in cases:
        with scratch_folder() as folder:
            compare_start(folder, repeats)


if __name__ == "__main__":
    main()
