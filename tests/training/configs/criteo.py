"""A click model in the low-level dialect, as v1's users wrote them."""

Settings(
    algorithm="sgd",
    learning_rate=get_config_arg("learning_rate", float, 0.01),
    learning_method=get_config_arg("method", str, "adam"),
    adam_beta1=0.9,
    adam_beta2=0.999,
    ada_epsilon=1e-6,
    ada_rou=0.95,
    batch_size=789,
    learning_rate_decay_a=0,
    learning_rate_decay_b=0,
    num_batches_per_send_parameter=1,
    num_batches_per_get_parameter=1,
)
TrainData(PyData(files="train.list", load_data_module="criteo_provider", load_data_object="clicks"))
TestData(PyData(files="test.list", load_data_module="criteo_provider", load_data_object="clicks"))

Layer(name="features", type="data", size=2**14)
Layer(name="label", type="data", size=2)
Layer(
    name="hidden",
    type="fc",
    size=128,
    active_type="tanh",
    bias=Bias(parameter_name="_hidden.bias"),
    inputs=[Input("features", parameter_name="_hidden.w", sparse_remote_update=True, decay_rate_l1=1e-3)],
)
Layer(name="output", type="fc", size=2, active_type="softmax", inputs=["hidden"])
Layer(name="cost", type="multi-class-cross-entropy", inputs=["output", "label"])
Evaluator(name="auc", type="last-column-auc", inputs=["output", "label"])
Inputs("features", "label")
Outputs("cost")
