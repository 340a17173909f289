"""Rating prediction: the dot product of a user's vector and an item's, plus a bias for each.

    paddle-lite train --config=two_tower --train_data=ratings.dat

Users and items are any text. Its config_args:

    columns        for a file with no header, its columns in order (user:item:rating:time)
    width          the length of the vectors (16)
    l2             the penalty on them (0.007)
    learning_rate  Adagrad's (0.1)
    batch_size     (256)
    shuffle        0 trains in the order of the files, as for a log in time order (1)
"""

from paddle_lite.config import *

width = get_config_arg("width", int, 16)
settings(
    batch_size=get_config_arg("batch_size", int, 256),
    learning_method=AdaGradOptimizer(),
    learning_rate=get_config_arg("learning_rate", float, 0.1),
    num_passes=4,
)
Settings(ada_epsilon=10)  # A key then moves little until it has occurred often, so rare ones do not overfit.
early_stopping()

names = get_config_arg("columns", str, "user:item:rating:time").split(":")
TrainData(CsvData(names=names, shuffle=get_config_arg("shuffle", bool, True)))
rating = label_column("rating", classes=0)
user, item = key_columns("user", name="user"), key_columns("item", name="item")

towers, terms = [], []
for side in (user, item):
    vectors = ParamAttr(name=f"{side.name}_vectors", l2_rate=get_config_arg("l2", float, 0.007))
    biases = ParamAttr(name=f"{side.name}_biases", initial_std=0, learning_rate=3)
    towers.append(embedding_layer(side, width, name=f"{side.name}_tower", param_attr=vectors))
    terms.append(full_matrix_projection(side, 1, biases))
terms.append(identity_projection(dot_prod_layer(*towers)))

# Unless the mean rating is found in the first few steps, each user and item has to learn it.
mean = ParamAttr(name="mean", initial_std=0, learning_rate=60, optimizer="adagrad")
prediction = mixed_layer(1, terms, name="prediction", bias_attr=mean)

outputs(square_error_cost(prediction, rating, name="cost"))
rmse_evaluator(prediction, rating, name="rmse")
