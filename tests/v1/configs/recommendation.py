import cPickle
from paddle.trainer_config_helpers import *

with open("meta.bin", "rb") as file:
    meta = cPickle.load(file)
define_py_data_sources2("train.list", "test.list", module="made_up_data", obj="ratings", args={"meta": meta})
settings(batch_size=16, learning_rate=0.01, learning_method=RMSPropOptimizer())


def embedded(name, count):
    return embedding_layer(input=data_layer(name, size=count), size=8)


movie = [
    fc_layer(input=embedded("movie", len(meta["titles"])), size=8),
    text_conv_pool(input=embedded("title", meta["words"]), context_len=5, hidden_size=8),
    fc_layer(input=data_layer("genres", size=2), size=8),
]
similarity = cos_sim(
    a=fc_layer(input=movie, size=8), b=fc_layer(input=embedded("user", meta["users"]), size=8)
)
outputs(mse_cost(input=similarity, label=data_layer("rating", size=1)))
