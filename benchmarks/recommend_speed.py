"""Whole processes on MovieLens 1M's views: training beside LightFM and implicit, and lists beside implicit.

VIEWS is views-train.csv. Each side reads that file, and ends with a saved model or with printed lists.
"""

import shutil
import sys
from pathlib import Path

import click
import numpy as np
from cells import at_least, figure, print_header, print_row, times
from commands import PADDLE_LITE, run, scratch_folder
from harness import benchmark, medians, seconds

PEER = sys.executable, Path(__file__).with_name("recommend_peers.py")
CASES = {
    "warp": ("Training, to a saved model", "LightFM's WARP", 3),
    "als": ("Training, to a saved model", "implicit's ALS at its defaults", 2),
    "recommend": ("Ten unseen items for each user", "implicit", 1),
}


@benchmark(__doc__, CASES, has_peers=False)
@click.argument("views", type=click.Path(exists=True, dir_okay=False, path_type=Path))
def main(cases, repeats, views):
    with scratch_folder() as folder:
        model, users = folder / "model", folder / "users.csv"
        ids = np.unique(np.loadtxt(views, np.int64, delimiter=",", skiprows=1, usecols=0))
        np.savetxt(users, ids, "%d", header="user", comments="")

        def train():
            shutil.rmtree(model, ignore_errors=True)
            return seconds(
                run,
                PADDLE_LITE,
                "train",
                "--config=recommender",
                f"--train_data={views}",
                f"--save_dir={model}",
            )

        def recommend():
            return seconds(
                run, PADDLE_LITE, "recommend", f"--model={model}", f"--data={users}", f"--exclude={views}"
            )

        def peer(work):
            return seconds(run, *PEER, work, views, folder / ("warp.npz" if work == "warp" else "als.npz"))

        train()
        peer("als")
        print_header("Work", "Peer", "Ours, s", "Peer, s", "Speed", "Goal", name="recommend_speed")
        for case in cases:
            work, name, goal = CASES[case]
            contestants = {
                "ours": recommend if case == "recommend" else train,
                "peer": lambda case=case: peer(case),
            }
            ours, theirs = medians(contestants, repeats).values()
            ratio = theirs / ours
            print_row(
                work, name, figure(ours, ".2f"), figure(theirs, ".2f"), times(ratio), at_least(goal, ratio)
            )


if __name__ == "__main__":
    main()
