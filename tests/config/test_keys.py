import pytest

from paddle_lite.job import Init, Keyed, LayerInput

KEYS = """
from paddle_lite.config import *
settings(batch_size=8)
bag = data_layer("bag", keyed=True)
fields = data_layer("fields", keyed=True, fields=3)
x = data_layer("x", 10)
"""


def test_a_weight_fed_by_keys_is_keyed(load):
    limits = "ParamAttr(min_count=2, max_age=100, max_bytes=1e9)"
    job = load(
        f"outputs(fc_layer([bag, fields, x], 4, param_attr=[{limits}, None, None]))", preamble=KEYS
    ).job
    assert [(each.rows, each.width, each.keyed) for each in job.parameters] == [
        (0, 4, Keyed(2, 100, 10**9)),
        (0, 4, Keyed()),
        (10, 4, None),
        (1, 4, None),
    ]
    assert job.parameters[0].init == Init("normal", 0, 0.01)


@pytest.mark.parametrize(
    ("arguments", "size", "projection", "options"),
    [
        ("fields, 5", 15, "fields", {"fields": 3}),
        ("fields, 5, pooling_type=SumPooling()", 5, "table", {}),
        ("bag, 5", 5, "table", {}),
        ("bag, 5, pooling_type=AvgPooling()", 5, "table", {"strategy": "average"}),
    ],
)
def test_embeddings(load, arguments, size, projection, options):
    job = load(f"outputs(embedding_layer({arguments}, name='e'))", preamble=KEYS).job
    assert job.layers[-1].size == size
    assert job.layers[-1].inputs == (LayerInput(job.inputs[0], "_e.w0", projection, options),)
    assert [(each.rows, each.width) for each in job.parameters] == [(0, 5)]


@pytest.mark.parametrize(
    ("source", "shapes"), [("bag", [(0, 4)]), ("x", [(10, 4)]), ("embedding_layer(fields, 4)", [(0, 4)])]
)
def test_a_factorization_machine_has_vectors_of_its_own_only_for_data(load, source, shapes):
    loaded = load(f"outputs(factorization_machine({source}, 4))", preamble=KEYS)
    assert [(each.rows, each.width) for each in loaded.job.parameters] == shapes
    assert not [note for note in loaded.ignored if "no weight" in note]


@pytest.mark.parametrize(("source", "folds"), [("bag", True), ("x", True), ("fields", False)])
def test_a_factorization_machine_folds_repeats_except_across_fields(load, source, folds):
    job = load(f"outputs(factorization_machine({source}, 4))", preamble=KEYS).job
    assert job.layers[-1].inputs[0].options.get("fold_repeats", False) == folds


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("fc_layer(x, 2, param_attr=ParamAttr(min_count=2))", "min_count needs a weight that is fed by keys"),
        ("fc_layer(bag, 2, param_attr=ParamAttr(max_age=0))", "max_age must be a whole number, 1 or more"),
        ("concat_layer([bag, x])", "'bag' holds keys"),
        ("mixed_layer(2, trans_full_matrix_projection(bag))", "'bag' holds keys"),
        ("embedding_layer(bag, 2, pooling_type=MaxPooling())", "a bag is pooled by SumPooling()"),
        ("data_layer('k', 5, keyed=True)", "it has no size"),
        ("data_layer('k', 5, fields=2)", "fields needs keyed=True"),
        ("factorization_machine(embedding_layer(fields, 4), 5)", "not several vectors of 5"),
        ("logistic_cost(fc_layer(x, 1), x)", "needs size 1 and act=SigmoidActivation()"),
    ],
)
def test_mistakes(refusal, line, message):
    assert message in refusal(line, preamble=KEYS)


SHARED = """
table = ParamAttr(name="vectors")
layers = [key_columns({}, name="one"), key_columns({}, name="other")]
outputs(dot_prod_layer(*(embedding_layer(each, 4, param_attr=table) for each in layers)))
"""


@pytest.mark.parametrize(
    "features",
    [
        ("'item'", "categorical('skipped', space='item')"),
        ("['item', 'genre']", "multi_valued('history', space='item')"),
        ("categorical('item', space='item')", "categorical('user', space='user')"),
    ],
)
def test_a_table_can_be_shared_on_purpose(load, features):
    assert [each.name for each in load(SHARED.format(*features), preamble=KEYS).job.parameters] == ["vectors"]


@pytest.mark.parametrize(
    "features",
    [
        ("'item'", "'skipped'"),
        ("['site', 'item']", "['site', 'skipped']"),
        ("'item'", "categorical('skipped', space='itme')"),
        ("crossed('site', 'item')", "crossed('site', 'skipped')"),
    ],
)
def test_key_spaces_that_never_meet_cannot_share_a_table_by_accident(refusal, features):
    message = refusal(SHARED.format(*features), preamble=KEYS)
    assert "'vectors' is fed by the columns 'item' and 'skipped'" in message
    assert "categorical('skipped', space='item')" in message
