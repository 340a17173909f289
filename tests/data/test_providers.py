import itertools
import random
import re
import sys
import textwrap
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.data_jobs import data_job, samples_of

from paddle_lite.data.batch import SlotType
from paddle_lite.data.batch_digest import digest
from paddle_lite.data.prefetch import prefetched
from paddle_lite.data.providers import api
from paddle_lite.data.sources import open_source
from paddle_lite.errors import ConfigError, DataError
from paddle_lite.job import DataSource, Layer, LayerInput

FLOATS = st.floats(width=32, allow_nan=False, allow_infinity=False)
ROWS = {
    "dense": st.lists(FLOATS, min_size=3, max_size=3),
    "index": st.integers(-1, 2),
    "sparse_binary": st.lists(st.integers(0, 2), max_size=3),
    "sparse_float": st.lists(st.tuples(st.integers(0, 2), FLOATS), max_size=3),
}


def open_provider(
    generate, types, *, entries=("a",), batch_size=4, training=False, seed=1, layers=(), **options
):
    """Opens `@provider(types, **options)` on data layers of size 3, named x, y, ..."""
    job = data_job(dict.fromkeys("xyz"[: len(types)], 3), batch_size, layers)
    source = DataSource("provider", tuple(entries), options={"module": "made_up", "object": "process"})
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(
            sys.modules, "made_up", SimpleNamespace(process=api.provider(types, **options)(generate))
        )
        return open_source(source, job, training=training, seed=seed)


def yielding(samples):
    return lambda settings, entry: iter(samples)


def ids_of(reader, pass_id=0):
    return [sample[0] for sample in samples_of(reader, pass_id)]


@pytest.fixture
def open_file(tmp_path, monkeypatch):
    """Opens a provider that is a file in the working directory."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))

    def open_file(code, sizes, *, kind="provider", entries=("a",), training=False, args=None, **options):
        (tmp_path / "my_provider.py").write_text(textwrap.dedent(code))
        options = {"module": "my_provider", "object": "process", **options}
        if kind == "legacy_provider":
            options["args"] = args
        source = DataSource(kind, entries, options=options, provider_args=args)
        return open_source(source, data_job(sizes, 4), training=training, seed=1)

    yield open_file
    sys.modules.pop("my_provider", None)


@pytest.mark.parametrize("depth", [0, 1, 2])
@pytest.mark.parametrize("kind", ROWS)
def test_every_input_type_survives_packing_shuffling_and_batching(kind, depth, monkeypatch):
    monkeypatch.setattr("paddle_lite.data.providers.reader._CHUNK_SAMPLES", 3)
    value = ROWS[kind]
    for _ in range(depth):
        value = st.lists(value, max_size=2)

    @given(st.lists(value, min_size=1, max_size=10), st.sampled_from([-1, 5]))
    def check(values, pool_size):
        samples = list(enumerate(values))
        types = [api.integer_value(10), SlotType(kind, 3, depth)]
        assert samples_of(open_provider(yielding(samples), types)) == samples
        assert (
            sorted(samples_of(open_provider(yielding(samples), types, training=True, pool_size=pool_size)))
            == samples
        )

    check()


def test_values_may_be_numpy_lazy_or_whole_floats():
    types = [api.dense_vector(3), api.sparse_binary_vector(3), api.integer_value(3)]
    samples = [
        (np.float32([1, 2, 3]), np.array([2, 0]), np.int32(1)),
        [np.float32([1, 0, 2, 0, 3])[::2], map(int, "20"), 2 / 2],
        (np.array([[1.0, 2.0, 3.0]]), range(2, -1, -2), True),
    ]
    assert samples_of(open_provider(yielding(samples), types)) == [([1, 2, 3], [2, 0], 1)] * 3


def test_dict_and_list_samples_follow_the_inputs_order():
    types = {"y": api.integer_value(3), "x": api.dense_vector(3)}
    samples = [{"y": 1, "extra": "text", "x": [1, 2, 3]}, ([1, 2, 3], 1)]
    assert samples_of(open_provider(yielding(samples), types)) == [([1, 2, 3], 1)] * 2


def test_one_list_may_be_changed_and_yielded_again():
    def generate(settings, entry):
        ids = []
        for i in range(3):
            ids.append(i)
            yield ids

    reader = open_provider(generate, [api.sparse_binary_vector(3)], cache=api.CacheType.CACHE_PASS_IN_MEM)
    assert ids_of(reader) == ids_of(reader, 1) == [[0], [0, 1], [0, 1, 2]]


@pytest.mark.parametrize(
    ("sample", "message"),
    [
        (([1, 2], [], 0), "slot 'x': expected 3 numbers, got 2"),
        (([1, "2", 3], [], 0), "slot 'x': expected a number, got '2'"),
        (("123", [], 0), "slot 'x': expected a list of numbers, got '123'"),
        ((np.float32([1, np.nan, 3]), [], 0), "slot 'x': nan is not a finite"),
        (([1, 1e39, 3], [], 0), "slot 'x': 1e+39 is not a finite"),
        (([1, 2, 3], [(0, 1), (3, 1)], 0), "slot 'y': id 3 is outside 0 to 2"),
        (([1, 2, 3], [(-1, 1)], 0), "slot 'y': id -1 is outside"),
        (([1, 2, 3], [1], 0), "slot 'y': expected an (id, value) pair, got 1"),
        (([1, 2, 3], [], -2), "slot 'z': id -2 is outside"),
        (([1, 2, 3], [], 2**64), f"slot 'z': id {2**64} is outside"),
        (([1, 2, 3], [], 0.5), "slot 'z': expected a whole number, got 0.5"),
        (([1, 2, 3], []), "expected the 3 slots ['x', 'y', 'z'], got 2"),
        ({"x": 1}, "the sample is a dict"),
    ],
)
def test_a_bad_sample_is_named_or_skipped(sample, message, caplog):
    good = ([1, 2, 3], [(1, 0.5)], 2)
    generate = yielding([good, sample, good])
    types = [api.dense_vector(3), api.sparse_vector(3), api.integer_value(3)]
    with pytest.raises(DataError, match=re.escape(f"entry 'a', sample 2: {message}")):
        samples_of(open_provider(generate, types))
    assert samples_of(open_provider(generate, types, check=True, check_fail_continue=True)) == [good, good]
    assert "skipped 1 of 3 samples" in caplog.text


@pytest.mark.parametrize(
    ("overshoot", "expected"),
    [(True, [[2, 3], [9], [1, 1, 2], [1]]), (False, [[2], [3], [9], [1, 1, 2], [1]])],
)
def test_calc_batch_size(overshoot, expected):
    generate, types = yielding([2, 3, 9, 1, 1, 2, 1]), [api.integer_value(10)]
    reader = open_provider(generate, types, calc_batch_size=int, can_over_batch_size=overshoot)
    assert [batch.slots["x"].ids.tolist() for batch in reader.batches(0)] == expected
    assert [batch.weight for batch in reader.batches(0)] == list(map(sum, expected))


@pytest.mark.parametrize(
    ("should_shuffle", "training", "shuffled"),
    [(None, True, True), (None, False, False), ("off", True, False), (False, True, False), (1, False, True)],
)
def test_should_shuffle(should_shuffle, training, shuffled):
    reader = open_provider(
        yielding(range(50)), [api.integer_value(50)], training=training, should_shuffle=should_shuffle
    )
    assert (ids_of(reader) != list(range(50))) == shuffled


@pytest.mark.parametrize("options", [{"pool_size": 100}, {"min_pool_size": 0}])
def test_a_bounded_pool_mixes_endless_entries(options):
    def generate(settings, entry):
        yield from itertools.repeat(int(entry))

    reader = open_provider(
        generate, [api.integer_value(3)], entries="012", training=True, batch_size=50, **options
    )
    assert set(next(reader.batches(0)).slots["x"].ids) == {0, 1, 2}


def test_many_entries_are_all_read():
    entries = [str(i) for i in range(100)]
    reader = open_provider(
        lambda _, entry: [int(entry)] * 2,
        [api.integer_value(100)],
        entries=entries,
        training=True,
        pool_size=7,
    )
    assert sorted(ids_of(reader)) == sorted([*range(100)] * 2)


def draws(settings, entry):
    for _ in range(3000):
        yield [random.random(), random.gauss(0, 1), np.random.normal()]


def open_draws(**options):
    return open_provider(draws, [api.dense_vector(3)], batch_size=100, **options)


@pytest.mark.parametrize("cache", [0, 1])
def test_a_pass_depends_on_seed_and_number_alone(cache):
    running = open_draws(training=True, cache=cache)
    passes = [samples_of(running, pass_id) for pass_id in range(3)]
    assert samples_of(open_draws(training=True, cache=cache), 2) == passes[2] != passes[1]
    assert (sorted(passes[2]) == sorted(passes[0])) == bool(cache)
    assert sorted(samples_of(open_draws(training=True, cache=cache, seed=2))) != sorted(passes[0])


def test_providers_do_not_disturb_each_others_random_numbers():
    training, testing = open_draws(training=True, pool_size=200), open_draws()
    alone = [[digest(batch) for batch in reader.batches(0)] for reader in (training, testing)]
    outside = random.getstate()
    with prefetched(training.batches(0)) as batches:
        for number, (batch, expected) in enumerate(zip(batches, alone[0], strict=True)):
            assert digest(batch) == expected
            if number % 5 == 0:
                assert [digest(each) for each in testing.batches(0)] == alone[1]
    assert random.getstate() == outside


def test_a_v1_provider_with_a_hook(open_file, caplog):
    code = """
        from paddle.trainer.PyDataProvider2 import *

        def hook(settings, words, file_list, is_train, input_order):
            assert (file_list, is_train, input_order) == (["a b", "b"], False, ["text"])
            settings.logger.info("ready")
            settings.words = cPickle.loads(cPickle.dumps(words))
            settings.input_types = [integer_value_sequence(4 / 2)]

        @provider(init_hook=hook, use_seq=True)
        def process(settings, entry):
            for _ in xrange(1):
                yield [settings.words[word] for word in entry.split()]
    """
    reader = open_file(code, {"text": 2}, entries=("a b", "b"), args={"words": {"a": 0, "b": 1}})
    assert ids_of(reader) == [[0, 1], [1]]
    assert reader.ignored == ("use_seq",)
    assert caplog.messages == ["ready"]


@pytest.mark.parametrize(("pool", "span"), [("1", 10), ("2", 20), ("PoolSize(5)", 30)])
def test_the_older_provider(open_file, pool, span):
    code = f"""
        from paddle.trainer.PyDataProviderWrapper import *

        def hook(settings, *entries, load_data_args):
            assert entries == ("0", "1", "2")
            settings.slots = [IndexSlot(3), SparseValueSlot(int(load_data_args))]

        @provider(use_seq=True, init_hook=hook, pool_size={pool})
        def process(settings, entry):
            for i in range(10):
                yield [int(entry)], [[(i, 0.5)], []]
    """
    reader = open_file(
        code, {"x": 3, "y": 10}, kind="legacy_provider", entries=tuple("012"), training=True, args="10"
    )
    samples = samples_of(reader)
    assert sorted(samples) == [([entry], [[(i, 0.5)], []]) for entry in range(3) for i in range(10)]
    assert len({entry for (entry,), _ in samples[:span]}) == span // 10


HEAD = "from paddle.trainer.PyDataProvider2 import *\n"


@pytest.mark.parametrize(
    ("code", "options", "message"),
    [
        ("", {"module": "absent.inner"}, "module 'absent.inner' is not in the working directory"),
        ("\nimport absent", {}, r"(?s)my_provider.py.*2.*absent"),
        ("proces = 1", {}, "has no 'process'; did you mean 'proces'"),
        ("def process(settings, entry): yield", {}, "decorate it with @provider"),
        (HEAD + "@provider()\ndef process(s, e): yield", {}, "needs a list or dict of input_types"),
        (
            HEAD + "@provider([dense_vector(2)] * 2)\ndef process(s, e): yield",
            {},
            "2 input types, but the model has 1",
        ),
        (
            HEAD + "@provider({'xs': dense_vector(2)})\ndef process(s, e): yield",
            {},
            "lack the data layer 'x'",
        ),
        (
            HEAD + "@provider([dense_vector(3)])\ndef process(s, e): yield",
            {},
            "'x' has size 2, but .* dimension 3",
        ),
        (
            HEAD + "@provider(init_hook=lambda s, **k: 1 / 0)\ndef process(s, e): yield",
            {},
            r"(?s)my_provider.py.*2.*by zero",
        ),
    ],
)
def test_a_broken_provider_fails_on_opening(open_file, code, options, message):
    with pytest.raises(ConfigError, match=message):
        open_file(code, {"x": 2}, **options)


def test_an_exception_shows_the_users_line(open_file):
    code = HEAD + "@provider([integer_value(2)])\ndef process(s, e):\n    yield 0\n    yield int('ten')\n"
    with pytest.raises(DataError, match=r"(?s)my_provider.py\D*5.*'ten'") as caught:
        samples_of(open_file(code, {"x": 2}, training=True))
    assert "provider_reader" not in str(caught.value)


def test_ids_must_fit_the_table_that_they_index():
    table = Layer("embedding", "mixed", 4, (LayerInput("x", "w", "table"),))
    with pytest.raises(ConfigError, match="'x' has size 3"):
        open_provider(yielding([0]), [api.integer_value(4)], layers=[table])


@pytest.mark.parametrize("training", [False, True])
def test_no_samples(training):
    with pytest.raises(DataError, match=r"data is empty: there are no samples in provider made_up\.process"):
        samples_of(open_provider(yielding([]), [api.integer_value(3)], training=training))
