from paddle.trainer.PyDataProvider2 import *


@provider(input_types=[integer_value_sequence(20), integer_value(2)], should_shuffle=True)
def process(settings, path):
    print("reading", path)
    with open(path) as file:
        for line in file:
            words = [int(word) for word in line.split()]
            yield words, int(sum(words) > 10 * len(words))
