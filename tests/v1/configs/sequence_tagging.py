from paddle.trainer_config_helpers import *

define_py_data_sources2("train.list", "test.list", module="made_up_data", obj="tagged_words")
settings(batch_size=10, learning_rate=0.05, learning_method=AdamOptimizer())

words, topic, tags = data_layer("words", 4), data_layer("topic", 2), data_layer("tags", 5)
hidden = addto_layer([embedding_layer(words, 8), expand_layer(embedding_layer(topic, 8), words)])
scores = fc_layer(recurrent_layer(hidden, reverse=True), 5, act=LinearActivation())
if get_config_arg("is_predict", bool, False):
    inputs(words, topic, tags)
    outputs(crf_decoding_layer(scores, 5, param_attr=ParamAttr(name="moves")))
else:
    cost = crf_layer(scores, tags, param_attr=ParamAttr(name="moves"))
    decoded = crf_decoding_layer(scores, 5, tags, param_attr=ParamAttr(name="moves"))
    sum_evaluator(decoded, name="error")
    chunk_evaluator(decoded, tags, "IOB", 2, name="f1")
    outputs(cost)
