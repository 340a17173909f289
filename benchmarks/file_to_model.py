"""From a file to a saved model and on to predictions, as whole processes, beside Vowpal Wabbit.

Each side's learning rate is chosen on a validation file. Log loss is measured on a third file, from the
predictions that each program writes.
"""

import os
import shutil
import statistics
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import click
import numpy as np
from file_to_model_data import HASH_BITS, ClickLog, criteo_tsv, criteo_vw, hashed_libsvm, hashed_vw
from harness import print_header, print_row, seconds

OURS = Path(sys.executable).with_name("paddle-lite")
# Its package's entry point runs the native driver, with its parsing thread.
VW = [shutil.which("vw")] if shutil.which("vw") else [sys.executable, "-m", "vowpalwabbit"]
FURTHER_PASSES = 3
# A child's peak memory includes that of the process that started it, so a small process starts it.
PEAK_MEMORY = (
    "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True); "
    "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
)


def run(*command, output=os.devnull):
    with open(output, "wb") as file:
        finished = subprocess.run([*map(str, command)], stdout=file, stderr=subprocess.PIPE, text=True)
    if finished.returncode:
        sys.exit(finished.stderr)


class PaddleLite:
    rates = (0.01, 0.02, 0.05, 0.1)

    def __init__(self, folder, to_text, config, config_args):
        self.folder, self.to_text, self.config, self.config_args = folder, to_text, config, config_args
        self.rate = self.rates[0]

    def forget(self):
        shutil.rmtree(self.folder / "model", ignore_errors=True)

    def train_command(self, passes):
        return [
            *(OURS, "train", f"--config={self.config}", f"--train_data={self.folder / 'train'}"),
            f"--config_args={self.config_args},optimizer=adagrad,learning_rate={self.rate}",
            *(f"--save_dir={self.folder / 'model'}", f"--num_passes={passes}", "--saving_period=1000"),
            "--log_period=0",
        ]

    def predict(self, data):
        flags = f"--model={self.folder / 'model'}", f"--data={self.folder / data}"
        run(OURS, "predict", *flags, output=self.folder / "scores")


class VowpalWabbit:
    rates = (0.02, 0.05, 0.1, 0.2)

    def __init__(self, folder, to_text):
        self.folder, self.to_text, self.rate = folder, to_text, self.rates[0]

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


def log_loss(program, data, labels):
    program.predict(data)
    scores = np.loadtxt(program.folder / "scores").clip(1e-7, 1 - 1e-7)
    return -np.log(np.where(labels, scores, 1 - scores)).mean()


def choose_rate(program, labels):
    losses = {}
    for rate in program.rates:
        program.rate = rate
        time_training(program)
        losses[rate] = log_loss(program, "validation", labels)
    program.rate = min(losses, key=losses.get)


def medians(measurements, repeats):
    """They take turns, so that drift hits all."""
    rounds = [[measure() for measure in measurements] for _ in range(repeats)]
    return [statistics.median(taken) for taken in zip(*rounds, strict=True)]


def time_further_pass(program):
    """Against a run of two passes, so that writing the cache is in both."""
    return (time_training(program, 2 + FURTHER_PASSES) - time_training(program, 2)) / FURTHER_PASSES


def compare(title, programs, lines, repeats):
    log, labels = ClickLog(most_values=10 * lines), {}
    for program in programs:
        program.folder.mkdir()
    for name, count in (("train", lines), ("validation", lines // 10), ("test", lines // 5)):
        labels[name] = log.write(count, {program.folder / name: program.to_text for program in programs})
    for program in programs:
        choose_rate(program, labels["validation"])

    def report(work, measure, with_loss=False):
        ours, theirs = medians([partial(measure, program) for program in programs], repeats)
        losses = [
            f"{log_loss(each, 'test', labels['test']):.4f} (rate {each.rate})" if with_loss else ""
            for each in programs
        ]
        print_row(f"{title}: {work}", f"{ours:.2f}", f"{theirs:.2f}", f"**{theirs / ours:.1f}×**", *losses)

    report("one pass", time_training, with_loss=True)
    report("predict", lambda program: seconds(program.predict, "train"))
    report("each further pass", time_further_pass)


def compare_start(folder, repeats):
    small = PaddleLite(folder, hashed_libsvm, "sparse_mlp", f"features={2**HASH_BITS // 1024},hidden=0")
    folder.mkdir()
    (folder / "train").write_text("1 1:1 2:1\n0 2:1 3:1\n" * 500)

    def first_batch():
        small.forget()
        command = [*map(str, small.train_command(1)), "--log_period=1"]
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
            taken = seconds(next, (line for line in process.stderr if " Batch=1 " in line))
            process.communicate()
        return taken

    commands = (sys.executable, "-c", "import click"), (OURS, "--help")
    floor, *times = medians([*(partial(seconds, run, *each) for each in commands), first_batch], 3 * repeats)
    print_header("Start", "Seconds", 'Times `python -c "import click"`')
    for title, taken in zip(("`paddle-lite --help`", "First batch of a small job"), times, strict=True):
        print_row(title, f"{taken:.3f}", f"{taken / floor:.1f}")


def compare_memory(program, lines):
    """Columns have at most 1,000 values here, so that the tables are equally small for both files."""
    program.folder.mkdir()
    print_header("Lines in a pass", "Peak memory, MiB")
    for count in (lines, 10 * lines):
        ClickLog(most_values=1000).write(count, {program.folder / "train": program.to_text})
        program.forget()
        run(sys.executable, "-c", PEAK_MEMORY, *program.train_command(1), output=program.folder / "peak")
        print_row(f"{count:,}", int((program.folder / "peak").read_text()) // 1024)


@click.command(help=__doc__, context_settings={"show_default": True})
@click.option("--lines", default=1_000_000, help="The memory part also writes ten times as many, 2.7 GB.")
@click.option("--batch-size", default=1024)
@click.option("--repeats", default=3)
@click.option("--only", type=click.Choice(["hashed", "raw", "start", "memory"]), multiple=True)
def main(lines, batch_size, repeats, only):
    parts = only or ("hashed", "raw", "start", "memory")
    linear = hashed_libsvm, "sparse_mlp", f"features={2**HASH_BITS},hidden=0,batch_size={batch_size}"
    clicks = criteo_tsv, "click_model", f"model=lr,batch_size={batch_size}"
    races = {"hashed": ("26 hashed features", linear, hashed_vw), "raw": ("Raw lines", clicks, criteo_vw)}
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        # An installed wheel has its bytecode, so a checkout should too.
        os.environ |= {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": str(folder / "bytecode")}
        if chosen := [part for part in parts if part in races]:
            print_header(
                f"{lines:,} lines", "Ours, s", "Vowpal Wabbit", "Ratio", "Our log loss", "Its log loss"
            )
        for part in chosen:
            title, ours, theirs = races[part]
            programs = PaddleLite(folder / part, *ours), VowpalWabbit(folder / f"{part}-vw", theirs)
            compare(title, programs, lines, repeats)
        if "start" in parts:
            compare_start(folder / "start", repeats)
        if "memory" in parts:
            compare_memory(PaddleLite(folder / "memory", *clicks), lines)


if __name__ == "__main__":
    main()
