"""Every kernel goes through CuPy's transpiler and nvcc, neither of which needs a GPU."""

import inspect
import pkgutil
import re
import shutil
import subprocess
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest
from support.operations import CALLS
from support.simulated_gpu import FUNCTIONS, METHODS, OPERATORS, GpuArray, SimulatedGpu
from support.workloads import OPTIMIZERS

import paddle_lite as pl
from paddle_lite._kernels.tables import SCATTER_OPERATIONS
from paddle_lite.job import Init, Parameter
from paddle_lite.nn.gpu.operations import Gpu
from paddle_lite.optim import Progress
from paddle_lite.tables.bags import Bags
from paddle_lite.tables.gpu import catch_up, merging, rows
from paddle_lite.tables.gpu.device import CudaDevice
from paddle_lite.tables.table import Table

cupy = pytest.importorskip("cupy")
from cupyx.jit import _compile, _cuda_typerules, _cuda_types  # noqa: E402

# Between them, these take every branch that depends on a constant.
NAMES = "nesterov adagrad-momentum rowwise_adagrad decayed_adagrad adadelta adam-short-memory adamax"
PENALISED = [replace(OPTIMIZERS[name], l1=0.1, l2=0.1, clip=1) for name in NAMES.split()]
OTHERS = [
    pl.Momentum(momentum=0.9, l2=0.1),
    pl.RMSProp(l2=0.1),
    pl.Momentum(lazy_mode=True),
    pl.Ftrl(average=pl.ModelAverage(1)),
]


class TranspilingGpu(SimulatedGpu):
    """Uses the real `CudaDevice.launch`, up to where cupyx.jit would ask for a GPU."""

    def __init__(self):
        super().__init__()
        self.sources, self.options = {}, set()

    def launch(self, kernel, threads, *arguments):
        self._kernel = kernel
        super(SimulatedGpu, self).launch(kernel, threads, *arguments)

    def transpile(self, jit_kernel, arguments):
        types = tuple(
            _cuda_types.CArray(each.dtype, each.ndim, True, True)
            if isinstance(each, GpuArray)
            else _cuda_typerules.get_ctype_from_scalar("cuda", each)
            for each in arguments
        )
        if (jit_kernel, types) not in self.sources:
            result = _compile.transpile(jit_kernel._func, ["__global__"], "cuda", types, _cuda_types.void)
            self.sources[jit_kernel, types] = self._kernel, result.code
            self.options.add(result.options)


def use_table(gpu, optimizer, dtype="float32", dense=False):
    table = Table(Parameter("w", 2, 40, Init(), optimizer, dtype), dense=dense, seed=1, threads=1, device=gpu)
    bags, gradient = Bags(np.zeros(32, np.int64)), np.zeros((32, 40), np.float32)
    if dense:
        table.update_dense(gradient[:2], Progress(0, 0))
    else:
        table.update(bags, gradient, Progress(0, 0))
        table.lookup(bags, scoring=True)
    return table


@pytest.fixture(scope="module")
def gpu():
    """It has launched every kernel."""
    gpu = TranspilingGpu()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(
            "cupyx.jit._interface._JitRawKernel.__call__",
            lambda jit_kernel, grid, block, arguments: gpu.transpile(jit_kernel, arguments),
        )
        for optimizer in PENALISED + OTHERS:
            use_table(gpu, optimizer)
        use_table(gpu, pl.RowWiseAdagrad(), dense=True)
        table = use_table(gpu, pl.Adagrad(state_dtype="float16", l2=0.1), "float16")
        table.read(0, 2)
        table._kernel.sweep(1)
        table._kernel.move_rows(*(gpu.upload(np.array([row])) for row in (0, 1)))
        ids, values = np.zeros(1, np.int64), np.zeros((1, 3), np.float32)
        gpu.merge(ids, values, 1)
        for operation in SCATTER_OPERATIONS:
            gpu.scatter(ids, values, gpu.upload(values), operation, 1)
        for call in CALLS.values():
            call(Gpu(gpu))
    return gpu


@pytest.fixture(scope="module")
def kernels(gpu):
    """Each kernel's Python function and CUDA source."""
    return list(gpu.sources.values())


@pytest.fixture(scope="module")
def assembly(gpu, kernels, tmp_path_factory):
    """Each kernel's PTX. They are compiled as one file, since the headers take longer than they do."""
    if not shutil.which("nvcc"):
        pytest.skip("nvcc is not on PATH")
    folder, include = tmp_path_factory.mktemp("cuda"), re.compile(r"^#include .*", re.MULTILINE)
    headers = sorted({line for _, source in kernels for line in include.findall(source)})
    bodies = [f"namespace k{n}_ {{{include.sub('', source)}}}" for n, (_, source) in enumerate(kernels)]
    (folder / "all.cu").write_text("\n".join(["#include <cupy/carray.cuh>", *headers, *bodies]))
    (from_jit,) = gpu.options
    options = [*from_jit, "-arch=sm_90", "-ftz=true", "-DCUPY_JIT_NVCC", "-w"]
    options += ["--expt-relaxed-constexpr", f"-I{Path(cupy.__file__).parent / '_core' / 'include'}"]
    done = subprocess.run(["nvcc", *options, "--cubin", "--keep", "all.cu"], cwd=folder, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()[:4000]
    entries = (folder / "all.ptx").read_text().split(".entry ")[1:]
    return {int(re.search(r"k(\d+)_", entry)[1]): entry for entry in entries}


def test_no_kernel_is_left_out(kernels):
    packages = [import_module(f"paddle_lite.{name}") for name in ("gpu", "nn.gpu", "tables.gpu")]
    found = [
        module for each in packages for module in pkgutil.iter_modules(each.__path__, f"{each.__name__}.")
    ]
    members = [member for module in found for member in vars(import_module(module.name)).values()]
    members += [method for each in members if inspect.isclass(each) for method in vars(each).values()]
    written = {
        each.__qualname__
        for each in filter(inspect.isfunction, members)
        if "thread" in inspect.signature(each).parameters
    }
    assert {kernel.__qualname__ for kernel, _ in kernels} == written


def test_cupy_has_all_that_the_simulator_offers():
    offered = [(getattr(cupy, name), keywords) for name, keywords in FUNCTIONS.items()]
    offered += [(getattr(cupy.ndarray, name), keywords) for name, keywords in METHODS.items()]
    offered += [(cupy.ndarray.set, ["stream"])]
    for function, keywords in offered:
        if isinstance(function, cupy.ufunc):
            assert set(keywords) <= {"out"}
        elif keywords:
            assert set(keywords) <= set(parameters_of(function)), function
    assert all(hasattr(cupy.ndarray, f"__{name}__") for name in OPERATORS)
    gpu = SimulatedGpu()
    assert all(hasattr(cupy, name) for name in vars(gpu.xp))
    assert all(hasattr(cupy.cuda, name) for name in vars(gpu.xp.cuda))
    assert "non_blocking (bool)" in cupy.cuda.Stream.__doc__
    assert all(hasattr(cupy.cuda.Stream, name) for name in ("record", "synchronize", "wait_event"))


def parameters_of(function):
    """Cython puts a compiled function's signature on the first line of its docstring."""
    if inspect.isfunction(function):
        return inspect.signature(function).parameters
    return re.findall(r"\w+", function.__doc__.splitlines()[0])


def test_only_records_and_averages_use_float64(kernels, assembly):
    assert len(assembly) == len(kernels)
    for number, (kernel, _) in enumerate(kernels):
        table = getattr(kernel, "__self__", None)
        layout = getattr(getattr(table, "rows", table), "layout", None)
        if kernel is catch_up.work_out_gaps:
            assert ".f64" in assembly[number]
        elif not (layout and layout.sums):
            assert ".f64" not in assembly[number], kernel


def test_tables_round_as_the_cpu_does(kernels, assembly):
    """The assembler may still fuse an operation that names no rounding. `work_out_gaps` calls `expm1`."""
    loose = re.compile(r"\b(?:(?:fma|mad)\S*|(?:add|sub|mul)(?:\.ftz)?|\w+\.(?:approx|full)\S*)\.f(?:32|64)")
    found = {
        (kernel.__qualname__, operation)
        for number, (kernel, _) in enumerate(kernels)
        if kernel.__module__ in (rows.__name__, merging.__name__)
        for operation in loose.findall(assembly[number])
    }
    assert found == set()
    assert any("mul.rn.ftz.f32" in text for text in assembly.values())


def test_a_launch_hands_our_option_to_the_compiler(monkeypatch):
    compile_with_cache = Mock()
    monkeypatch.setattr("cupyx.jit._interface.core", Mock(compile_with_cache=compile_with_cache))
    monkeypatch.setattr("cupy.cuda.get_device_id", lambda: 0)
    CudaDevice(cupy, 0).launch(do_nothing, 1)
    assert "--fmad=false" in compile_with_cache.call_args.kwargs["options"]


def do_nothing(thread):
    pass


def test_kernels_keep_their_variables_in_registers(kernels, assembly):
    assert [kernels[number][0] for number, text in assembly.items() if ".local" in text] == []
