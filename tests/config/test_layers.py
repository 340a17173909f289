import pytest

from paddle_lite.job import Evaluator, Init, LayerInput


def shapes(job):
    return {each.name: (each.rows, each.width) for each in job.parameters}


def test_default_names_shapes_and_initial_values(load):
    job = load("""
        words = pooling_layer(embedding_layer(x, 32 / 2), SumPooling())
        hidden = dropout_layer(fc_layer([words, x], 8), 0.5)
        outputs(classification_cost(fc_layer(hidden, 4, act=SoftmaxActivation()), y))
    """).job
    assert [(each.name, each.type, each.size, each.activation) for each in job.layers[2:]] == [
        ("__embedding_0__", "mixed", 16, "linear"),
        ("__seq_pooling_0__", "average", 16, "linear"),
        ("__fc_layer_0__", "fc", 8, "tanh"),
        ("__dropout_0__", "addto", 8, "linear"),
        ("__fc_layer_1__", "fc", 4, "softmax"),
        ("__cost_0__", "multi-class-cross-entropy", 1, "linear"),
    ]
    assert job.layers[3].options == {"strategy": "sum", "level": "non-seq"}
    assert job.layers[5].drop_rate == 0.5
    assert [(each.name, each.rows, each.width, each.init.spread) for each in job.parameters[:4]] == [
        ("___embedding_0__.w0", 100, 16, 0.1),
        ("___fc_layer_0__.w0", 16, 8, 0.25),
        ("___fc_layer_0__.w1", 100, 8, 0.1),
        ("___fc_layer_0__.wbias", 1, 8, 0.0),
    ]
    assert job.evaluators == (
        Evaluator("classification_error_evaluator", "classification_error", ("__fc_layer_1__", "y")),
    )


def test_both_dialects_give_the_same_job(load):
    helpers = load("""
        p = fc_layer(x, 4, SoftmaxActivation(), "p", ParamAttr(l2_rate=0.1))
        outputs(cross_entropy(p, y, name="cost"))
    """)
    low_level = load(
        """
        Inputs("x", "y")
        Outputs("cost")
        Settings(batch_size=8, algorithm="sgd", learning_rate=1e-3)
        Layer(name="x", type="data", size=100)
        Layer(name="y", type="data", size=4)
        Layer(name="p", type="fc", size=4, active_type="softmax", bias=Bias(initial_std=0),
              inputs=Input("x", initial_smart=True, decay_rate=0.1))
        Layer(name="cost", type="multi-class-cross-entropy", inputs=["p", "y"])
        """,
        preamble="",
    )
    assert helpers.job == low_level.job
    assert helpers.ignored == low_level.ignored == ()


@pytest.mark.parametrize(
    ("layer", "init"),
    [
        ("fc_layer(x, 2, param_attr=ParamAttr(initial_mean=3))", Init("normal", 3, 0.01)),
        ("fc_layer(x, 2, param_attr=ParamAttr(initial_min=1, initial_max=4))", Init("uniform", 2.5, 1.5)),
        ("fc_layer(x, 2, param_attr=ParamAttr(is_static=True, initial_std=2))", Init("normal", 0, 2)),
        ("addto_layer(x, bias_attr=ParamAttr(name='b'))", Init("normal", 0, 1)),
        ("Layer('h', 'addto', inputs=x)", Init("normal", 0, 0.01)),
        ("default_initial_strategy(1) or Layer('h', 'fc', size=2, inputs=x)", Init("uniform", 0, 0.01)),
    ],
)
def test_initial_values(load, layer, init):
    assert load(f"outputs({layer})").job.parameters[0].init == init


def test_projections(load):
    job = load("""
        with mixed_layer(name="m", bias_attr=True) as m:
            m += full_matrix_projection(x)
            m += trans_full_matrix_projection(x)
            m += table_projection(x)
            m += identity_projection(x, offset=96)
            m += identity_projection(y)
            m += dotmul_projection(y)
            m += scaling_projection(y)
        joined = concat_layer([full_matrix_projection(m, m.size + 1), identity_projection(y)], name="c")
        outputs(concat_layer([joined, cos_sim(m, y, 5), last_seq(y), first_seq(y), pooling_layer(y)]))
    """).job
    assert shapes(job) == {
        "_m.w0": (100, 4),
        "_m.w1": (4, 100),
        "_m.w2": (100, 4),
        "_m.w5": (1, 4),
        "_m.w6": (1, 1),
        "_m.wbias": (1, 4),
        "_c.w0": (4, 5),
    }
    kinds = ["fc", "trans_fc", "table", "identity_offset", "identity", "dot_mul", "scaling"]
    assert [each.projection for each in job.layers[2].inputs] == kinds
    assert job.layers[2].inputs[3] == LayerInput("x", None, "identity_offset", {"offset": 96, "size": 4})
    assert [(each.type, each.size) for each in job.layers[3:]] == [
        *[("concat2", 9), ("cos", 1), ("seqlastins", 4), ("seqfirstins", 4), ("max", 4), ("concat", 22)]
    ]
    assert job.layers[4].options == {"scale": 5}


def test_costs_and_evaluators(load):
    job = load("""
        p, s, w = fc_layer(x, 4, name="p"), fc_layer(x, 1, name="s"), data_layer("w", 1)
        mse_cost(p, y, w), multi_binary_label_cross_entropy(p, y, coeff=2), huber_cost(s, y)
        rank_cost(s, s, w), sum_cost(p)
        Layer("soft", "soft_binary_class_cross_entropy", inputs=[p, y])
        classification_error_evaluator(p, y, top_k=2), precision_recall_evaluator(p, y, 3, w)
        auc_evaluator(p, y), sum_evaluator(p, "total"), column_sum_evaluator(p, "total")
    """).job
    costs = [each for each in job.layers if each.name in job.outputs]
    assert [(each.type, len(each.inputs), each.options["coeff"]) for each in costs] == [
        ("square_error", 3, 1),
        ("multi_binary_label_cross_entropy", 2, 2),
        ("huber", 2, 1),
        ("rank-cost", 3, 1),
        ("sum_cost", 1, 1),
        ("soft_binary_class_cross_entropy", 2, 1),
    ]
    assert job.evaluators == (
        Evaluator("__classification_error_evaluator_0__", "classification_error", ("p", "y"), {"top_k": 2}),
        Evaluator(
            "__precision_recall_evaluator_0__", "precision_recall", ("p", "y", "w"), {"positive_label": 3}
        ),
        Evaluator("__auc_evaluator_0__", "last-column-auc", ("p", "y")),
        Evaluator("total", "sum", ("p",)),
        Evaluator("total_1", "last-column-sum", ("p",)),
    )


def test_slots_follow_a_depth_first_walk_and_costs_become_the_outputs(load):
    loaded = load("""
        z, extra, spare = data_layer("z", 3), data_layer("extra", 1), data_layer("spare", 1)
        p = fc_layer([fc_layer(z, 2), x], 4, SoftmaxActivation())
        sum_evaluator(extra)
        outputs(maxid_layer(p, "best"), classification_cost(p, y, name="cost"), sum_cost(p, "penalty"))
    """)
    assert loaded.job.inputs == ("z", "x", "y", "extra")
    assert loaded.job.outputs == ("cost", "penalty")
    assert [note.partition(" (")[0] for note in loaded.ignored] == ["output best", "data layer spare"]


def test_listed_inputs_fix_the_order(load):
    job = load("inputs(y, x)\np = fc_layer(x, 4, name='p')\noutputs(p, mse_cost(p, y, name='cost'))").job
    assert (job.inputs, job.outputs) == (("y", "x"), ("p", "cost"))


def test_a_shared_parameter_keeps_its_first_attributes(load):
    loaded = load("""
        a = embedding_layer(x, 4, param_attr=ParamAttr(name="table", is_static=True, dtype="float16"))
        b = embedding_layer(x, 4, param_attr=ParamAttr(name="table"))
        c = embedding_layer(x, 4, param_attr=ParamAttr(name="table", l2_rate=1))
        outputs(mse_cost(addto_layer([a, b, c], bias_attr=True), y))
    """)
    table, _ = loaded.job.parameters
    assert (table.optimizer, table.dtype) == (None, "float16")
    (note,) = loaded.ignored
    assert note.startswith("decay_rate of table at model.py:7")


def test_rarer_keywords_and_attributes_of_v1(load):
    loaded = load("""
        image = img_conv_layer(x, 3, 2, num_channels=1, layer_type="exconv")
        assert (image.num_filters, x.num_filters, x.layer_type) == (2, None, "data")
        image = img_conv_group(image, [2], 2, conv_with_batchnorm=True, conv_batchnorm_drop_rate=[0.1, 0])
        simple_gru(x, 4, naive=False)
        classification_cost(fc_layer(image, 4, act=SoftmaxActivation()), y, top_k=3)
    """)
    assert loaded.job.evaluators[0].options == {"top_k": 3}
    assert [layer.drop_rate for layer in loaded.job.layers if layer.drop_rate] == [0.1]
    assert "layer_type" in loaded.ignored


def test_hsigmoid_has_the_names_and_sizes_of_v1(load):
    loaded = load("hsigmoid([x, fc_layer(x, 3, name='h')], y, 10, name='tree')")
    assert not loaded.ignored
    job = loaded.job
    shapes = {each.name: (each.rows, each.width) for each in job.parameters if "tree" in each.name}
    assert shapes == {"_tree.w0": (9, 100), "_tree.w1": (9, 3), "_tree.wbias": (9, 1)}
