from pathlib import Path

import pytest
from support.singa import classifier, step_file, write_job

import paddle_lite as pl
from paddle_lite.errors import ConfigError


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("num_output", "num_outputs", "12: unknown field 'num_outputs'; did you mean 'num_output'"),
        ("neuralnet", "model", "7: 'model' belongs to an obsolete dialect"),
        ("type: kLabel", 'user_type: "kWord" [word_conf] { }', '11: layer "label" has the user_type "kWord"'),
        ("type: kLabel", "", "11: layer 'label' is a user-defined layer"),
        ("kLabel", "kSplit", "11: layer 'label' is a kSplit"),
        ("kLabel", "kLabels", "11: .*kLabels"),
        ("kLabel", "kRecordInput", r"11: unknown value kRecordInput \(paddle-lite reads .* release 0.1.0"),
        ("train_steps: 4", "alg: kBP", r"2: unknown field 'alg' \(paddle-lite reads .* 27 August 2015"),
        ("type: kLabel", "[singa.word_conf] { }", "11: a field in brackets .* release 0.1.0"),
        ("num_output: 3", "", "12: the required field .*num_output is missing"),
        ("num_output: 3", "num_output: -3", "12: num_output must be"),
        ("train_steps: 4", "train_steps: 4 train_steps: 5", "2: .*multiple"),
        ("kSGD", "kRMSProp", "5: the updater kRMSProp"),
        ("kFixed", "kStep", "5: kStep needs a step_conf"),
        ("kBP", "kCD", "4: alg must be kBP"),
        ('srclayers: "image"', 'srclayers: "images"', "12: .*did you mean 'image'"),
        ('srclayers: "image"', 'srclayers: "loss"', r"1\d: .*circle"),
        ('srclayers: "image"', 'srclayers: "label"', "12: .*which is a kLabel"),
        ('name: "b"', 'name: "w"', "12: parameter 'w' is declared twice"),
        ('name: "b"', 'name: "b" share_from: "w"', "12: parameter 'b' is 1 x 3 here, but 'w' is 3 x 36"),
        ('name: "b"', 'name: "b" share_from: "b"', "12: .*circle"),
        ('name: "b"', 'name: "../b"', "12: .*path separator"),
        ("exclude: kTrain", "", "9: the train net has two layers called 'data'"),
        ('path: "train"', 'path: "absent"', "8: there is no absent/shard.dat.*--train_data"),
        ("neuralnet {", "neuralnet {" + "layer { prefetch_conf {" * 999, "7: blocks are nested too deeply"),
    ],
    ids=lambda text: text[:20],
)
def test_a_mistake_is_refused_with_its_line(old, new, message):
    job = Path(write_job(classifier()))
    job.write_text(job.read_text().replace(old, new))
    with pytest.raises(ConfigError, match=f"^job.conf:{message}"):
        pl.train(job)


@pytest.mark.parametrize("flags", [{"num_passes": 2}, {"start_pass": 1}, {"config_args": "rate=1"}])
def test_flags_that_do_not_apply(flags):
    with pytest.raises(ConfigError, match=next(iter(flags))):
        pl.train(write_job(classifier()), **flags)


def test_fields_without_effect_are_named(capsys):
    pl.train(write_job(classifier(), top="warmup_steps: 3 test_steps: 1", cluster="start_port: 1"))
    assert "no effect: start_port (line 6), warmup_steps (line 3)\n" in capsys.readouterr().err


def test_any_spelling_of_the_text_format():
    job = Path(write_job(classifier()))
    pl.train(job)
    expected = step_file(4)["w"]
    text = job.read_text().replace(" {", ":{").replace("type: ", "type : ").replace("\n", "  # a { note\r\n")
    job.write_text("\ufeff# model { user_type\n" + text.replace("0.1", "1e-01"))
    pl.train(job)
    assert (step_file(4)["w"] == expected).all()
