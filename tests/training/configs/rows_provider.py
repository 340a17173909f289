import numpy as np
from paddle.trainer.PyDataProvider2 import dense_vector, integer_value, provider


@provider(input_types=[integer_value(30), dense_vector(2)], should_shuffle=False)
def samples(settings, name):
    for row in np.load(name):
        yield int(row[0]), row[1:]
