"""The shipped recommender, and `recommend` from the command line and from Python."""

import csv
import io
import pickle
import shutil
import tracemalloc
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np
import pytest
from pyarrow import parquet
from support import views
from support.command import run_command
from support.views import genre_of

import paddle_lite as pl
from paddle_lite.data.seen_items import SeenItems
from paddle_lite.errors import CheckpointError, ConfigError, DataError
from paddle_lite.nn.candidates import ItemSearch

USERS = [f"u{user}" for user in range(views.USERS)]
FEATURES = "user_features=taste,item_features=genre:price,history=history,weight=weight"


def train(arguments="", data="views.csv", **flags):
    return pl.train("recommender", config_args=arguments, train_data=data, save_dir="model", **flags).model


def lists_of(table):
    found = defaultdict(list)
    for owner, item, score in zip(*table.to_pydict().values(), strict=True):
        found[owner].append((item, score))
    return found


def share_in_own_genre(lists):
    return np.mean([genre_of(owner) == genre_of(item) for owner, each in lists.items() for item, _ in each])


@pytest.mark.parametrize("width", [1, 17, 64, 100])
@pytest.mark.parametrize(("users", "items", "top"), [(1, 1, 1), (450, 333, 7), (30, 4200, 4200), (3, 64, 80)])
def test_the_search_is_exact(width, users, items, top):
    random = np.random.default_rng(0)
    # Small whole numbers have exact products, and many ties.
    vectors, asked, biases = (
        random.integers(-3, 4, x).astype(np.float32) for x in ((items, width), (users, width), items)
    )
    owners, seen = random.integers(users, size=5 * users), random.integers(-1, items, size=5 * users)
    scores = asked @ vectors.T + biases
    scores[owners[seen >= 0], seen[seen >= 0]] = -np.inf
    scores = np.pad(scores, ((0, 0), (0, top)), constant_values=-np.inf)
    order = np.argsort(-scores, axis=1, kind="stable")[:, :top]
    expected = np.take_along_axis(scores, order, axis=1)
    for threads in (1, 3):
        found = ItemSearch(vectors, biases, threads).best(
            asked, SeenItems(owners, seen).of(np.arange(users)), top
        )
        np.testing.assert_equal(found, (np.where(expected > -np.inf, order, -1), expected))


@pytest.mark.parametrize("arguments", ["", "cosine=0,width=16,l2=1", "cost=pairwise"])
def test_lists_are_the_best_unseen_items_by_predicts_scores(rows, arguments):
    model = train(arguments)
    lists, items = (
        lists_of(model.recommend(USERS, top=4, exclude="views.csv")),
        list({row[1] for row in rows}),
    )
    assert share_in_own_genre(lists) > 0.75
    for user in sorted({row[0] for row in rows})[::10]:
        unseen = [item for item in items if [user, item] not in (row[:2] for row in rows)]
        scores = dict(zip(unseen, model.predict({"user": [user] * len(unseen), "item": unseen}), strict=True))
        best = sorted(unseen, key=scores.get, reverse=True)[:4]
        assert lists[user] == [(item, pytest.approx(scores[item], abs=1e-5)) for item in best]


def test_dense_data_gets_narrow_vectors_and_fewer_passes(rows):
    views.write("dense.csv", views.COLUMNS, views.views(12_000))
    for data, width, last in (("views.csv", 256, "pass-00019"), ("dense.csv", 64, "pass-00009")):
        model = train(data=data)
        model.export(f"{data}.npz")
        assert (np.load(f"{data}.npz")["weights/item_vectors"].shape[1], model.checkpoint.name) == (
            width,
            last,
        )
        assert share_in_own_genre(lists_of(model.recommend(USERS, top=5))) > 0.9


def test_the_command_keeps_ids_as_text_and_gives_strangers_the_popular_items():
    odd = ["007", "NA", "null", "a,b", 'say "hi"', "=1+1", "é"]
    rows = [[name, item] for number, name in enumerate(odd) for item in odd[: number + 1]] + [["007", ""]] * 9
    views.write("views.csv", ["Who", "What"], rows)
    views.write("users.csv", ["Who"], [["7"], ["NA"], ["é"], ["7"]])
    views.write("seen.csv", ["What", "Who"], [["NA", "7"], ["unheard of", "7"], *(row[::-1] for row in rows)])
    train("user=Who,item=What")
    flags = "recommend", "--model=model", "--data=users.csv", "--exclude=seen.csv"
    result = run_command(*flags, "--top=2", "--header")
    lines = list(csv.reader(io.StringIO(result.stdout)))
    assert [line[:2] for line in lines[:3]] == [["Who", "What"], ["7", "007"], ["7", "null"]]
    assert [float(line[2]) for line in lines[1:3]] == pytest.approx([7 / 28, 5 / 28])
    assert [line[0] for line in lines[3:]] == ["NA", "NA", "7", "7"]  # "é" has seen everything.
    assert "2 of the 4 users, such as '7', are unknown" in result.stderr
    assert ",'=1+1," in run_command(*flags).stdout
    run_command(*flags, "--output=lists.parquet")
    assert {item for item, _ in lists_of(parquet.read_table("lists.parquet"))["NA"]} == set(odd[2:])
    scored = run_command("predict", "--model=model", "--data=views.csv").stdout
    assert scored.startswith("007,007,")


def test_features_and_history_serve_new_items_and_new_users(rows, caplog):
    model = train(FEATURES)
    new = {"item": [f"n{x}" for x in range(6)], "genre": [f"g{x}|all" for x in range(6)], "price": [0.5] * 6}
    users = {"user": USERS, "taste": [f"t{genre_of(user)}" for user in USERS], "history": [""] * len(USERS)}
    assert share_in_own_genre(lists_of(model.recommend(users, top=1, items=new))) > 0.9
    strangers = {"user": [f"s{x}" for x in range(6)], "taste": ["?"] * 6}
    strangers["history"] = [f"i{x}|i{x + 6}" for x in range(6)]
    assert share_in_own_genre(lists_of(model.recommend(strangers, top=5))) > 0.9
    assert (
        share_in_own_genre(lists_of(model.recommend(["i0", "i1", "i2"], top=1, items=new, similar=True))) == 1
    )
    assert "unknown" not in caplog.text
    with pytest.raises(DataError, match="taste"):
        model.recommend(USERS)


def test_listed_items_limit_the_choice_and_unknown_ones_are_left_out(rows, caplog):
    lists = lists_of(train().recommend(["u1", "stranger"], items=["i80", "new", "i1", "i80"]))
    assert [[item for item, _ in each] for each in lists.values()] == [["i1", "i80"]] * 2
    assert "1 of the 3 items, such as 'new', are left out" in caplog.text


def test_similar_items_have_the_highest_cosines(rows, caplog):
    model = train("cosine=0,width=16,l2=1")
    run_command("export", "--model=model", "--vectors=items", "--output=items.parquet")
    names, vectors = parquet.read_table("items.parquet").to_pydict().values()
    assert Counter(names) == Counter({row[1] for row in rows})
    directions = np.array(vectors)[:, :-1] / np.linalg.norm(np.array(vectors)[:, :-1], axis=1, keepdims=True)
    lists = lists_of(model.recommend([*names, "new"], top=3, similar=True))
    assert list(lists) == names
    assert "such as 'new', are unknown" in caplog.text
    for name, cosines in zip(names, directions @ directions.T, strict=True):
        assert lists[name] == [
            (names[x], pytest.approx(cosines[x], abs=1e-5)) for x in np.argsort(-cosines)[1:4]
        ]


def test_check_takes_the_items_for_no_label(rows):
    report = run_command(
        "check", "--config=recommender", f"--config_args={FEATURES}", "--train_data=views.csv"
    )
    assert "1,000" in report.stdout
    assert "label" not in report.stdout.lower()


def test_a_model_recommends_without_its_folder(rows):
    model = train()
    model.export("small", compact=True)
    copies = [pickle.loads(pickle.dumps(model)), pl.load("small"), pl.load("model")]
    copies.append(
        pl.train(
            "recommender",
            train_data={x: [row[i] for row in rows] for i, x in enumerate(["user", "item"])},
            save_dir=None,
        ).model
    )
    expected = model.recommend(USERS)
    shutil.rmtree("model")
    assert [each.recommend(USERS).equals(expected) for each in copies] == [True] * 4
    assert model.recommend([]).num_rows == 0


def test_memory_does_not_grow_with_users_times_items():
    items = np.arange(1_000_000)
    data = {"user": items % 1000, "item": items}
    model = pl.train(
        "recommender", config_args="width=4,batch_size=4096", train_data=data, num_passes=1, save_dir=None
    ).model
    model.recommend([0])
    tracemalloc.start()
    try:
        assert model.recommend(np.arange(1000)).num_rows == 10_000
        assert tracemalloc.get_traced_memory()[1] < 20e6  # All the scores would take 4 GB.
    finally:
        tracemalloc.stop()


def test_mistakes(rows):
    model = train()
    for keywords, message in (
        ({"top": 0}, "top must be"),
        ({"similar": True, "exclude": "views.csv"}, "cannot go"),
    ):
        with pytest.raises(ConfigError, match=message):
            model.recommend(USERS, **keywords)
    with pytest.raises(DataError, match="the list of items is empty"):
        model.recommend(USERS, items=[])
    for flags, message in (
        (
            ["recommend", "--data=test.csv", "--exclude=views.csv", "--output=views.csv"],
            "would replace the data",
        ),
        (["export", "--vectors=users", "--output=users.parquet"], "pass --data"),
        (["export", "--vectors=items"], "must end in .parquet"),
        (["export", "--data=views.csv"], "--data works only with --vectors"),
    ):
        assert message in run_command(*flags, "--model=model", status=1).stderr
    with pytest.raises(DataError, match="buyer"):
        train("user=buyer")
    with pytest.raises(ConfigError, match="has no match_layer"):
        pl.train(
            "two_tower", train_data={"user": [1], "item": [2], "rating": [3]}, save_dir=None
        ).model.recommend([1])
    Path(model.checkpoint, "keys/items/names.npy").write_bytes(b"[]")
    with pytest.raises(CheckpointError, match=r"names\.npy is damaged"):
        pl.load(model.checkpoint)


def test_a_word_for_no_value_can_stand_among_a_features_numbers(capsys):
    lines = (f"u{row % 9},i{row % 20},{row % 20 + 0.5 if row % 20 else 'NA'}\n" for row in range(100))
    Path("views.csv").write_text("user,item,price\n" + "".join(lines))
    train("item_features=price", num_passes=1)
    assert "'price' is not read as numbers, because it holds 'NA'" in capsys.readouterr().err
    train("item_features=price,missing=NA", num_passes=1)
    assert "read as numbers: price" in capsys.readouterr().err
