import json

import pytest

from paddle_lite.errors import ConfigError
from paddle_lite.job.json import job_from_json, job_to_json
from paddle_lite.optim import OPTIMIZERS

MODEL = """
    settings(8, learning_method=RULE, learning_rate_schedule="manual", learning_rate_args="5:1,9:0.5",
             model_average=ModelAverage(0.5))
    define_py_data_sources2(["a"], "test.list", "m", "f", {"hook": len})
    table = embedding_layer(x, 4, param_attr=ParamAttr(is_static=True, dtype="float16"))
    outputs(classification_cost(fc_layer(pooling_layer(table), 4, SoftmaxActivation()), y))
"""


@pytest.mark.parametrize("rule", [*OPTIMIZERS, "nesterov"])
def test_round_trip(load, rule):
    job = load(MODEL.replace("RULE", repr(rule))).job
    restored = job_from_json(json.loads(json.dumps(job_to_json(job))))
    assert restored == job
    assert restored.train_data.provider_args is None


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda job: job.pop("layers"), "job lacks 'layers'"),
        (lambda job: job.update(batch_size="8"), "job.batch_size cannot be '8'"),
        (lambda job: job.update(inputs="x"), "job.inputs cannot be 'x'"),
        (lambda job: job.update(outputs=["absent"]), "layer 'absent'"),
        (lambda job: job["layers"].reverse(), "without declaring it first"),
        (lambda job: job["parameters"].pop(), "uses the parameter"),
        (lambda job: job["parameters"][0].update(name="../x"), "cannot be a file"),
        (lambda job: job["parameters"][0].update(rows=-1), "1 or more"),
        (lambda job: job["parameters"][0].update(dtype="int8"), "float32"),
        (lambda job: job["parameters"][1]["optimizer"].update(rule="os.system"), "rule 'os.system'"),
        (lambda job: job["parameters"][1]["optimizer"].update(beta1=2), "beta1"),
        (lambda job: job["train_data"].update(provider_args={}), "'provider_args'"),
    ],
)
def test_damage_is_named(load, damage, message):
    encoded = job_to_json(load(MODEL.replace("RULE", "'adam'")).job)
    damage(encoded)
    with pytest.raises(ConfigError, match=message):
        job_from_json(encoded)
