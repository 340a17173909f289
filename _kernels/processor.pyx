"""What this processor and this build can do."""

include "intrinsics.pxi"


def instruction_sets():
    """The names of the kernel builds that run here, the fastest last."""
    return ["baseline"] + ["avx2"] * bool(runs_avx2()) + ["avx512"] * bool(runs_avx512())


def has_openmp():
    return HAS_OPENMP
