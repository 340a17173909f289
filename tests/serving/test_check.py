import re
import subprocess
import sys

import numpy as np
import pytest
from support.command import COMMAND, run_command

from paddle_lite.reports.distinct import SAMPLE_SIZE, DistinctKeys

# A child's peak memory includes that of the process that started it, so a small process starts it.
PEAK_KIB = (
    "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True); "
    "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
)


def test_the_report_counts_what_is_in_the_file(shop):
    rows = shop.train_rows
    shop.write(
        "data.csv", [*rows[:5], rows[0] | {"price": "dear"}, *rows[5:], *[rows[0] | {"click": ""}] * 11]
    )
    result = run_command("check", f"--config={shop.config}", "--train_data=data.csv", status=1)
    assert "skip_bad_lines=12" in result.stderr
    clicks = sum(row["click"] for row in rows)
    for line in [
        "600 samples, 12 bad line",
        "data.csv, line 7, field 7: column 'price': 'dear'",
        "and 2 more",
        f"0 +{600 - clicks} ",
        f"1 +{clicks} +{clicks / 600:.1%}",
        "keys +site +12$",
        "keys +tags +4$",
        f"keys +site x hour +{len({(row['site'], row['hour']) for row in rows})}$",
        f"vectors +{len(np.load(shop.model().checkpoint / 'keys' / 'vectors.npy'))} +4 ",
    ]:
        assert re.search(f"^ *{line}", result.stdout, re.MULTILINE), (line, result.stdout)


def test_real_labels_and_test_data(shop):
    data = f"--train_data={shop.train}", f"--test_data={shop.test}"
    report = run_command(
        "check", f"--config={shop.config}", "--config_args=target=spent,classes=0", *data
    ).stdout
    assert f"from 0 to 2.75, with mean {np.mean([row['spent'] for row in shop.train_rows]):g}" in report
    assert "90 samples, 0 bad" in report


@pytest.mark.parametrize("distinct", [0, 1000, SAMPLE_SIZE, 1_000_000])
def test_distinct_keys_are_exact_then_close(distinct):
    keys = np.random.default_rng(0).permutation(np.r_[np.arange(distinct), np.arange(0, distinct, 4)])
    counter = DistinctKeys()
    for part in np.array_split(keys, 50):
        counter.add(part)
    error = 0.03 if distinct > SAMPLE_SIZE else 0
    assert counter.count() == pytest.approx(distinct, rel=error)
    assert counter.count(at_least=2) == pytest.approx(distinct / 4, rel=error)


@pytest.mark.skipif(sys.platform != "linux", reason="ru_maxrss has other units elsewhere")
@pytest.mark.parametrize(
    ("lines", "arguments"),
    [(2000, "width=8"), (200_000, "width=64"), (1_200_000, "width=1"), (400_000, "width=128,min_count=2")],
)
def test_projected_memory_is_within_15_percent(configs, tmp_path, lines, arguments):
    columns = np.random.default_rng(0).integers([2, lines, lines // 10], size=(lines, 3))
    (tmp_path / "data.csv").write_text("%d,%d,%d\n" * lines % tuple(columns.ravel().tolist()))
    flags = f"--config={configs / 'users.py'}", f"--config_args={arguments}", "--train_data=data.csv"
    report = run_command("check", *flags).stdout
    projected = float(re.search(r"Projected memory: ([\d.]+) MiB", report)[1])
    command = [
        sys.executable,
        "-c",
        PEAK_KIB,
        COMMAND,
        "train",
        *flags,
        "--save_dir=model",
        "--trainer_count=1",
    ]
    taken = int(subprocess.run(command, check=True, capture_output=True).stdout) / 1024
    assert projected == pytest.approx(taken, rel=0.15), report
