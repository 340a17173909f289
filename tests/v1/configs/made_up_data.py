"""Providers of easy problems. An entry is a number of samples, and seeds them."""

import numpy as np
import paddle.utils.image_util as image_util
from paddle.trainer.PyDataProvider2 import *


@provider(input_types=[dense_vector(1), dense_vector(1)], use_seq=False)
def line(settings, entry):
    for x in np.random.default_rng(int(entry)).random(int(entry)):
        yield [x], [2 * x + 0.3]


def declare_words(settings, dictionary, as_bag=False, **others):
    settings.count = len(dictionary)
    words = (sparse_binary_vector if as_bag else integer_value_sequence)(settings.count)
    settings.input_types = {"word": words, "label": integer_value(2)}


@provider(init_hook=declare_words, cache=CacheType.CACHE_PASS_IN_MEM)
def reviews(settings, entry):
    """Somewhere among neutral words, word 0 or 1 gives the label away."""
    random = np.random.default_rng(int(entry))
    for label in random.integers(0, 2, int(entry)):
        words = random.integers(2, settings.count, random.integers(1, 6))
        words[random.integers(len(words))] = label
        yield {"word": words.tolist(), "label": label}


def declare_ratings(settings, meta, **others):
    settings.titles = meta["titles"]
    movie = [integer_value(len(settings.titles)), integer_value_sequence(meta["words"]), dense_vector(2)]
    settings.input_types = [*movie, integer_value(meta["users"]), dense_vector(1)]


@provider(init_hook=declare_ratings, cache=CacheType.CACHE_PASS_IN_MEM)
def ratings(settings, entry):
    for movie, user in np.random.default_rng(int(entry)).integers(0, 6, (int(entry), 2)):
        yield movie, settings.titles[movie], [movie % 2, 1], user, [0.8 if movie % 2 == user % 2 else -0.8]


def pictures(entry, shape):
    """Class 1 is brighter."""
    random = np.random.default_rng(int(entry))
    for label in random.integers(0, 2, int(entry)):
        yield random.integers(0, 100, shape) + 150 * label, label


@provider(input_types={"pixel": dense_vector(784), "label": integer_value(10)})
def digits(settings, entry):
    for pixels, label in pictures(entry, 784):
        yield {"pixel": (pixels / 255.0).tolist(), "label": label}


def declare_photos(settings, meta, img_size, mean_img_size, is_train, **others):
    settings.mean = image_util.load_meta(meta, mean_img_size, img_size, True)
    settings.img_size, settings.is_train = img_size, is_train
    settings.input_types = [dense_vector(3 * img_size**2), integer_value(10)]


@provider(init_hook=declare_photos, min_pool_size=0)
def photos(settings, entry):
    for pixels, label in pictures(entry, (3, 20, 20)):
        yield image_util.preprocess_img(pixels, settings.mean, settings.img_size, settings.is_train), label


@provider({"words": integer_value_sequence(4), "topic": integer_value(2), "tags": integer_value_sequence(5)})
def tagged_words(settings, entry):
    """Each run of the word 0 is a chunk, of the topic's type. Only the tag before tells its start."""
    random = np.random.default_rng(int(entry))
    for _ in xrange(int(entry)):
        words, topic = random.choice([0, 0, 0, 1, 2, 3], 6).tolist(), random.integers(2)
        tags = [4 if word else 2 * topic + (i > 0 and not words[i - 1]) for i, word in enumerate(words)]
        yield {"words": words, "topic": topic, "tags": tags}
