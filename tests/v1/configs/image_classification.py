from paddle.trainer_config_helpers import *

arguments = {"meta": "batches.meta", "mean_img_size": 20, "img_size": 18}
define_py_data_sources2(["8"], ["2"], module="made_up_data", obj="photos", args=arguments)
settings(
    batch_size=8,
    learning_rate=0.01 / 8,
    learning_method=MomentumOptimizer(0.9),
    regularization=L2Regularization(0.0005 * 8),
)
predict = small_vgg(input_image=data_layer(name="image", size=3 * 18 * 18), num_channels=3, num_classes=10)
outputs(classification_cost(input=predict, label=data_layer(name="label", size=10)))
