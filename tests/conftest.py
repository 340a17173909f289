import os
import signal
from functools import cache
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=50)
settings.load_profile("seeded")

LACKS_GPU = pytest.StashKey[bool]()


@pytest.fixture(scope="session")
def shared_data():
    """The folder of public data sets, which lies beside the checkout."""
    folder = Path(__file__).resolve().parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip(f"the public data sets are not in {folder}")
    return folder


@pytest.fixture
def simulated_gpu(monkeypatch):
    """Makes "cuda" mean the simulator."""
    from support.simulated_gpu import SimulatedGpu

    gpu = SimulatedGpu()
    monkeypatch.setattr("paddle_lite.tables.gpu.device.open_gpu", lambda index: gpu)
    return gpu


@pytest.fixture(autouse=True)
def gpu_for_cuda_tests(request):
    if not request.node.get_closest_marker("cuda"):
        return
    if os.environ.get("PADDLE_LITE_SIMULATE_CARD") == "1":
        request.getfixturevalue("simulated_gpu")
    elif problem := why_no_gpu():
        request.node.stash[LACKS_GPU] = True
        pytest.skip(problem)


@cache
def why_no_gpu():
    from paddle_lite.errors import ResourceError
    from paddle_lite.tables.devices import open_device

    try:
        open_device("cuda")
    except ResourceError as error:
        return str(error)
    return None


def pytest_configure(config):
    # A shell's background jobs ignore Ctrl-C, and so would the commands that tests send it to.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    config.addinivalue_line("markers", "cuda: needs a GPU, and skips without one, even in CI")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    return report if LACKS_GPU in item.stash else refuse_skip(report)


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return refuse_skip((yield))


def refuse_skip(report):
    """CI provides all that the tests need but a GPU, so a skip there means that something is broken."""
    if report.skipped and os.environ.get("PADDLE_LITE_FORBID_SKIPS") == "1":
        report.outcome = "failed"
        report.longrepr = f"skipped, which is forbidden here: {report.longrepr}"
    return report
