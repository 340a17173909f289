from paddle_lite.config import *

settings(batch_size=8, learning_rate=0.1, learning_method=MomentumOptimizer(0.5), num_passes=2)
define_py_data_sources2(None, None, "words_provider", "process")
vectors = embedding_layer(data_layer("words", 6), 2, "vectors")
gru = simple_gru2(simple_lstm(vectors, 2, "lstm"), 2, "gru")
prediction = fc_layer(last_seq(gru), 2, SoftmaxActivation(), "prediction")
outputs(classification_cost(prediction, data_layer("label", 2)))
