"""implicit's ALS and LightFM's WARP on a file of views. As a program, it is a peer's whole process.

python recommend_peers.py als|warp VIEWS MODEL     trains at the settings below, and saves
python recommend_peers.py recommend VIEWS MODEL    prints ten unseen items for each user of an ALS model
"""

import os
import sys

os.environ["OPENBLAS_NUM_THREADS"] = "1"  # as implicit asks

import numpy as np
from pyarrow import csv
from scipy.sparse import csr_matrix

THREADS = len(os.sched_getaffinity(0))
WARP = {"no_components": 64, "epochs": 20}


def als(matrix, **settings):
    from implicit.cpu.als import AlternatingLeastSquares

    model = AlternatingLeastSquares(random_state=0, num_threads=THREADS, **settings)
    model.fit(matrix, show_progress=False)
    return model


def warp(matrix, epochs, **settings):
    """Returns the items' biases, their vectors and the users' vectors."""
    from lightfm import LightFM

    model = LightFM(loss="warp", random_state=0, **settings).fit(matrix, epochs=epochs, num_threads=THREADS)
    return model.item_biases, model.item_embeddings, model.user_embeddings


def main(work, views, saved):
    users, items = (column.to_numpy() for column in csv.read_csv(views).columns)
    matrix = csr_matrix((np.ones(len(users), np.float32), (users, items)))
    if work == "als":
        als(matrix).save(saved)
    elif work == "warp":
        np.savez(saved, *warp(matrix, **WARP))
    else:
        import pyarrow as pa
        from implicit.cpu.als import AlternatingLeastSquares

        users = np.flatnonzero(np.diff(matrix.indptr))
        items, scores = AlternatingLeastSquares.load(saved).recommend(users, matrix[users], N=10)
        lines = pa.table({"user": users.repeat(10), "item": items.ravel(), "score": scores.ravel()})
        csv.write_csv(lines, sys.stdout.buffer, csv.WriteOptions(include_header=False))


if __name__ == "__main__":
    main(*sys.argv[1:])
