"""Providers for sentences.py and movies.py. An unknown word gets the id -1, which embeds as zeros."""

import gzip
import re
from collections import Counter

from paddle.trainer.PyDataProvider2 import *


def lines_of(path):
    with gzip.open(path, "rt", encoding="utf-8", errors="replace", newline="\n") as file:
        return [line.rstrip("\n") for line in file]


def vocabulary(texts, size):
    counts = Counter(word for text in texts for word in text)
    return {word: index for index, (word, _) in enumerate(counts.most_common(size))}


def ids_of(words, known):
    return [known.get(word, -1) for word in words]


def learn_words(settings, vocabulary_files, words, **others):
    settings.words = vocabulary((line.split() for path in vocabulary_files for line in lines_of(path)), words)
    settings.input_types = [integer_value_sequence(words), integer_value(2)]


@provider(init_hook=learn_words, cache=CacheType.CACHE_PASS_IN_MEM)
def sentences(settings, path):
    for line in lines_of(path):
        yield ids_of(line.split(), settings.words), int(path.endswith(".pos.gz"))


def learn_movies(settings, movies_file, sizes, **others):
    keys, titles, genres = zip(*(line.split("::") for line in lines_of(movies_file)), strict=True)
    titles = [re.findall(r"\w+", title.lower()) for title in titles]
    genres = [re.findall(r"[^|]+", names) for names in genres]
    known_words, known_genres = vocabulary(titles, sizes["title"]), vocabulary(genres, sizes["genres"])
    settings.movies = {
        key: {"movie": index, "title": ids_of(title, known_words), "genres": ids_of(names, known_genres)}
        for index, (key, title, names) in enumerate(zip(keys, titles, genres, strict=True))
    }
    settings.input_types = {
        **{name: integer_value(sizes[name]) for name in ("user", "movie")},
        **{name: integer_value_sequence(sizes[name]) for name in ("title", "genres")},
        "rating": dense_vector(1),
    }


@provider(init_hook=learn_movies, cache=CacheType.CACHE_PASS_IN_MEM)
def ratings(settings, path):
    for user, movie, rating, _ in (line.split("::") for line in lines_of(path)):
        yield {"user": int(user), "rating": [float(rating)], **settings.movies[movie]}
