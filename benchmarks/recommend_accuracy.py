"""The shipped recommender's hit rate and NDCG at 10, beside popularity, implicit's ALS and LightFM's WARP.

Each FOLDER may hold any of the sets that docs/recommending.md names. The peers get their best settings
from a search on the validation rows, which are each test user's last training row.
"""

from pathlib import Path

import click
import numpy as np
import recommend_peers as peers
from cells import print_header, print_row
from commands import paddle_lite, scratch_folder
from pyarrow import parquet
from recommend_data import SETS, read_set

ALS_CHOICES = {
    "factors": (32, 64, 128, 256),
    "regularization": (1, 3, 10, 30, 100, 300, 1000),
    "alpha": (1, 3, 10, 30, 100, 300),
}
# What --search found. Each search starts from here.
BEST_ALS = {
    "ml-1m": (64, 30, 3),
    "movietweetings": (256, 30, 1),
    "beauty": (256, 100, 100),
    "games": (256, 300, 100),
    "sports": (256, 300, 100),
    "toys": (256, 100, 100),
}


def our_figures(split):
    with scratch_folder() as folder:
        train, test = split.write(folder)
        paddle_lite("train", "--config=recommender", f"--train_data={train}", f"--save_dir={folder}/model")
        matrices = []
        for side, count, data in (("users", split.shape[0], test), ("items", split.shape[1], train)):
            flags = f"--vectors={side}", f"--data={data}", f"--output={folder}/vectors.parquet"
            paddle_lite("export", f"--model={folder}/model", *flags)
            ids, vectors = parquet.read_table(folder / "vectors.parquet").columns
            matrices.append(np.zeros((count, vectors.type.list_size), np.float32))
            matrices[-1][ids.cast("int64").to_numpy()] = np.stack(vectors.to_numpy())
    users, items = matrices
    return split.figures(lambda rows: np.where(items.any(axis=1), users[rows] @ items.T, -np.inf))


def als_figures(split, values=()):
    model = peers.als(split.matrix(), **dict(zip(ALS_CHOICES, values, strict=False)))
    return split.figures(lambda rows: model.user_factors[rows] @ model.item_factors.T)


def searched_als(split, start):
    """Moves one setting a step at a time, for as long as the last figure rises."""
    scores, best = {}, None
    while start != best:
        best, steps = start, [start]
        for place, choices in enumerate(ALS_CHOICES.values()):
            at = choices.index(best[place])
            steps += [(*best[:place], x, *best[place + 1 :]) for x in choices[max(at - 1, 0) : at + 2]]
        scores |= {each: als_figures(split, each)[-1] for each in dict.fromkeys(steps) if each not in scores}
        start = max(scores, key=scores.get)
    return best


def peer_rows(split, als_values):
    counts = np.bincount(split.train[:, 1], minlength=split.shape[1])
    yield "Popularity", split.figures(lambda rows: np.tile(counts, (len(rows), 1)))
    yield "ALS, defaults", als_figures(split)
    yield f"ALS, best ({', '.join(map(str, als_values))})", als_figures(split, als_values)
    biases, items, users = peers.warp(split.matrix(), **peers.WARP)
    yield "WARP", split.figures(lambda rows: users[rows] @ items.T + biases)


@click.command(help=__doc__)
@click.argument("folders", nargs=-1, required=True, type=click.Path(file_okay=False, path_type=Path))
@click.option("--only", "names", multiple=True, type=click.Choice(list(SETS)), default=list(SETS))
@click.option("--validation", is_flag=True, help="Score the validation rows instead: use this to tune.")
@click.option("--search", is_flag=True, help="Search for ALS's best settings again.")
@click.option("--peers/--no-peers", "with_peers", default=True)
def main(folders, names, validation, search, with_peers):
    print_header("Data", "Model", "HR@10", "NDCG@10", "HR@10 among 100", "NDCG@10 among 100")
    for name in names:
        if not (split := read_set(name, folders)):
            continue
        als_values = searched_als(split.for_validation(), BEST_ALS[name]) if search else BEST_ALS[name]
        split = split.for_validation() if validation else split
        for model, figures in [
            ("`recommender`", our_figures(split)),
            *(peer_rows(split, als_values) if with_peers else ()),
        ]:
            print_row(name, model, *(f"{each:.4f}" for each in figures), *[""] * (4 - len(figures)))


if __name__ == "__main__":
    main()
