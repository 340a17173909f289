import pytest

from paddle_lite import optim
from paddle_lite.job import ClusterSettings

MODEL = "outputs(mse_cost(fc_layer(x, 4), y))\n"

SPARSE_MODEL = """
Settings(algorithm='sgd', learning_rate=0.01, learning_method=METHOD, adam_beta1=0.9, adam_beta2=0.999,
         ada_epsilon=1e-6, ada_rou=0.95, batch_size=789, learning_rate_decay_a=0, learning_rate_decay_b=0,
         num_batches_per_send_parameter=1, num_batches_per_get_parameter=1)
Layer(name="features", type="data", size=1000)
Layer(name="hidden", type="fc", size=128, active_type="tanh", bias=Bias(parameter_name="_hidden.bias"),
      inputs=[Input("features", parameter_name="_hidden.w", sparse_remote_update=True, decay_rate_l1=1e-3)])
Outputs("hidden")
"""
ADAM_KEYS, ADA_KEYS = {"adam_beta1", "adam_beta2"}, {"ada_epsilon", "ada_rou"}


@pytest.mark.parametrize(
    ("method", "kind", "fields", "read"),
    [
        ("momentum", optim.Momentum, {}, set()),
        ("sparse_momentum", optim.Momentum, {}, set()),
        ("torch_momentum", optim.Momentum, {"dampened": True}, set()),
        ("nesterov", optim.Momentum, {"nesterov": True}, set()),
        ("adagrad", optim.Adagrad, {}, {"ada_epsilon"}),
        ("rowwise_adagrad", optim.RowWiseAdagrad, {}, {"ada_epsilon"}),
        ("decayed_adagrad", optim.DecayedAdagrad, {}, ADA_KEYS),
        ("adadelta", optim.AdaDelta, {}, ADA_KEYS),
        ("rmsprop", optim.RMSProp, {}, ADA_KEYS),
        ("adam", optim.Adam, {"epsilon": 1e-8}, ADAM_KEYS),
        ("adamax", optim.Adamax, {}, ADAM_KEYS),
        ("ftrl", optim.Ftrl, {}, set()),
    ],
)
def test_every_learning_method_on_a_sparse_weight(load, method, kind, fields, read):
    loaded = load(SPARSE_MODEL, preamble=f"METHOD = {method!r}\n")
    assert {each.name: each.optimizer for each in loaded.job.parameters} == {
        "_hidden.w": kind(learning_rate=0.01, l1=1e-3, **fields),
        "_hidden.bias": kind(learning_rate=0.01, **fields),
    }
    unread = (ADAM_KEYS | ADA_KEYS) - read
    expected = {"sparse_remote_update", "num_batches_per_get_parameter", *unread}
    assert {note.split()[0] for note in loaded.ignored} == expected


@pytest.mark.parametrize(
    ("method", "expected"),
    [
        ("MomentumOptimizer(0.5, sparse=True)", optim.Momentum(momentum=0.5)),
        ("NesterovOptimizer()", optim.Momentum(momentum=0.9, nesterov=True)),
        (
            "AdamOptimizer(0.1, 0.2, 0.3, lazy_mode=True)",
            optim.Adam(learning_rate=0.01, beta1=0.1, beta2=0.2, epsilon=0.3, lazy_mode=True),
        ),
        ("AdamaxOptimizer(0.1, 0.2)", optim.Adamax(learning_rate=0.01, beta1=0.1, beta2=0.2)),
        ("AdaGradOptimizer(state_dtype='float16')", optim.Adagrad(state_dtype="float16")),
        ("RowWiseAdaGradOptimizer(0.3)", optim.RowWiseAdagrad(epsilon=0.3)),
        ("DecayedAdaGradOptimizer(0.1, 0.3)", optim.DecayedAdagrad(rho=0.1, epsilon=0.3)),
        ("AdaDeltaOptimizer(0.1, 0.3)", optim.AdaDelta(learning_rate=0.01, rho=0.1, epsilon=0.3)),
        ("RMSPropOptimizer(0.1, 0.3)", optim.RMSProp(rho=0.1, epsilon=0.3)),
        ("FtrlOptimizer()", optim.Ftrl(learning_rate=0.01)),
    ],
)
def test_optimizer_objects_for_the_job_and_for_one_parameter(load, method, expected):
    whole_job = load(f"settings(8, 0.01, learning_method={method})\n{MODEL}")
    assert (whole_job.job.parameters[0].optimizer, whole_job.ignored) == (expected, ())
    weight, bias = load(f"""
        settings(8, 0.01, learning_method=MomentumOptimizer(0.7))
        outputs(mse_cost(fc_layer(x, 4, param_attr=ParamAttr(optimizer={method})), y))
    """).job.parameters
    assert (weight.optimizer, bias.optimizer) == (expected, optim.Momentum(momentum=0.7))


def test_settings_reach_the_layers_above_them(load):
    weight, bias = load("""
        outputs(mse_cost(fc_layer(x, 4, param_attr=ParamAttr(l2_rate=0, learning_rate=3)), y))
        settings(8, 0.01, learning_method=MomentumOptimizer(0.9), gradient_clipping_threshold=25,
                 regularization=[L1Regularization(0.1), L2Regularization(0.2)],
                 model_average=ModelAverage(0.5, 100))
    """).job.parameters
    shared = {"momentum": 0.9, "l1": 0.1, "clip": 25, "average": optim.ModelAverage(0.5, 100)}
    assert weight.optimizer == optim.Momentum(rate_scale=3, **shared)
    assert bias.optimizer == optim.Momentum(l2=0.2, **shared)


def test_default_functions_reach_later_parameters_only(load):
    loaded = load("""
        first = fc_layer(x, 4, bias_attr=False)
        default_decay_rate(0.5)
        outputs(mse_cost(fc_layer(first, 4, bias_attr=False), y))
        default_momentum(0.9)
    """)
    assert [(each.optimizer.l2, each.optimizer.momentum) for each in loaded.job.parameters] == [
        (0, 0),
        (0.5, 0),
    ]
    assert loaded.ignored == ("default_momentum (no later parameter takes it)",)


@pytest.mark.parametrize(
    ("keys", "schedule"),
    [
        ("", optim.Schedule()),
        *[
            (
                f"learning_rate_schedule={kind!r}, learning_rate_decay_a=0.5, learning_rate_decay_b=2",
                optim.Schedule(kind, 0.5, 2),
            )
            for kind in ("poly", "caffe_poly", "exp", "discexp", "linear")
        ],
        *[
            (
                f"learning_rate_schedule={kind!r}, learning_rate_args='1:1.0, 5:0.5'",
                optim.Schedule(kind, stages=((1, 1), (5, 0.5))),
            )
            for kind in ("manual", "pass_manual")
        ],
    ],
)
def test_schedules(load, keys, schedule):
    loaded = load(f"Settings({keys})\n{MODEL}")
    assert (loaded.job.parameters[0].optimizer.schedule, loaded.ignored) == (schedule, ())


def test_job_and_cluster_settings(load):
    job = load(f"""
        Settings(algorithm="async_sgd", num_batches_per_send_parameter=4, delta_add_rate=0.5, num_passes=7,
                 center_parameter_update_method="elastic_average", async_lagged_grad_discard_ratio=2,
                 save_dir="out", init_model_path="old", start_pass=3, batch_size=256 / 2)
        {MODEL}
    """).job
    assert job.cluster == ClusterSettings("async_sgd", 4, "elastic_average", 0.5, 2)
    assert (job.num_passes, job.save_dir, job.init_model_path, job.start_pass) == (7, "out", "old", 3)
    assert repr(job.batch_size) == "128"


@pytest.mark.parametrize(
    ("line", "named"),
    [
        ("Settings(l1weight=0.1)", "l1weight"),
        ("Settings(learning_rate_schedule='constant', learning_rate_decay_a=1)", "learning_rate_decay_a"),
        ("Settings(max_average_window=5)", "max_average_window"),
        ("Settings(learning_method='adam', ada_epsilon=0)", "ada_epsilon"),
        ("Settings(learning_method='adam'); default_momentum(0.9)", "momentum"),
        ("default_num_batches_regularization(4)", "default_num_batches_regularization"),
        ("default_initial_std(4)", "default_initial_std"),
        ("fc_layer(x, 2, layer_attr=ExtraAttr(device=0))", "device"),
        ("Layer('sum', 'addto', inputs=Input('x', decay_rate=1))", "decay_rate"),
        ("cluster_config(use_gpu=1)", "cluster_config"),
    ],
)
def test_what_has_no_effect_is_named(load, line, named):
    assert [note.split()[0] for note in load(f"{line}\n{MODEL}").ignored] == [named]
