from paddle_lite.config import *

settings(batch_size=8, learning_rate=0.05, learning_method=MomentumOptimizer(0.5), num_passes=2)
TrainData(CsvData())
hidden = fc_layer(numeric_columns(["a", "b", "c", "d"]), 3, LinearActivation(), "hidden", bias_attr=False)
hidden = batch_norm_layer(hidden, name="norm", moving_average_fraction=0.5)
outputs(classification_cost(fc_layer(hidden, 2, SoftmaxActivation(), "prediction"), label_column("y")))
