"""Each of the layers' operations on a GPU, against the CPU's."""

import inspect

import numpy as np
import pytest
from support import operations
from support.operations import CALLS, applied_on_gpu

from paddle_lite.nn.cpu import Cpu
from paddle_lite.nn.device import Device
from paddle_lite.nn.gpu.matrices import FUNCTIONS
from paddle_lite.nn.gpu.operations import Gpu
from paddle_lite.tables.devices import open_device

pytestmark = pytest.mark.cuda


@pytest.fixture
def gpu():
    return Gpu(open_device("cuda"))


def signatures(kind):
    methods = inspect.getmembers(kind, inspect.isfunction)
    return {name: inspect.signature(method) for name, method in methods if not name.startswith("_")}


def assert_same_as_cpu(call, gpu, tolerance):
    with gpu.computing():
        found = call(gpu)
    for ours, expected in zip(found, call(Cpu(1)), strict=True):
        assert isinstance(ours, gpu.xp.ndarray)
        assert ours.flags.c_contiguous
        assert ours.shape == expected.shape
        assert ours.dtype == np.float32 or expected.dtype.kind == "i"
        np.testing.assert_allclose(gpu.download(ours), expected, tolerance, tolerance, equal_nan=False)


def test_the_devices_have_the_same_operations():
    assert signatures(Gpu) == signatures(Cpu) == signatures(Device)


def test_no_operation_is_left_out():
    untried = {name for name in signatures(Device) if f"device.{name}(" not in inspect.getsource(operations)}
    assert untried == {"computing", "download", "stage"}  # which every model's test uses


@pytest.mark.parametrize("name", CALLS)
def test_operation(gpu, name):
    assert_same_as_cpu(CALLS[name], gpu, 0 if name == "masks" else 2e-5)


def test_convolution_in_pieces(gpu, monkeypatch):
    monkeypatch.setattr("paddle_lite.nn.gpu.images._VALUES_PER_PIECE", 400)  # two images, then one
    assert_same_as_cpu(CALLS["convolution"], gpu, 2e-5)


@pytest.mark.parametrize("ufunc", FUNCTIONS, ids=lambda ufunc: ufunc.__name__)
def test_element_wise_function(ufunc):
    x = np.array([[-np.inf, -2.5, -0.0, 0, 0.3, 7, np.inf, np.nan]], np.float32)
    inputs = [x.repeat(x.size, axis=0), x.T.copy()][: ufunc.nin]
    with np.errstate(all="ignore"):
        expected = ufunc(*inputs)
    np.testing.assert_allclose(applied_on_gpu(open_device("cuda"), ufunc, *inputs), expected, rtol=1e-6)


@pytest.mark.parametrize("shape", [(1, 1), (3, 700), (700, 3)])
def test_long_sums(gpu, shape):
    x = np.random.default_rng(0).standard_normal(shape, np.float32)
    assert_same_as_cpu(lambda device: softmax_and_back(device, x), gpu, 2e-5)


def softmax_and_back(device, x):
    values, d = device.upload(x.copy()), device.upload(x * x)
    device.activate(values, None, "softmax")
    return [values, device.activate_backward(d, values, "softmax", True), d]
