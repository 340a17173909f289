"""A model that uses every kind of column."""

from paddle_lite.config import *

target, classes = get_config_arg("target", str, "click"), get_config_arg("classes", int, 2)
limits = ParamAttr(name="vectors", min_count=get_config_arg("min_count", int, 1))
settings(batch_size=32, learning_method="adam", learning_rate=0.02, num_passes=2)
TrainData(CsvData(ids=["id"] if get_config_arg("ids", bool, False) else []))

features = ["site", bucketed("price"), multi_valued("tags"), ngrams("query", 2), crossed("site", "hour")]
bag = fc_layer(key_columns(features), 4, act=TanhActivation(), name="bag", param_attr=limits)
activation = SoftmaxActivation() if classes else LinearActivation()
prediction = fc_layer(
    [bag, numeric_columns(["price"], log=True)], classes or 1, act=activation, name="prediction"
)
label = label_column(target, classes)
outputs(classification_cost(prediction, label) if classes else regression_cost(prediction, label))
if classes == 2:
    auc_evaluator(prediction, label, name="auc")
