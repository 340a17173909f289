from paddle.trainer_config_helpers import *

define_py_data_sources2(train_list=["160"], test_list=None, module="made_up_data", obj="line", args={})
settings(batch_size=12, learning_rate=0.02, learning_method=MomentumOptimizer())

x, y = data_layer(name="x", size=1), data_layer(name="y", size=1)
guess = fc_layer(x, 1, LinearActivation(), param_attr=ParamAttr(name="w"), bias_attr=ParamAttr(name="b"))
outputs(mse_cost(input=guess, label=y))
