"""What the dense result buys: the shipped models under Adam, with and without lazy_mode.

Each side gets the rate and the penalty that give its lowest cost on the held-out training rows. It is then
trained with each seed, and scored on the test rows.
"""

from itertools import count

import click
import numpy as np
from cells import print_header, print_row
from commands import CONFIGS
from shipped_sets import TASKS, TITLES, over_tasks

import paddle_lite

FIRST_RATE, PENALTIES = 0.002, (0, 0.01, 0.1, 1)


def train(task, files, lazy, rate, l2, seed=1, **flags):
    arguments = f"{task.arguments},shipped={task.config},lazy_mode={lazy:d},learning_rate={rate}"
    return paddle_lite.train(
        CONFIGS / "with_adam.py",
        config_args=arguments + ("" if l2 is None else f",l2={l2}"),
        train_data=files[0],
        seed=seed,
        trainer_count=1,
        verbose=False,
        **flags,
    )


def best_rate(cost_at):
    """Doubles or halves the rate for as long as the cost falls."""
    costs = {FIRST_RATE: cost_at(FIRST_RATE)}
    for factor in (2, 0.5):
        for rate in (FIRST_RATE * factor**power for power in count(1)):
            costs[rate] = cost_at(rate)
            if costs[rate] > min(costs.values()) or costs[rate] == costs[rate / factor]:
                break
        if min(costs, key=costs.get) != FIRST_RATE:
            break
    return min((cost, rate) for rate, cost in costs.items())


def tuned(task, files, lazy):
    def at(l2):
        return *best_rate(lambda rate: train(task, files, lazy, rate, l2).validation.cost), l2

    return min(map(at, [None] if task.config == "text_classifier" else PENALTIES))[1:]


@over_tasks(__doc__, ["frappe-fm", "frappe-deepfm", "criteo-deepfm", "ratings", "ag-news", "goemotions"])
@click.option("--seeds", default=5)
def main(folders, names, seeds):
    print_header("Data", "Model", "Figure", "Dense result", "Its rate, L2", "`lazy_mode`", "Its rate, L2")
    for task in map(TASKS.get, names):
        files, cells = task.files(folders), []
        for lazy in (False, True):
            rate, l2 = tuned(task, files, lazy)
            runs = (
                train(task, files, lazy, rate, l2, seed, test_data=files[1]) for seed in range(1, seeds + 1)
            )
            figures = [task.figure(run.test) for run in runs]
            cells += [f"{np.mean(figures):.4f} ± {np.std(figures, ddof=1):.4f}", f"{rate:g}, {l2 or 0:g}"]
        print_row(task.title, task.command, TITLES[task.metric], *cells)


if __name__ == "__main__":
    main()
