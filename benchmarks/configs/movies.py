"""Ratings from two towers. A movie's tower reads its id, the words of its title, and its genres."""

from paddle_lite.config import *

SIZES = {"user": 20_000, "movie": 12_000, "title": 12_000, "genres": 32}
WIDTH = 16
settings(batch_size=256, learning_method=AdaGradOptimizer(), learning_rate=0.3, num_passes=4)
known = {"movies_file": get_config_arg("movies_file", str), "sizes": SIZES}
define_py_data_sources2(None, None, "text_providers", "ratings", known)
user, movie, title, genres = (data_layer(name, size) for name, size in SIZES.items())


def slow():
    """At the full rate, vectors memorise rare users and titles."""
    return ParamAttr(learning_rate=0.05)


def embedded(ids):
    return embedding_layer(ids, WIDTH, param_attr=slow())


described = [
    embedded(movie),
    text_conv_pool(embedded(title), context_len=3, hidden_size=WIDTH, fc_param_attr=slow()),
    pooling_layer(embedded(genres), SumPooling()),
]
movie_tower = fc_layer(described, WIDTH, param_attr=slow())
terms = [
    identity_projection(dot_prod_layer(embedded(user), movie_tower)),
    full_matrix_projection(movie_tower, 1, slow()),
    *(table_projection(ids, 1, ParamAttr(initial_std=0)) for ids in (user, movie)),
]
# Unless the mean rating is found in the first few steps, each user and movie has to learn it.
prediction = mixed_layer(1, terms, bias_attr=ParamAttr(initial_std=0, learning_rate=20))

rating = data_layer("rating", 1)
outputs(square_error_cost(prediction, rating))
rmse_evaluator(prediction, rating, name="rmse")
