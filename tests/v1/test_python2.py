"""Projects in Python 2 keep their meaning, and those that could be either version are never guessed at."""

import importlib
import pickle
import subprocess
import sys
from pathlib import Path
from textwrap import dedent

import numpy as np
import pytest
from support.command import run_command

import paddle_lite as pl
from paddle_lite.config.load import load_config
from paddle_lite.errors import ConfigError, PaddleLiteError

PROGRAM = Path(__file__).parent / "python2_program.txt"
CONFIG = """\
from paddle.trainer_config_helpers import *
settings(batch_size=4, learning_rate=0)
define_py_data_sources2(["entry"], None, module="feed", obj="rows")
outputs(sum_cost(slope_intercept_layer(data_layer("x", 1))))
"""
FEED = """\
from paddle.trainer.PyDataProvider2 import *
@provider(input_types=[dense_vector(1)])
def rows(settings, entry):
    {}
    yield [value]
"""
IN_PROVIDER = r"feed.py:4: in provider feed.rows, entry 'entry': "
BOTH_REMEDIES = "Pass --python=2 if it was written for v1, or else --python=3"


def write(files):
    for name, text in files.items():
        Path(name).parent.mkdir(exist_ok=True, parents=True)
        Path(name).write_text(dedent(text))


def value_of(line, files=(), config="", **flags):
    """Trains on the `value` that the line of a provider computes, which is then the cost."""
    write({"net.py": CONFIG + config, "feed.py": FEED.format(line), **dict(files)})
    return pl.train("net.py", num_passes=1, **flags).train.cost


def test_a_program_computes_what_python_2_does():
    write({"program.py": PROGRAM.read_text()})
    assert value_of("import program; value = len(program.checked)") == PROGRAM.read_text().count("gives(") + 1


@pytest.mark.parametrize(
    ("files", "config", "place"),
    [
        ({}, "print 'a'", "net.py:5"),
        ({}, "import sys; print >> sys.stderr, 'a'", "net.py:5"),
        ({"old.py": "\nx = 1L"}, "import old", "old.py:2"),
        ({"old.conf": "x = 010"}, "Import('old.conf')", "old.conf:1"),
        ({"a/__init__.py": "import old", "a/old.py": "x = `1`"}, "import a", "old.py:1"),
        ({"lib/old.py": "print 1"}, "import sys; sys.path.append('lib'); import old", "old.py:1"),
    ],
)
def test_old_syntax_in_any_file_chooses_python_2(capsys, files, config, place):
    assert value_of("value = 7 / 2", files, config) == 3
    (line,) = (line for line in capsys.readouterr().err.splitlines() if "as Python 2" in line)
    assert line.endswith(place)


def test_a_provider_with_a_computed_name_settles_its_config():
    config = CONFIG.replace('"feed"', '"fe" + "ed"') + "import sys; assert sys.version"
    assert value_of("print 1; value = 7 / 2", {"net.py": config}) == 3


def test_modules_that_ran_before_the_version_was_known_run_again():
    files = {"early.py": "import paddle_lite\nvalue = 7 / 2", "lib/old.py": "print 1"}
    assert (
        value_of("from early import value", files, "import early, sys; sys.path += ['lib']; import old") == 3
    )


def test_importing_division_keeps_it():
    helper = {"new.py": "from __future__ import division\nvalue = 7 / 2"}
    assert value_of("from new import value", helper, python=2) == 3.5
    assert value_of("from new import value", helper) == 3.5


@pytest.mark.parametrize(
    ("line", "old", "new", "message"),
    [
        ("value = 7 / 2", 3, 3.5, "7 / 2 is 3 in Python 2 but 3.5 in Python 3"),
        ("value = 4 / 2 / 4", 0, 0.5, "2 / 4 is 0"),
        ("value = [7]; value[0] /= 2; value, = value", 3, 3.5, "7 / 2"),
        ("import numpy; value = (numpy.arange(2) / 2).sum()", 0, 0.5, "arrays of integers"),
        ("ids = map(int, '12'); max(ids); value = sum(ids)", 3, 0, r"map\(\) at \S*feed.py:4 is a list"),
        ("value = 1 if filter(None, [0]) else 0", 0, 1, "filter"),
        ("seen = []; map(seen.append, 'ab'); value = len(seen)", 2, 0, "map"),
        ("value = round(2.5)", 3, 2, r"round\(2.5\) is 3.0"),
        ("value = len(next(open('text')).split())", 1, 2, r"split\(\) of"),
        ("value = len(open('text').read())", 5, 3, "counts bytes"),
        ("value = 'entry' in open('names', 'rb').read().split()", 1, 0, "equals text"),
        ("value = hash('a') == 12416037344", 1, 0, "hash"),
        ("from helper import half; value = half(7)", 3, 3.5, "7 / 2"),
    ],
)
def test_a_file_that_could_be_either_stops_where_they_differ(line, old, new, message):
    files = {"text": "a\u3000b", "names": "entry", "helper.py": "\n\n\ndef half(n): return n / 2"}
    with pytest.raises(PaddleLiteError, match=f"(feed|helper).py:4: .*{message}.*{BOTH_REMEDIES}"):
        value_of(line, files)
    assert (value_of(line, python=2), value_of(line, python=3)) == (old, new)


def test_a_used_up_map_that_is_yielded_stops():
    feed = FEED.format("value = map(float, '1'); max(value)").replace("[value]", "value")
    with pytest.raises(PaddleLiteError, match=r"map\(\) at \S*feed.py:4"):
        value_of("", {"feed.py": feed})


def test_a_handler_cannot_hide_a_stop():
    with pytest.raises(PaddleLiteError, match="7 / 2"):
        value_of("try: value = 7 / 2\n    except: value = 0")


@pytest.mark.parametrize(
    ("line", "value"),
    [
        ("value = 6 / 2 + 1 / 2.0 + float(1) / 4 + round(1.2)", 4.75),
        ("pairs = zip('ab', [1, 2]); next(pairs); value = sum(n for _, n in pairs)", 2),
        ("value = len('a b'.split()) + sum(map(int, '12'))", 5),
        ("value = 7 / 2; f''", 3.5),  # Only Python 3 has that.
    ],
)
def test_code_with_one_meaning_needs_no_flag(line, value):
    assert value_of(line) == value


def test_syntax_of_both_versions_is_not_settled():
    with pytest.raises(ConfigError, match=r"feed.py:4: .*pass --python=2, or in Python 3 write print\("):
        value_of("print 1; value = 1", config="f''")


def test_an_old_name_points_to_the_flag():
    with pytest.raises(PaddleLiteError, match=IN_PROVIDER + ".*pass --python=2"):
        value_of("value = {}.has_key(1)")


@pytest.mark.parametrize(
    ("tail", "message"),
    [
        ("{}[f((1, 2))]", "net.py:12: KeyError: 3$"),
        ("x = = 1", "net.py:12: SyntaxError"),
        ("(", "net.py:12: "),
    ],
)
def test_errors_keep_the_users_line_numbers(tail, message):
    lines = "def f((a, b)):\n    return a + b\nprint '''\n\n''', \\\n  1\n\n"
    with pytest.raises(ConfigError, match=message):
        value_of("value = 1", config=lines + tail)


def test_the_callers_own_modules_stay_python_3():
    write({"callers_own.py": "value = 7 / 2"})
    assert value_of("value = 7 / 2", python=2) == 3
    assert importlib.import_module("callers_own").value == 3.5


def test_a_set_of_words_has_one_order_in_every_process(monkeypatch):
    write({"net.py": CONFIG + "print list(set('abcdefgh') | {'i'})", "feed.py": FEED.format("value = 1")})
    printed = set()
    for seed in "12":
        monkeypatch.setenv("PYTHONHASHSEED", seed)
        printed.add(run_command("check", "--config=net.py").stdout.splitlines()[0])
    assert len(printed) == 1


def test_predict_takes_the_flag():
    value_of("value = 7 / 2", python=2, save_dir="out")
    scored = run_command("predict", "--model=out", "--config=net.py", "--data=net.py", "--python=2")
    assert float(scored.stdout) == 3


def test_python_3_jobs_never_load_the_translator():
    write({"net.py": CONFIG, "feed.py": FEED.format("value = 1")})
    job = "import sys, paddle_lite as pl; pl.train('net.py', num_passes=1); exit('fissix' in sys.modules)"
    subprocess.run([sys.executable, "-c", job], check=True, capture_output=True)


def test_load_meta_reads_a_pickle():
    Path("meta").write_bytes(pickle.dumps({"data_mean": np.arange(4)}, 2))
    assert (
        value_of(
            "from paddle.utils.image_util import load_meta; value = load_meta('meta', 2, 2, False).sum()"
        )
        == 6
    )


def test_settings_that_v1_ignored_are_named():
    old = "Settings(learning_method='adam'); fc_layer('x', 1, param_attr=ParamAttr(l2_rate=1))"
    old += "; fc_layer('x', 1, param_attr=ParamAttr(gradient_clipping_threshold=2))"
    write({"net.py": CONFIG + old, "new.py": CONFIG + old + "\nimport paddle_lite"})
    (note,) = load_config("net.py", {}).notes
    assert "L2 with Adam; gradient clipping in a local job" in note
    assert "clipping" not in load_config("net.py", {"local": "0"}).notes[0]
    assert not load_config("new.py", {}).notes
