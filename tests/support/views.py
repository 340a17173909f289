"""Made-up views, in which each user keeps mostly to the items of one genre."""

import csv

import numpy as np

GENRES, USERS, ITEMS = 6, 150, 90
COLUMNS = ["user", "item", "genre", "price", "taste", "history", "weight"]


def genre_of(name):
    return int(name[1:]) % GENRES


def views(count, seed=0):
    """Rows of COLUMNS. Within a genre, the items with low numbers are the popular ones."""
    random, rows = np.random.default_rng(seed), []

    def item_for(user):
        genre = user % GENRES if random.random() < 0.9 else random.integers(GENRES)
        return genre + GENRES * int(ITEMS // GENRES * random.random() ** 2)

    for user in random.integers(USERS, size=count):
        item, history = item_for(user), "|".join(f"i{item_for(user)}" for _ in range(random.integers(4)))
        features = f"g{item % GENRES}|all", item % 7 / 4, f"t{user % GENRES}"
        rows.append([f"u{user}", f"i{item}", *features, history, random.integers(1, 4)])
    return rows


def write(path, header, rows):
    with open(path, "w", newline="") as file:
        csv.writer(file, lineterminator="\n").writerows([header, *rows])
    return path
