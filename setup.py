"""Builds the Cython kernels and maps the top-level folders into the package.

PADDLE_LITE_BUILD=native builds only the best instruction set of this processor. PADDLE_LITE_BOUNDS_CHECKS=1
builds with index checks on, and PADDLE_LITE_OPENMP=0 without threads.
"""

import os
import platform
import shutil
import subprocess
from pathlib import Path

import numpy
from Cython.Build import cythonize
from setuptools import Extension, find_packages, setup
from setuptools.command.build_ext import build_ext
from setuptools.errors import CompileError, LinkError

KERNELS = Path("_kernels")
FOLDERS = {"paddle_lite._kernels": "_kernels", "paddle_lite.cli": "cli", "paddle_lite.configs": "configs"}

# These are compiled once for each instruction set; `_kernels/__init__.py` chooses at import.
VECTORISED = {
    "tables",
    "layers",
    "images",
    "recurrent",
    "crf",
    "ranking",
    "sparse_product",
    "delimited",
    "columns",
}
LEVELS = {"baseline": []}
if platform.machine().lower() in ("x86_64", "amd64"):
    LEVELS["avx2"] = ["-mavx2", "-mfma", "-mprfchw"]
    LEVELS["avx512"] = ["-mavx512f", "-mavx512vl", "-mavx512dq", "-mavx512bw", "-mprfchw"]

# Without contraction, every instruction set rounds alike. The other two let square roots and
# selections vectorise, and change no value.
COMPILER_FLAGS = ["-O3", "-g0", "-ffp-contract=off", "-fno-math-errno", "-fno-trapping-math"]
# GCC would otherwise unroll a loop over 16 floats into scalars before it tries to vectorise it.
COMPILER_FLAGS.append("--param=max-completely-peel-times=8")
# It would also copy and clear short rows 16 bytes at a time, and a wider load must wait for such stores.
COMPILER_FLAGS.append("-fno-tree-loop-distribute-patterns")

BUILD = os.environ.get("PADDLE_LITE_BUILD") or "portable"
if BUILD not in ("portable", "native"):
    raise SystemExit(f"PADDLE_LITE_BUILD must be 'portable' or 'native', not {BUILD!r}")
CHECKED = os.environ.get("PADDLE_LITE_BOUNDS_CHECKS") == "1"
GENERATED = Path("build/cython", "checked" if CHECKED else "fast")
# Cython's support code, chiefly memoryviews, is compiled into this module instead of into each kernel.
RUNTIME = "paddle_lite._kernels._cyutility"
DIRECTIVES = {
    "language_level": 3,
    "boundscheck": CHECKED,
    "initializedcheck": CHECKED,
    "wraparound": False,
    "cdivision": True,
    "auto_pickle": False,
}


def translate(name, source):
    """Runs Cython for one module, and returns its extension."""
    (translated,) = cythonize(
        Extension(name, [str(source)]),
        build_dir=str(GENERATED),
        include_path=[str(KERNELS)],
        compiler_directives=DIRECTIVES,
        # The tables keep their own copy, because a small step is mostly calls into that code.
        shared_utility_qualified_name=None if name.endswith(".tables") else RUNTIME,
    )
    return translated


def runtime_extension():
    """The module of Cython's support code, which the kernels import."""
    return Extension(RUNTIME, translate(RUNTIME, "_cyutility.c").sources, extra_compile_args=["-O2", "-g0"])


def kernel_extensions(source):
    """Yields the extension of a .pyx file, or one for each instruction set, the baseline first."""
    name = source.stem
    translated = translate(f"paddle_lite._kernels.{name}", source)
    c_file = Path(translated.sources[0])
    headers = [str(path) for path in KERNELS.glob("*/*.h")]
    shared = {"include_dirs": [str(KERNELS), numpy.get_include()], "depends": headers}
    if name not in VECTORISED:
        yield Extension(translated.name, [str(c_file)], extra_compile_args=[*COMPILER_FLAGS], **shared)
        return
    for level, flags in LEVELS.items():
        # A copy each, because object files are named after their source.
        copy = shutil.copy2(c_file, c_file.with_stem(f"{name}_{level}"))
        yield Extension(
            f"paddle_lite._kernels.{level}.{name}",
            [str(copy)],
            extra_compile_args=[*COMPILER_FLAGS, *flags],
            **shared,
        )


class BuildKernels(build_ext):
    """Adds OpenMP if the compiler has it, and leaves the other instruction sets out of a native build."""

    def finalize_options(self):
        super().finalize_options()
        self.parallel = self.parallel or os.cpu_count()

    def build_extensions(self):
        self.levels = [self.best_level()] if BUILD == "native" else list(LEVELS)
        unwanted = LEVELS.keys() - self.levels
        self.extensions = [each for each in self.extensions if each.name.split(".")[-2] not in unwanted]
        self.prepare_folders(Path(self.build_lib, "paddle_lite/_kernels"))
        if os.environ.get("PADDLE_LITE_OPENMP") != "0" and self.compiler_has_openmp():
            for extension in self.extensions:
                extension.extra_compile_args.append("-fopenmp")
                extension.extra_link_args.append("-fopenmp")
        super().build_extensions()

    def copy_extensions_to_source(self):
        self.prepare_folders(KERNELS)
        super().copy_extensions_to_source()

    def prepare_folders(self, package):
        """An instruction set that this build skips must not keep the modules of an earlier build."""
        for level in LEVELS:
            if level in self.levels:
                (package / level).mkdir(parents=True, exist_ok=True)
            elif (package / level).exists():
                shutil.rmtree(package / level)

    def compile_probe(self, header, result, flags):
        """Builds a program that exits with the value of a C expression, and returns its path."""
        source = GENERATED / "probe.c"
        source.write_text(f"#include <{header}>\nint main(void) {{ return {result}; }}\n")
        objects = self.compiler.compile([str(source)], self.build_temp, extra_postargs=flags)
        self.compiler.link_executable(objects, "probe", str(GENERATED), extra_postargs=flags)
        return GENERATED / "probe"

    def best_level(self):
        probe = self.compile_probe("common/intrinsics.h", "runs_avx512() ? 2 : runs_avx2()", [f"-I{KERNELS}"])
        return list(LEVELS)[subprocess.call(probe)]

    def compiler_has_openmp(self):
        try:
            self.compile_probe("omp.h", "omp_get_max_threads()", ["-fopenmp"])
        except (CompileError, LinkError):
            return False
        return True


if __name__ == "__main__":
    kernels = [each for source in sorted(KERNELS.glob("*.pyx")) for each in kernel_extensions(source)]
    setup(
        packages=[*find_packages(include=["paddle_lite*"]), *FOLDERS],
        package_dir={"paddle_lite": "paddle_lite", **FOLDERS},
        package_data={
            "paddle_lite": ["py.typed"],
            "paddle_lite._kernels": ["*.pyi", "portable/*"],
            "paddle_lite.configs": ["*"],
        },
        include_package_data=False,
        ext_modules=[runtime_extension(), *kernels],
        cmdclass={"build_ext": BuildKernels},
    )
