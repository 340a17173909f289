"""Tiny models that between them have every family of layers."""

from paddle_lite.config import *

model = get_config_arg("model", str)
settings(
    batch_size=4,
    learning_method="momentum" if model == "images" else "adam",
    learning_rate=0.01,
    gradient_clipping_threshold=0.5,
    model_average=ModelAverage(0.5, 30) if model == "clicks" else None,
    num_passes=2,
)
define_py_data_sources2("train.list", "test.list", "models_provider", "samples")
image = data_layer("image", 16, height=4, width=4)
words, keys, label = data_layer("words", 6), data_layer("keys", keyed=True), data_layer("label", 2)
inputs("image", "words", "keys", "label")
dropout = ExtraAttr(drop_rate=0.3, error_clipping_threshold=0.01)

if model == "rbm":
    hidden = fc_layer(image, 3, act=SigmoidActivation())
    outputs(rbm_cost(hidden, k=2, persistent=True, sample_visible=True))
elif model == "pairs":
    left, right = (fc_layer(image, 3, bias_attr=False) for _ in range(2))
    outputs(pair_cost(left, right, label, margin=3))
else:
    if model == "images":
        maps = img_conv_layer(image, 3, 2, num_channels=1, padding=1, bias_attr=False)
        maps = img_cmrnorm_layer(batch_norm_layer(maps), 3)
        hidden = img_pool_layer(maps, 2, stride=2)
    elif model == "text":
        states = simple_gru(simple_lstm(embedding_layer(words, 2), 2), 2)
        hidden = concat_layer([pooling_layer(states), last_seq(states)])
    else:
        shared = [embedding_layer(words, 2, param_attr=ParamAttr("shared")) for _ in range(2)]
        means = [pooling_layer(each, AvgPooling()) for each in [*shared, embedding_layer(words, 2)]]
        hidden = fc_layer([keys, image, *means], 3, layer_attr=dropout)
    prediction = fc_layer(hidden, 2, act=SoftmaxActivation())
    outputs(classification_cost(prediction, label))
