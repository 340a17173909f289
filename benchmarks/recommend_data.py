"""Public sets of views, split so that a user's last one is held out, and the scoring of lists on them."""

import gzip
from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_matrix

TOP = 10
FEWEST_VIEWS = 5  # of a user whose last view is held out


@dataclass(frozen=True)
class Split:
    """Rows of user and item. Both are numbers from 0, and each user has at most one row in `test`."""

    train: np.ndarray
    test: np.ndarray
    others: np.ndarray | None = None  # for each test row, 99 items that its user has not seen

    @property
    def shape(self):
        return tuple(np.vstack([self.train, self.test]).max(axis=0) + 1)

    def matrix(self):
        return csr_matrix((np.ones(len(self.train), np.float32), self.train.T), self.shape)

    def write(self, folder):
        """Returns the paths of the training and the test rows."""
        paths = folder / "train.csv", folder / "test.csv"
        for path, rows in zip(paths, (self.train, self.test), strict=True):
            path.write_text("user,item\n" + "".join(f"{user},{item}\n" for user, item in rows.tolist()))
        return paths

    def for_validation(self):
        """Holds out each test user's last training row instead."""
        last = {user: row for row, user in enumerate(self.train[:, 0].tolist())}
        rows = [last[user] for user in self.test[:, 0].tolist()]
        others = None
        if self.others is not None:
            chances = np.random.default_rng(0).random(self.shape) + self.matrix().toarray()
            others = chances[self.test[:, 0]].argpartition(99)[:, :99]
        return Split(np.delete(self.train, rows, axis=0), self.train[rows], others)

    def figures(self, scores_of):
        """Hit rate and NDCG among all unseen items, and then among the 100 if there are any.

        `scores_of(users)` has a column for each item. Items that tie with the test item come before it.
        """
        seen, ranks = self.matrix(), []
        for rows in np.array_split(np.arange(len(self.test)), len(self.test) // 500 + 1):
            users, items = self.test[rows].T
            scores = np.array(scores_of(users), np.float32)
            beats = scores >= scores[np.arange(len(rows)), items][:, None]
            among_100 = (
                [] if self.others is None else [np.take_along_axis(beats, self.others[rows], 1).sum(1)]
            )
            beats[seen[users].nonzero()] = beats[np.arange(len(rows)), items] = False
            ranks.append([np.count_nonzero(beats, axis=1), *among_100])
        return [x.mean() for each in np.hstack(ranks) for x in (each < TOP, (each < TOP) / np.log2(each + 2))]


def _last_held_out(rows):
    """The rows are in the order of time."""
    rows = np.column_stack([np.unique(column, return_inverse=True)[1] for column in np.transpose(rows)])
    rows = rows[np.sort(np.unique(rows, axis=0, return_index=True)[1])]
    last = np.array(list({user: row for row, user in enumerate(rows[:, 0].tolist())}.values()))
    last = last[np.bincount(rows[:, 0])[rows[last, 0]] >= FEWEST_VIEWS]
    return Split(np.delete(rows, last, axis=0), rows[last])


def _movielens(folder):
    train, candidates = (
        np.loadtxt(folder / f"views-{name}.csv", np.int64, delimiter=",", skiprows=1)
        for name in ("train", "test-100")
    )
    return Split(train, candidates[::100, :2], candidates[:, 1].reshape(-1, 100)[:, 1:])


def _movietweetings(path):
    rows = [line.split(b"::") for line in gzip.decompress(path.read_bytes()).splitlines()]
    return _last_held_out(
        [(int(user), int(item)) for user, item, *_ in sorted(rows, key=lambda x: int(x[3]))]
    )


def _sequences(path):
    """Each line has a user, and then one item or more."""
    lines = (list(map(int, line.replace(",", " ").split())) for line in path.read_text().splitlines())
    return _last_held_out([(user, item) for user, *items in lines for item in items])


# Each set's reader, and its name in one of the folders that the programs are given.
SETS = {
    "ml-1m": (_movielens, "ml-1m"),
    "movietweetings": (_movietweetings, "movietweetings/ratings.dat.gz"),
    "beauty": (_sequences, "Beauty.txt"),
    "games": (_sequences, "Video.txt"),
    "sports": (_sequences, "Sports_and_Outdoors.txt"),
    "toys": (_sequences, "Toys_and_Games.txt"),
}


def read_set(name, folders):
    """None if no folder has the set."""
    read, path = SETS[name]
    return next((read(folder / path) for folder in folders if (folder / path).exists()), None)
