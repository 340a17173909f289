"""Builds the Cython kernels and maps the top-level folders into the package.

PADDLE_LITE_BOUNDS_CHECKS=1 builds with index checks on, and PADDLE_LITE_OPENMP=0 without threads.
"""

import os
import platform
import shutil
import tempfile
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, find_packages, setup
from setuptools.command.build_ext import build_ext
from setuptools.errors import CompileError, LinkError

KERNELS = Path("_kernels")
GENERATED = Path("build/cython")
FOLDERS = {"paddle_lite._kernels": "_kernels", "paddle_lite.cli": "cli", "paddle_lite.configs": "configs"}

# These are compiled once for each instruction set; `_kernels/__init__.py` chooses at import.
VECTORISED = {"tables", "layers", "images", "sampling", "recurrent", "sparse_product"}
LEVELS = {"baseline": []}
if platform.machine().lower() in ("x86_64", "amd64"):
    LEVELS["avx2"] = ["-mavx2", "-mfma", "-mprfchw"]
    LEVELS["avx512"] = ["-mavx512f", "-mavx512vl", "-mavx512dq", "-mavx512bw", "-mprfchw"]

# Without contraction, every instruction set rounds alike. The other two let square roots and
# selections vectorise, and change no value.
COMPILER_FLAGS = ["-O3", "-g0", "-ffp-contract=off", "-fno-math-errno", "-fno-trapping-math"]
# GCC would otherwise unroll a loop over 16 floats into scalars before it tries to vectorise it.
COMPILER_FLAGS.append("--param=max-completely-peel-times=8")

CHECKED = os.environ.get("PADDLE_LITE_BOUNDS_CHECKS") == "1"
DIRECTIVES = {
    "language_level": 3,
    "boundscheck": CHECKED,
    "initializedcheck": CHECKED,
    "wraparound": False,
    "cdivision": True,
    "auto_pickle": False,
}


def kernel_extensions(source):
    name = source.stem
    (translated,) = cythonize(
        Extension(f"paddle_lite._kernels.{name}", [str(source)], include_dirs=[str(KERNELS)]),
        build_dir=str(GENERATED / ("checked" if CHECKED else "fast")),
        include_path=[str(KERNELS)],
        compiler_directives=DIRECTIVES,
    )
    c_file = Path(translated.sources[0])
    shared = {"include_dirs": [str(KERNELS)], "depends": [str(path) for path in KERNELS.glob("*.h")]}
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
    def finalize_options(self):
        super().finalize_options()
        self.parallel = self.parallel or os.cpu_count()

    def build_extensions(self):
        if os.environ.get("PADDLE_LITE_OPENMP") != "0" and self.compiler_has_openmp():
            for extension in self.extensions:
                extension.extra_compile_args.append("-fopenmp")
                extension.extra_link_args.append("-fopenmp")
        super().build_extensions()

    def copy_extensions_to_source(self):
        for level in LEVELS:
            (KERNELS / level).mkdir(exist_ok=True)
        super().copy_extensions_to_source()

    def compiler_has_openmp(self):
        with tempfile.TemporaryDirectory() as folder:
            probe = Path(folder, "probe.c")
            probe.write_text("#include <omp.h>\nint main(void) { return omp_get_max_threads() < 1; }\n")
            try:
                objects = self.compiler.compile([str(probe)], folder, extra_postargs=["-fopenmp"])
                self.compiler.link_executable(objects, "probe", folder, extra_postargs=["-fopenmp"])
            except (CompileError, LinkError):
                return False
        return True


if __name__ == "__main__":
    setup(
        packages=[*find_packages(include=["paddle_lite*"]), *FOLDERS],
        package_dir={"paddle_lite": "paddle_lite", **FOLDERS},
        package_data={
            "paddle_lite": ["py.typed"],
            "paddle_lite._kernels": ["*.pyi"],
            "paddle_lite.configs": ["*"],
        },
        include_package_data=False,
        ext_modules=[each for source in sorted(KERNELS.glob("*.pyx")) for each in kernel_extensions(source)],
        cmdclass={"build_ext": BuildKernels},
    )
