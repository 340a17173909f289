"""From AG News to a saved classifier, as whole processes: text_classifier at its defaults, beside fastText.

We read the compressed file as it is. fastText gets plain lines whose words have been made ready.
"""

import shutil
import sys
from functools import partial

import click
import fasttext
from accuracy_peers import fasttext_lines
from cells import at_least, print_header, print_row, times
from commands import paddle_lite as command
from commands import run, scratch_folder
from harness import medians, seconds
from shipped_sets import TASKS, over_tasks

import paddle_lite
from paddle_lite.machine import default_threads

GOAL = 2.5
PEER = """
import sys, fasttext
lines, model, threads = sys.argv[1:]
settings = dict(dim=10, wordNgrams=2, epoch=5, lr=0.5, thread=int(threads), verbose=0)
fasttext.train_supervised(lines, **settings).save_model(model)
"""


def afresh(folder, action, *arguments):
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    return seconds(action, *arguments)


@over_tasks(__doc__, ["ag-news"])
@click.option("--repeats", default=7)
def main(folders, names, repeats):
    print_header("Data", "Ours, s", "fastText", "Ratio", "Goal", "Our accuracy", "Its accuracy")
    for task in map(TASKS.get, names):
        (train,), test = task.files(folders)
        with scratch_folder() as folder:
            for name, path in (("train", train), ("test", test)):
                (folder / name).write_text("".join(fasttext_lines(task, path)))
            own, its = folder / "ours", folder / "peer"
            job = {"config_args": task.arguments, "save_dir": own}
            flags = [f"--{name}={value}" for name, value in (job | {"config": task.config}).items()]
            peer = sys.executable, "-c", PEER, folder / "train", its / "model", default_threads()
            measurements = {
                "ours": partial(afresh, own, command, "train", *flags, f"--train_data={train}"),
                "peer": partial(afresh, its, run, *peer),
            }
            ours, theirs = medians(measurements, repeats).values()
            accuracy = task.figure(
                paddle_lite.train(task.config, job="test", test_data=test, verbose=False, **job).test
            )
            its_accuracy = fasttext.load_model(str(its / "model")).test(str(folder / "test"))[1]
        verdict = at_least(GOAL, theirs / ours, "accuracy no worse", accuracy >= its_accuracy)
        cells = (
            f"{ours:.2f}",
            f"{theirs:.2f}",
            times(theirs / ours),
            verdict,
            f"{accuracy:.4f}",
            f"{its_accuracy:.4f}",
        )
        print_row(task.title, *cells)


if __name__ == "__main__":
    main()
