"""Model averaging. A weight has two float64 sums: over steps (old_start, start], and over those since."""

import cython

if not cython.compiled:
    from paddle_lite._kernels.intrinsics import f64


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def counted(
    old: cython.double,
    current: cython.double,
    w: cython.float,
    old_start: cython.longlong,
    start: cython.longlong,
    since: cython.longlong,
    until: cython.longlong,
) -> tuple[cython.double, cython.double]:
    """The sums with steps (since, until] counted at w, given the windows as they stand after `until`."""
    if since >= start:
        return old, current + f64(until - since) * w
    if since >= old_start:
        return current + f64(start - since) * w, f64(until - start) * w
    return f64(start - old_start) * w, f64(until - start) * w
