"""Every kernel goes through NVRTC for an H100, by CuPy's own route, as it does on a user's machine."""

import inspect
import pkgutil
import re
from dataclasses import replace
from importlib import import_module
from unittest.mock import Mock

import numpy as np
import pytest
from support.operations import CALLS, applied_on_gpu
from support.replayed import CONFIG, write_data
from support.workloads import OPTIMIZERS

import paddle_lite as pl
from paddle_lite._kernels.tables import SCATTER_OPERATIONS
from paddle_lite.data.seen_items import Excluded
from paddle_lite.gpu import launching
from paddle_lite.job import Init, Parameter
from paddle_lite.nn.gpu.item_search import GpuItemSearch
from paddle_lite.nn.gpu.matrices import FUNCTIONS
from paddle_lite.nn.gpu.operations import Gpu
from paddle_lite.optim import Progress
from paddle_lite.run import train
from paddle_lite.tables.bags import Bags
from paddle_lite.tables.devices import open_device
from paddle_lite.tables.gpu import catch_up, merging, rows
from paddle_lite.tables.table import Table

pytestmark = pytest.mark.cuda

# Between them, these take every branch that depends on a constant.
NAMES = "nesterov adagrad-momentum rowwise_adagrad decayed_adagrad adadelta adam-short-memory adamax"
PENALISED = [replace(OPTIMIZERS[name], l1=0.1, l2=0.1, clip=1) for name in NAMES.split()]
OTHERS = [
    pl.Momentum(momentum=0.9, l2=0.1),
    pl.RMSProp(l2=0.1),
    pl.Momentum(lazy_mode=True),
    pl.Ftrl(average=pl.ModelAverage(1)),
]


def use_table(gpu, optimizer, dtype="float32", dense=False):
    table = Table(Parameter("w", 2, 40, Init(), optimizer, dtype), dense=dense, seed=1, threads=1, device=gpu)
    bags, gradient = Bags(np.zeros(32, np.int64)), np.zeros((32, 40), np.float32)
    if dense:
        table.update_dense(gradient[:2], Progress(0, 0))
    else:
        table.update(bags, gradient, Progress(0, 0))
        table.lookup(bags, scoring=True)
    return table


def launch_every_kernel(gpu):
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
    GpuItemSearch(gpu, values, values[:, 0])._ranks(values, Excluded.single(ids))
    for ufunc in FUNCTIONS:
        applied_on_gpu(gpu, ufunc, *[values] * ufunc.nin)


def replay_every_kernel(gpu):
    write_data("data.csv", 32)
    for arguments in ("dropout=0.1,optimizer=adam", "cost=classes,net=normalised"):
        train(CONFIG, config_args=arguments, train_data="data.csv", use_gpu=True, num_passes=1)


def compiled(source, as_ptx):
    """What CuPy would load into the driver."""
    import cupy
    from cupy.cuda import compiler

    def compile_with_nvrtc(source, options, *, use_bundled_headers, use_toolkit_headers, **others):
        headers = {"use_bundled_headers": use_bundled_headers, "use_toolkit_headers": use_toolkit_headers}
        compiler._compile_with_cache_cuda(source, options, "90", cache_in_memory=True, **headers)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(compiler, "_compile_module_with_cache", compile_with_nvrtc)
        patch.setattr(compiler, "function", loader := Mock())
        if as_ptx:
            patch.setattr(
                compiler, "_get_arch_for_options_for_nvrtc", lambda arch: ("-arch=compute_90", "ptx")
            )
        cupy.RawModule(code=source, options=launching.OPTIONS).compile()
    return loader.Module().load.call_args.args[0]


def as_one_file(launches):
    """The headers take longer to compile than most kernels do."""
    sources = [launching.source_of(chains, f"kernel{n}_") for n, chains in enumerate(launches)]
    bodies = [f"namespace n{n} {{{each.removeprefix(launching.PRELUDE)}}}" for n, each in enumerate(sources)]
    return "\n".join([launching.PRELUDE, *bodies])


def assembly_of(launches):
    entries = compiled(as_one_file(launches), as_ptx=True).decode().split(".entry kernel")[1:]
    assert len(entries) == len(launches)
    return {launches[int(entry.split("_")[0])]: entry for entry in entries}


def launches_of(work, *, run=False):
    """The distinct launches that `work` makes."""
    launches, bound = {}, launching.bound

    def noted(chains, device):
        return launches.setdefault(chains, bound(chains, device) if run else Mock())

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(launching, "bound", noted)
        patch.setattr(launching, "_alone", launching._alone.__wrapped__)
        work(open_device("cuda"))
    return list(launches)


def written_kernels():
    packages = [import_module(f"paddle_lite.{name}") for name in ("gpu", "nn.gpu", "tables.gpu")]
    found = [
        module for each in packages for module in pkgutil.iter_modules(each.__path__, f"{each.__name__}.")
    ]
    members = [member for module in found for member in vars(import_module(module.name)).values()]
    members += [method for each in members if inspect.isclass(each) for method in vars(each).values()]
    functions = filter(inspect.isfunction, members)
    return {each for each in functions if "thread" in inspect.signature(each).parameters}


IN_FLOAT64 = re.compile(r"\s(?!ld|st|mov)[a-z][\w.]*\.f64")
# The assembler may still fuse an operation that names no rounding.
LOOSE = re.compile(r"\b(?:(?:fma|mad)\S*|(?:add|sub|mul)(?:\.ftz)?|\w+\.(?:approx|full)\S*)\.f(?:32|64)")


def test_every_kernel_compiles_to_what_we_expect(tmp_path, monkeypatch):
    """It is one test, so that only one of pytest's workers pays for the compiler."""
    monkeypatch.chdir(tmp_path)
    launches = [*{*launches_of(launch_every_kernel), *launches_of(replay_every_kernel, run=True)}]
    assert {each.function for chains in launches for chain in chains for each in chain} == written_kernels()
    assembly = assembly_of(launches)
    for chains, text in assembly.items():
        kernels = [each for chain in chains for each in chain]
        assert ".local" not in text, f"{kernels} keep variables in memory, not in registers"
        layouts = [getattr(getattr(each.owner, "rows", each.owner), "layout", None) for each in kernels]
        if any(each.function is catch_up.work_out_gaps for each in kernels):
            assert IN_FLOAT64.search(text)
        elif not any(layout and layout.sums for layout in layouts) and "numpy.float64" not in str(kernels):
            assert not IN_FLOAT64.search(text), (
                f"{kernels} use float64, but not for records, averages or precise sums"
            )
        if all(each.function.__module__ in (rows.__name__, merging.__name__) for each in kernels):
            assert not LOOSE.findall(text), f"{kernels} do not round as the CPU does"
    assert any("mul.rn.ftz.f32" in text for text in assembly.values())


def test_the_assembler_takes_a_step():
    launches = launches_of(lambda gpu: use_table(gpu, pl.Adam(l1=0.1, l2=0.1)))
    assert compiled(as_one_file(launches), as_ptx=False).startswith(b"\x7fELF")
