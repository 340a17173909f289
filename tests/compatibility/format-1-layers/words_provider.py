from paddle.trainer.PyDataProvider2 import *


@provider(input_types=[integer_value_sequence(6), integer_value(2)])
def process(settings, path):
    with open(path) as lines:
        for line in lines:
            label, *words = map(int, line.split())
            yield words, label
