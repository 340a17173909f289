from paddle_lite.config import *

settings(batch_size=8, learning_rate=0.1, learning_method=MomentumOptimizer(0.5), num_passes=2)
TrainData(CsvData())
hidden = fc_layer(numeric_columns(["a", "b", "c", "d"]), 3, SigmoidActivation(), "hidden")
outputs(rbm_cost(hidden, k=2, persistent=True, name="cost"))
