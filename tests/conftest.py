import os
import signal
from functools import cache
from pathlib import Path

import pytest
from hypothesis import settings
from support import emulated_gpu

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=50)
settings.load_profile("seeded")

emulated_gpu.install()


@pytest.fixture(scope="session")
def shared_data():
    """The folder of public data sets, which lies beside the checkout."""
    folder = Path(__file__).resolve().parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip(f"the public data sets are not in {folder}")
    return folder


@pytest.fixture(autouse=True)
def gpu_for_cuda_tests(request):
    if request.node.get_closest_marker("cuda") and (problem := why_no_gpu()):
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


@pytest.fixture
def emulator():
    """For a test that counts the GPU's work or limits its memory, which a real one does not allow."""
    if not emulated_gpu.is_in_use():
        pytest.skip("there is a real GPU; set PADDLE_LITE_EMULATE_GPU=1")
    return emulated_gpu


@pytest.fixture
def gpu_in_subprocesses(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(emulated_gpu.STARTUP), prepend=os.pathsep)


def pytest_configure(config):
    # A shell's background jobs ignore Ctrl-C, and so would the commands that tests send it to.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    config.addinivalue_line("markers", "cuda: runs on the GPU, which is emulated if there is none")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return refuse_skip((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return refuse_skip((yield))


def refuse_skip(report):
    """CI provides all that the tests need, so a skip there means that something is broken."""
    if report.skipped and os.environ.get("PADDLE_LITE_FORBID_SKIPS") == "1":
        report.outcome = "failed"
        report.longrepr = f"skipped, which is forbidden here: {report.longrepr}"
    return report
