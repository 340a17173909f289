"""The shipped models at their defaults: the figure on the test rows, and the time from file to saved model.

Ours is a whole process, which never sees the test rows. The peer trains until its figure on the test rows is
within 0.001 of ours. If it never is, its best figure and the time to that are shown.
"""

from functools import partial

import click
from accuracy_peers import fast_text, pytorch, scikit_learn
from cells import print_header, print_row, times
from commands import paddle_lite as command
from commands import scratch_folder
from harness import medians, seconds
from shipped_sets import TASKS, TITLES, over_tasks

import paddle_lite

TOLERANCE = 0.001


def peer_of(task, folder):
    if task.config == "text_classifier":
        return "fastText", partial(fast_text, folder=folder)
    return ("scikit-learn", scikit_learn) if task.title == "Criteo" else ("PyTorch", pytorch)


def reaching(task, ours, progress):
    """The peer's seconds and figure, and whether that is as good as ours."""
    sign, seen = -1 if task.metric == "rmse" else 1, []
    for spent, figure in progress:
        seen.append((spent, figure))
        if sign * (figure - ours) >= -TOLERANCE:
            return spent, figure, True
    return *max(seen, key=lambda point: sign * point[1]), False


@over_tasks(__doc__, list(TASKS))
@click.option("--repeats", default=3, help="Of our run.")
@click.option("--peers/--no-peers", default=True)
def main(folders, names, repeats, peers):
    print_header("Data", "Model", "Figure", "Ours", "Seconds", "Peer", "Its figure", "Its seconds", "Ratio")
    for task in map(TASKS.get, names):
        (train, test), cells = task.files(folders), [""] * 4
        with scratch_folder() as folder:
            job = {"config_args": task.arguments, "save_dir": folder / "model"}
            flags = [f"--{name}={value}" for name, value in job.items()]
            flags += [f"--config={task.config}", *(f"--train_data={path}" for path in train)]
            taken = medians({"ours": partial(seconds, command, "train", *flags)}, repeats)["ours"]
            scores = paddle_lite.train(task.config, job="test", test_data=test, verbose=False, **job).test
            ours, (name, peer) = task.figure(scores), peer_of(task, folder)
            if peers:
                spent, theirs, has_reached = reaching(task, ours, peer(task, train, test))
                cells = (
                    name,
                    f"{theirs:.4f}",
                    f"{spent:.2f}",
                    times(spent / taken) if has_reached else "never",
                )
        loss = f", log loss {scores.cost:.3f}" if task.title == "Criteo" else ""
        print_row(task.title, task.command, TITLES[task.metric], f"{ours:.4f}{loss}", f"{taken:.2f}", *cells)


if __name__ == "__main__":
    main()
